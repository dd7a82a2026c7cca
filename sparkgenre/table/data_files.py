"""The Parquet files of a tag table: small, sorted by path, and never changed once written."""

import math
import os
import re
import uuid
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from sparkgenre.compute import threads
from sparkgenre.errors import SparkgenreError
from sparkgenre.files import locations
from sparkgenre.table import migrations
from sparkgenre.table.schema import TAG_SCHEMA

FILE_ROWS = 10_000  # changing a row rewrites its file, so files are far smaller than is usual for Delta
FILE_BYTES = 32 << 20  # in memory; only rows with long timelines reach it
NAME = re.compile(r"tags-[0-9a-f]{32}\.parquet")
_REPETITIVE = [
    *("status", "reason", "genre", "model_id", "run_id", "source", "predicted_genre", "embedder_id"),
    *("top.list.element.genre", "genres.list.element", "predicted_genres.list.element"),
]

in_threads = partial(threads.in_threads, threads=4)  # hides the latency of object stores


class DataFile(NamedTuple):
    name: str
    size: int
    rows: int
    first_path: str
    last_path: str


class LostFileError(SparkgenreError):
    """A data file is gone or cannot be parsed. Unlike a storage fault, this will not pass."""

    def __init__(self, message: str, file: DataFile) -> None:
        super().__init__(message, file)
        self.file = file

    def __str__(self) -> str:
        return self.args[0]


def read(table: str, file: DataFile, columns: list[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
    """The rows of one file of any format, as TAG_SCHEMA has them and in the file's order."""
    location = locations.join(table, file.name)
    filesystem, path = locations.resolve(location)
    try:
        return _rows(ds.ParquetFileFormat().make_fragment(path, filesystem, file_size=file.size), columns, where)
    except (OSError, pa.ArrowInvalid):
        pass  # Arrow raises the same for damage and for a storage fault. Fetching first tells them apart.
    try:
        content = locations.read_bytes(location)
    except FileNotFoundError:
        raise LostFileError(f"The data file {location} is gone.", file) from None
    try:
        return _rows(ds.ParquetFileFormat().make_fragment(pa.py_buffer(content)), columns, where)
    except (OSError, pa.ArrowInvalid):
        raise LostFileError(f"The data file {location} is damaged.", file) from None


def write(table: str, rows: pa.Table) -> list[DataFile]:
    """Write rows that are sorted by path as files of equal length. They join the table only through a commit."""
    count = min(len(rows), math.ceil(max(len(rows) / FILE_ROWS, rows.nbytes / FILE_BYTES)))
    parts = (rows[len(rows) * index // count : len(rows) * (index + 1) // count] for index in range(count))
    return [_write_file(table, part) for part in parts]


def write_all(table: str, tables: Iterable[pa.Table]) -> list[DataFile]:
    return [file for files in in_threads(lambda rows: write(table, rows), tables) for file in files]


def _rows(fragment: ds.Fragment, columns: list[str] | None, where: pc.Expression | None) -> pa.Table:
    stored = fragment.physical_schema.names
    is_earlier_format = set(stored) < set(TAG_SCHEMA.names)
    needs_only_stored = where is None and columns and set(columns) <= set(stored)
    if not is_earlier_format or needs_only_stored:
        return fragment.to_table(schema=TAG_SCHEMA, columns=columns, filter=where, use_threads=False)
    rows = migrations.upgrade(fragment.to_table(schema=TAG_SCHEMA, use_threads=False), stored)
    return (rows if where is None else rows.filter(where)).select(TAG_SCHEMA.names if columns is None else columns)


def _write_file(table: str, rows: pa.Table) -> DataFile:
    name = f"tags-{uuid.uuid4().hex}.parquet"
    with locations.publishing(locations.join(table, name)) as draft, draft.open("wb") as file:
        pq.write_table(
            rows.select(TAG_SCHEMA.names).cast(TAG_SCHEMA),
            file,
            compression="zstd",
            use_dictionary=_REPETITIVE,
            store_schema=False,
        )
        file.flush()
        size = os.path.getsize(draft)
    return DataFile(name, size, len(rows), rows["path"][0].as_py(), rows["path"][-1].as_py())
