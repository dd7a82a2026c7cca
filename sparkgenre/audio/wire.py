"""Messages between a worker and its decoder process: a JSON list each, and after a `block` its raw samples."""

import json
import socket
from typing import Any


def send(channel: socket.socket, *message: object) -> None:
    text = json.dumps(message).encode()
    channel.sendall(len(text).to_bytes(4) + text)


def receive(channel: socket.socket) -> list[Any]:
    length = bytearray(4)
    fill(channel, memoryview(length))
    text = bytearray(int.from_bytes(length))
    fill(channel, memoryview(text))
    return json.loads(text)


def fill(channel: socket.socket, buffer: memoryview) -> None:
    rest = buffer.cast("B")
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise ConnectionResetError("the other process closed the socket")
        rest = rest[count:]
