"""The few things that we do with files and folders, wherever they live.

Functions here take locations from `canonical`, and raise `OSError` on faults.
"""

import os
import posixpath
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from sparkgenre.compute.threads import in_threads
from sparkgenre.errors import InputError
from sparkgenre.files.faults import as_os_errors, describe, is_denial, writing_to
from sparkgenre.files.spelling import (
    canonical,
    from_os_path,
    is_absolute,
    is_local,
    join,
    name_text,
    os_path,
    parent,
    prefixes,
    relative,
)
from sparkgenre.files.stores import ATTEMPTS, list_folder, resolve

# With the functions below, all that other packages need.
__all__ = ["as_os_errors", "canonical", "describe", "from_os_path", "is_absolute", "is_local", "join", "list_folder"]
__all__ += ["os_path", "parent", "prefixes", "relative", "resolve"]

TRANSFER_BYTES = 32 << 20  # one request and all the memory that a download or an upload holds
_DELETE_THREADS = 16


def exists(location: str) -> bool:
    return _file_type(location) != fs.FileType.NotFound


def is_file(location: str) -> bool:
    return _file_type(location) == fs.FileType.File


def is_folder(location: str) -> bool:
    return _file_type(location) == fs.FileType.Directory


def names(folder: str) -> list[str]:
    """The sorted names directly in `folder`; none if it is absent."""
    with suppress(FileNotFoundError):
        if is_local(folder):
            return sorted(map(name_text, os.listdir(os_path(folder))))
        return sorted({info.base_name for info in list_folder(folder)})
    return []


def read_bytes(location: str) -> bytes:
    if is_local(location):
        with open(os_path(location), "rb") as file:
            return file.read()
    filesystem, path = resolve(location)
    with as_os_errors(location), filesystem.open_input_file(path) as remote:
        return read_range(remote, 0, remote.size())


def read_range(remote: pa.NativeFile, offset: int, size: int) -> bytes:
    """Up to `size` bytes of an open remote file, in one request."""
    # Arrow cannot read, and so does not retry, a "slow down" reply that is longer than the range it asked for.
    for attempt in range(ATTEMPTS - 1):
        try:
            return _read_range_once(remote, offset, size)
        except OSError as error:
            if "Failed to flush response stream" not in str(error):
                raise
            time.sleep(0.1 * 2**attempt)
    return _read_range_once(remote, offset, size)


def write_bytes(location: str, data: bytes) -> None:
    """Create or replace a file and its parents. Readers see the old content or the new, never a part."""
    with publishing(location) as draft:
        draft.write_bytes(data)


@contextmanager
def publishing(location: str) -> Iterator[Path]:
    """Give a local path to write one file at, which becomes `location` only if the block succeeds."""
    if not is_local(location):
        with tempfile.TemporaryDirectory(prefix="sparkgenre-") as folder:
            draft = Path(folder, "draft")
            with writing_to(None):
                yield draft
            # Signals reach only the main thread, where one would close the stream and so publish a part.
            with ThreadPoolExecutor(1) as uploader:
                uploader.submit(_upload, draft, location).result()
        return
    draft = Path(os.fsdecode(os_path(_draft_beside(location))))
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with writing_to(location):
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        os.replace(draft, os_path(location))
    finally:
        draft.unlink(missing_ok=True)


def remove(location: str) -> None:
    """Delete a file or a whole tree, if it is there. A symbolic link is deleted, not followed."""
    with suppress(FileNotFoundError), as_os_errors(location):
        if not is_local(location):
            _remove_remote(location)
        elif stat.S_ISDIR(os.lstat(os_path(location)).st_mode):
            shutil.rmtree(os_path(location))
        else:
            os.unlink(os_path(location))


def require_writable(location: str) -> None:
    """Raise `InputError` now if a file or folder could not be written at `location` later."""
    try:
        folder = location if is_folder(location) else parent(location)
        while is_local(folder) and not exists(folder):
            folder = parent(folder)
        try:
            _probe(folder)
        except OSError:
            if is_local(location) or folder == location:
                raise
            _probe(location)  # a bucket's policy may grant this prefix and nothing beside it
    except OSError as error:
        raise InputError(f"Cannot write to {location}: {describe(error)}.") from None


def _file_type(location: str) -> fs.FileType:
    if is_local(location):
        try:
            return fs.FileType.Directory if stat.S_ISDIR(os.stat(os_path(location)).st_mode) else fs.FileType.File
        except (FileNotFoundError, NotADirectoryError):
            return fs.FileType.NotFound
    filesystem, path = resolve(location)
    try:
        with as_os_errors(location):
            return filesystem.get_file_info(path).type
    except OSError as error:
        if not is_denial(error) or (found := _type_from_listings(location)) is None:
            raise
        return found


def _type_from_listings(location: str) -> fs.FileType | None:
    """A policy for `music/*` denies a look at the key `music`, and some deny one at any key that is absent."""
    if names(location):
        return fs.FileType.Directory
    try:
        return None if posixpath.basename(location) in names(parent(location)) else fs.FileType.NotFound
    except OSError as error:
        return fs.FileType.NotFound if is_denial(error) else None  # the top of what is granted, and still empty


def _remove_remote(location: str) -> None:
    filesystem, path = resolve(location)
    kind = _file_type(location)
    if kind == fs.FileType.File:
        filesystem.delete_file(path)
    elif kind == fs.FileType.Directory:
        try:
            (filesystem.delete_dir_contents if parent(location) == location else filesystem.delete_dir)(path)
        except OSError as error:
            if not is_denial(error):
                raise
            # Arrow also touches the folder's bare key and its parent, which a policy for one prefix denies.
            files = [info.path for info in list_folder(location, recursive=True) if info.is_file]
            list(in_threads(filesystem.delete_file, files, threads=_DELETE_THREADS))


def _draft_beside(location: str) -> str:
    return join(parent(location), f".sparkgenre-{uuid.uuid4().hex}.tmp")


def _probe(folder: str) -> None:
    probe = _draft_beside(join(folder, "probe"))
    if is_local(probe):
        os.close(os.open(os_path(probe), os.O_CREAT | os.O_WRONLY))
    else:
        write_bytes(probe, b"")
    with suppress(OSError):  # a role may be allowed to write but not to delete
        remove(probe)


def _upload(draft: Path, location: str) -> None:
    filesystem, path = resolve(location)
    with as_os_errors(location):
        if filesystem.type_name in ("s3", "gcs"):  # where an object appears only once it is whole
            _send(draft, filesystem, path)
            return
        if filesystem.type_name != "abfs":
            filesystem.create_dir(posixpath.dirname(path))
        _send(draft, filesystem, beside := resolve(_draft_beside(location))[1])
        try:
            filesystem.move(beside, path)
        except NotImplementedError:  # Azure without a hierarchical namespace, where the server can only copy
            filesystem.copy_file(beside, path)
            filesystem.delete_file(beside)


def _send(draft: Path, filesystem: fs.FileSystem, path: str) -> None:
    with draft.open("rb") as file, filesystem.open_output_stream(path, compression=None) as remote:
        while block := file.read(TRANSFER_BYTES):
            remote.write(block)
            remote.flush()  # waits for the parts in flight, which bounds memory


def _read_range_once(remote: pa.NativeFile, offset: int, size: int) -> bytes:
    # Arrow parses S3's error out of this buffer, and the one that `read_at` makes holds stray bytes that spoil it.
    buffer = bytearray(size)
    count = remote.get_stream(offset, size).readinto(buffer) if size else 0
    return bytes(memoryview(buffer)[:count])
