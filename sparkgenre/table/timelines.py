"""Keep timelines out of SQL. One can be megabytes long, and DuckDB's memory grows with the width of its rows."""

import hashlib
import json
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property

import pyarrow as pa

from sparkgenre.table import data_files
from sparkgenre.table.schema import TIMELINE


def with_handles(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_type(pa.string()) if field.name == "timeline" else field for field in schema)


class Timelines:
    """Holds timelines in a temporary file, while rows carry a hash of theirs as a handle. Not thread-safe."""

    def stow(self, rows: pa.Table) -> pa.Table:
        """`rows` with a handle in place of each timeline."""
        if "timeline" not in rows.column_names:
            return rows
        if rows["timeline"].null_count == len(rows):
            return _with_timeline(rows, pa.nulls(len(rows), pa.string()))
        return _with_timeline(rows, pa.array([self._put(each.as_py()) for each in rows["timeline"]], pa.string()))

    def restore(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The rows with their timelines again, in order, in tables that each fit a data file."""
        for rows in tables:
            if rows["timeline"].null_count == len(rows):
                yield _with_timeline(rows, pa.nulls(len(rows), TIMELINE))
                continue
            timelines, size = [], 0
            for end, handle in enumerate(rows["timeline"].to_pylist(), 1):
                timelines.append(pa.array([self._get(handle)], TIMELINE))
                size += timelines[-1].nbytes
                if size >= data_files.FILE_BYTES // 2 or end == len(rows):
                    yield _with_timeline(rows[end - len(timelines) : end], pa.concat_arrays(timelines))
                    timelines, size = [], 0

    @cached_property
    def _db(self) -> sqlite3.Connection:
        # With no name, the file is in TMPDIR and does not outlast even a kill.
        db = sqlite3.connect("", check_same_thread=False)
        db.execute("CREATE TABLE timelines (handle TEXT PRIMARY KEY, segments TEXT)")
        weakref.finalize(self, db.close)
        return db

    def _put(self, timeline: list[dict] | None) -> str | None:
        if timeline is None:
            return None
        segments = json.dumps([list(segment.values()) for segment in timeline])
        handle = hashlib.sha256(segments.encode()).hexdigest()
        self._db.execute("INSERT OR IGNORE INTO timelines VALUES (?, ?)", (handle, segments))
        return handle

    def _get(self, handle: str | None) -> list[tuple] | None:
        if handle is None:
            return None
        (segments,) = self._db.execute("SELECT segments FROM timelines WHERE handle = ?", (handle,)).fetchone()
        return list(map(tuple, json.loads(segments)))


def _with_timeline(rows: pa.Table, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index("timeline"), "timeline", values)
