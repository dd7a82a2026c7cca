"""Opening a track, on a disk or in an object store, as a file with a descriptor that the decoder can read."""

import hashlib
import io
import os
import stat
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from itertools import groupby
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import fs

from sparkgenre.audio.results import Ranges
from sparkgenre.errors import InputError
from sparkgenre.files import faults, locations

WHOLE_UP_TO_BYTES = 32 << 20  # a smaller object arrives sooner as one request, made ahead of the decoder
_PAGE = 64 << 10
_HEAD_BYTES, _TAIL_BYTES = 256 << 10, 128 << 10
_MIN_REQUEST_BYTES = 512 << 10
_STREAMING_BYTES = 4 << 20  # a reader that has come this far in order is taken to want the rest
_PARALLEL_REQUESTS = 12

# Arrow passes on a store's error only as text: S3's, for a storage class or an access tier, and Azure's.
_ARCHIVED_CODES = ("operation is not valid for the object's", "InvalidObjectState", "BlobArchived")
_ARCHIVED = "the object is in archive storage; restore it, then tag with --retry-failed"


class TrackFile(io.FileIO):
    """An open track, with the `size` and `modified_at` (whole seconds since 1970) that storage gave on opening."""

    def __init__(self, descriptor: int, size: int, modified_at: int | None) -> None:
        super().__init__(descriptor, "rb")
        self.size = size
        self.modified_at = modified_at


class RemoteTrack(TrackFile):
    """An unnamed, sparse copy of an object. Whoever reads its descriptor must `fetch` those bytes first."""

    def __init__(self, remote: pa.NativeFile, modified_at: int | None) -> None:
        self._remote = remote
        self._requests = ThreadPoolExecutor(_PARALLEL_REQUESTS)
        self._pages: dict[int, Future[None]] = {}  # the request that brings each page
        with tempfile.TemporaryFile() as copy:
            copy.truncate(remote.size())
            super().__init__(os.dup(copy.fileno()), remote.size(), modified_at)

    def expect(self, ranges: Ranges) -> None:
        """Start fetching, without waiting."""
        most = max(1, locations.TRANSFER_BYTES // _PAGE)
        for offset, size in ranges:
            for is_requested, run in groupby(self._pages_of(offset, size), self._pages.__contains__):
                pages = [] if is_requested else list(run)
                for first in range(0, len(pages), most):
                    part = pages[first : first + most]
                    request = self._requests.submit(self._copy, part[0] * _PAGE, (part[-1] + 1) * _PAGE)
                    self._pages.update(dict.fromkeys(part, request))

    def fetch(self, offset: int, size: int) -> tuple[int, int]:
        """Wait for these bytes, and give the start and end of a stretch that holds them and has arrived."""
        pages = self._pages_of(offset, size)
        if not pages:
            return offset, offset + size
        behind = self._requested_before(pages.start)
        if any(page not in self._pages for page in pages):
            self.expect([(offset, max(size, _MIN_REQUEST_BYTES, behind))])
        for page in pages:
            self._pages[page].result()
        first, end = pages.start, pages.stop
        while self._pages.get(first - 1) is self._pages[first]:
            first -= 1
        while self._pages.get(end) is self._pages[end - 1]:
            end += 1
        if behind >= _STREAMING_BYTES:
            self.expect([(end * _PAGE, behind)])
        return first * _PAGE, end * _PAGE

    def answer(self, offset: int, size: int) -> tuple[int, int] | tuple[str]:
        """As `fetch`, for the decoder's process: a failure is given as its reason."""
        try:
            return self.fetch(offset, size)
        except OSError as error:
            return (locations.describe(error),)
        except InputError as error:
            return (str(error),)

    def read(self, size: int | None = -1) -> bytes:
        self.fetch(self.tell(), self.size if size is None or size < 0 else size)
        return super().read(size)

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        self.fetch(self.tell(), memoryview(buffer).nbytes)
        return super().readinto(buffer)

    def close(self) -> None:
        self._requests.shutdown(cancel_futures=True)  # a request in flight still writes to the descriptor
        self._remote.close()
        super().close()

    def _pages_of(self, offset: int, size: int) -> range:
        return range(max(0, offset) // _PAGE, -(-min(offset + size, self.size) // _PAGE))

    def _requested_before(self, page: int) -> int:
        """Bytes, without a gap. Asking for as much again doubles the requests of a reader that goes in order."""
        first = page
        while first - 1 in self._pages and (page - first) * _PAGE < locations.TRANSFER_BYTES:
            first -= 1
        return (page - first) * _PAGE

    def _copy(self, start: int, end: int) -> None:
        end = min(end, self.size)
        try:
            with locations.as_os_errors():
                data = memoryview(locations.read_range(self._remote, start, end - start))
            if len(data) < end - start:
                raise OSError("the file shrank while it was read")
            with faults.writing_to(None):
                while data:
                    data = data[os.pwrite(self.fileno(), data, end - len(data)) :]
        except OSError as error:
            if any(code in str(error) for code in _ARCHIVED_CODES):
                raise InputError(_ARCHIVED) from None
            raise


def open_track(location: str, *, max_bytes: int) -> TrackFile:
    """Raises InputError if trying again cannot help, and otherwise OSError.

    A small remote track arrives whole, and of a large one only its two ends, where the headers and tags are.
    """
    if locations.is_local(location):
        return _open_regular_file(locations.os_path(location), max_bytes)
    with locations.as_os_errors():
        filesystem, path = locations.resolve(location)
        remote = filesystem.open_input_file(path)
        modified_at = _modified_at(filesystem, path, remote)
    _check_size(size := remote.size(), max_bytes)
    track = RemoteTrack(remote, modified_at)
    ranges = [(0, size)] if size <= WHOLE_UP_TO_BYTES else [(0, _HEAD_BYTES), (size - _TAIL_BYTES, _TAIL_BYTES)]
    try:
        track.expect(ranges)
        for offset, length in ranges:
            track.fetch(offset, length)
    except BaseException:
        track.close()
        raise
    return track


def file_digest(file: BinaryIO) -> str:
    """The SHA-256 of an open track, which is left at its start."""
    digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"the file has {size:,} bytes, over the limit of {max_bytes:,}")


def _open_regular_file(path: bytes, max_bytes: int) -> TrackFile:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO would block a plain open for ever
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file")
        _check_size(status.st_size, max_bytes)
        os.set_blocking(descriptor, True)
    except BaseException:
        os.close(descriptor)
        raise
    return TrackFile(descriptor, status.st_size, status.st_mtime_ns // 10**9)


def _modified_at(filesystem: fs.FileSystem, path: str, remote: pa.NativeFile) -> int | None:
    if filesystem.type_name == "s3" and (text := remote.metadata().get("Last-Modified")):  # saves a request
        return int(datetime.fromisoformat(text.decode()).timestamp())
    nanoseconds = filesystem.get_file_info(path).mtime_ns
    return None if nanoseconds is None else nanoseconds // 10**9
