"""ID3v2's genre frame. FFmpeg keeps only its first value, and reads "80s" as genre number 80, Folk."""

import io
import re
from functools import cache
from typing import Literal

import av

from sparkgenre.audio.container import Source

_MAX_TAG_BYTES = 2**25
_MAX_CHUNKS = 100
_ENCODINGS = ("cp1252", "utf-16", "utf-16-be", "utf-8")


def tag_size(header: bytes) -> int:
    """Bytes in the ID3v2 tag that starts with these ten, or 0 if it is not one."""
    return 10 + _syncsafe(header[6:10]) if header.startswith(b"ID3") else 0


def genres(source: Source) -> list[str]:
    """The genre frame's values with numbers turned into names; none if there is no such frame in a plain form."""
    offset = _tag_offset(source)
    frame = _genre_frame(source.read_at(offset, min(tag_size(source.read_at(offset, 10)), _MAX_TAG_BYTES)))
    if not frame or frame[0] >= len(_ENCODINGS):
        return []
    text = frame[1:].decode(_ENCODINGS[frame[0]], "replace").replace("\ufeff", "")
    names = []
    for value in re.split("[;\0]", text):
        value = value.strip()
        while reference := re.match(r"\(([0-9]{1,3})\)|([0-9]{1,3})$", value):
            names.append(_numbered_genre(int(reference[1] or reference[2])))
            value = value[reference.end() :]
        names.append(value)
    return names


def _tag_offset(source: Source) -> int:
    head = source.read_at(0, 28)
    if head.startswith(b"DSD "):
        return int.from_bytes(head[20:28], "little")
    if head.startswith((b"RIFF", b"FORM")):
        order: Literal["little", "big"] = "little" if head.startswith(b"RIFF") else "big"
        offset = 12
        for _ in range(_MAX_CHUNKS):
            chunk = source.read_at(offset, 8)
            if chunk[:4].lower() == b"id3 ":
                return offset + 8
            offset += 8 + (int.from_bytes(chunk[4:], order) + 1) // 2 * 2
    return 0


def _genre_frame(tag: bytes) -> bytes:
    if len(tag) < 10:
        return b""
    version, flags, body = tag[3], tag[5], tag[10:]
    if flags & 0x80 and version < 4:
        body = body.replace(b"\xff\0", b"\xff")
    read_size = _syncsafe if version == 4 else int.from_bytes
    name_size, header_size = (3, 6) if version == 2 else (4, 10)
    offset = read_size(body[:4]) + (4 if version == 3 else 0) if flags & 0x40 else 0  # an extended header
    while (header := body[offset : offset + header_size])[:name_size].isalnum():
        start = offset + header_size
        offset = start + read_size(header[name_size : 2 * name_size])
        if header[:name_size] in (b"TCON", b"TCO"):
            is_plain = not any(header[9:])  # otherwise compressed, encrypted or the like
            return body[start:offset] if is_plain else b""
    return b""


def _syncsafe(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(data)))


@cache
def _numbered_genre(number: int) -> str:
    """FFmpeg has the list of names, and shows it only as the tag of an MP3. Empty for a number that has no name."""
    silent_frame = b"\xff\xfb\x90\x00".ljust(417, b"\0")
    id3v1 = b"TAG".ljust(127, b"\0") + bytes([min(number, 255)])
    with av.open(io.BytesIO(3 * silent_frame + id3v1), "r", format="mp3") as container:
        return container.metadata.get("genre", "")
