"""Small files and folders of results, wherever they live."""

import json
import os
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkgenre.audio.formats import AUDIO_SUFFIXES
from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.files.spelling import Location

_SHEET = re.compile(r".*\.(csv|tsv|parquet|pq)(\.\w+)?", re.IGNORECASE)


def output_file(text: Location, *, inputs: Iterable[Location | None] = ()) -> str:
    """The location of a file that can be written and harms nothing, found out before any long work.

    `inputs` are the files and folders that the command reads. The file may not be one of them under any spelling or
    link, nor a track, nor lie in a table or a model's folder.
    """
    location = locations.canonical(text)
    _require_harmless(location, inputs)
    locations.require_writable(location)
    return location


def output_folder(text: Location, *, files: Iterable[str] = (), inputs: Iterable[Location | None] = ()) -> str:
    """The location of a folder that can be written and is in no table, found out before any long work.

    `files` are the names that will be written in it. Each must pass as an `output_file` does.
    """
    location, inputs = locations.canonical(text), list(inputs)
    if locations.is_file(location):
        raise InputError(f"{location} is a file, where a folder is needed")
    _require_outside_tables(location, _real(location))
    for name in files:
        _require_harmless(locations.join(location, name), inputs)
    locations.require_writable(location)
    return location


def write_json(location: str, content: Any) -> None:
    locations.write_bytes(location, (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode())


def write_parquet(location: str, table: pa.Table) -> None:
    with locations.publishing(location) as draft:
        pq.write_table(table, draft)


def open_parquet(location: str) -> pq.ParquetFile:
    filesystem, path = locations.resolve(location)
    return pq.ParquetFile(path, filesystem=filesystem)


def _require_harmless(location: str, inputs: Iterable[Location | None]) -> None:
    if locations.is_folder(location):
        raise InputError(f"{location} is a folder, where a file is needed")
    sources = [locations.canonical(each) for each in inputs if each]
    # Publishing replaces a link, but whoever named the link may mean its target, so both are checked.
    for place in {_real(location), locations.join(_real(locations.parent(location)), posixpath.basename(location))}:
        for read in sources:
            if _same(place, _real(read)) or _is_a_part(place, _real(read)):
                raise InputError(f"writing {location} would overwrite the input {read}; choose another place")
        if posixpath.splitext(place)[1].lower() in AUDIO_SUFFIXES:
            raise InputError(f"writing {location} would overwrite a track, or pass for one; choose another name")
        _require_outside_tables(location, locations.parent(place))
        if _holds(locations.parent(place), "model.json"):
            raise InputError(f"{location} is in a model's folder; choose another place")


def _require_outside_tables(location: str, folder: str) -> None:
    if _holds(folder, "_delta_log"):
        raise InputError(f"{location} is in the table {folder}; choose another place")
    if locations.parent(folder) != folder:
        _require_outside_tables(location, locations.parent(folder))


def _holds(folder: str, name: str) -> bool:
    with suppress(OSError):  # a policy may hide what lies above the output
        return locations.exists(locations.join(folder, name))
    return False


def _is_a_part(file: str, read: str) -> bool:
    """Whether `read` is a sheet in parts, of which `file` is or would become one."""
    if not (file.startswith(read + "/") and _SHEET.fullmatch(file)):
        return False
    visible = [name for name in locations.names(read) if not name.startswith(("_", "."))]
    return bool(visible) and all(_SHEET.fullmatch(name) or "=" in name for name in visible)


def _real(location: str) -> str:
    if not locations.is_local(location):
        return location
    return locations.from_os_path(os.path.realpath(locations.os_path(location)))


def _same(one: str, other: str) -> bool:
    if locations.is_local(one) and locations.is_local(other):
        with suppress(OSError):  # hard links, bind mounts, and disks that ignore case
            return os.path.samefile(locations.os_path(one), locations.os_path(other))
    return one == other
