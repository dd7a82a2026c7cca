"""The tag table: one row per track, read file by file and changed in atomic commits."""

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from sparkgenre.files import locations
from sparkgenre.files.spelling import Location
from sparkgenre.table import data_files, rules
from sparkgenre.table.data_files import DataFile
from sparkgenre.table.delta_log import DeltaLog, table_errors
from sparkgenre.table.schema import MAX_ATTEMPTS, RESULT_SCHEMA, TAG_SCHEMA
from sparkgenre.table.upsert import Upserter

Paths: TypeAlias = pa.Array | pa.ChunkedArray | Sequence[str]


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"


class TagTable:
    """A tag table as of `version`, which moves on with each change made through this object. Not thread-safe.

    Every change is one atomic commit, worked out again if another run commits first. It returns the number of rows
    changed, and makes no new version if that is 0.
    """

    def __init__(self, log: DeltaLog) -> None:
        self.log = log
        self.location = log.location

    @classmethod
    def open(cls, location: Location, version: int | None = None) -> "TagTable":
        return cls(DeltaLog(locations.canonical(location), version))

    @classmethod
    def open_if_there(cls, location: Location) -> "TagTable | None":
        """The table, or None where `open_or_create` would make one."""
        log = DeltaLog.open_if_there(locations.canonical(location))
        return cls(log) if log else None

    @classmethod
    def open_or_create(cls, location: Location) -> "TagTable":
        return cls(DeltaLog.open_or_create(locations.canonical(location)))

    @property
    def version(self) -> int:
        return self.log.version

    def refresh(self) -> None:
        """Move on to the newest version, which another run may have made."""
        with table_errors(self.location):
            self.log.refresh()

    def dataset(self) -> ds.Dataset:
        """Every row, in memory."""
        return ds.dataset(list(self.scan()), TAG_SCHEMA)

    def scan(
        self, columns: list[str] | None = None, where: pc.Expression | None = None, *, paths: Paths | None = None
    ) -> Iterator[pa.Table]:
        """The rows, or those with one of `paths`, one small file at a time."""
        wanted = None if paths is None else pa.table({"path": paths}, pa.schema({"path": pa.string()})).sort_by("path")

        def read(file: DataFile) -> pa.Table | None:
            if wanted is None:
                return data_files.read(self.location, file, columns, where)
            first = bisect_left(wanted["path"], file.first_path, key=str)
            end = bisect_right(wanted["path"], file.last_path, key=str)
            if first == end:
                return None
            named = pc.field("path").isin(wanted["path"][first:end].combine_chunks())
            return data_files.read(self.location, file, columns, named if where is None else named & where)

        with table_errors(self.location):
            yield from (rows for rows in data_files.in_threads(read, self.log.files()) if rows is not None)

    def change(self, schema: pa.Schema, given: Iterable[pa.Table], rule: str, *, action: str, **parameters: Any) -> int:
        """Commit what the SQL `rule` makes of `given`; see `Upserter.upsert`. `run_id` must be among `parameters`."""
        with table_errors(self.location):
            return self._upserter.upsert(schema, given, rule, action=action, **parameters)

    def commit(self, results: pa.Table, *, model_id: str, embedder_id: str, run_id: str) -> int:
        """Record executors' `results` (RESULT_SCHEMA). A fault changes a row's status but keeps its tag."""
        ids = {"model_id": model_id, "embedder_id": embedder_id, "run_id": run_id}
        return self.change(RESULT_SCHEMA, [results], rules.RECORD, action="tag", max_attempts=MAX_ATTEMPTS, **ids)

    @cached_property
    def _upserter(self) -> Upserter:
        return Upserter(self.log)
