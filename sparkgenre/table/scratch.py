"""A throw-away SQL database that spills to disk, so that joins and sorts of any size fit a fixed amount of memory."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from sparkgenre.errors import SparkgenreError

MEMORY_MB = 448  # a run holds two: one for its plan, one for its commits
LOAD_BYTES = 16 << 20  # small tables are gathered up to this size, since each INSERT has a fixed cost


@contextmanager
def _room_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.IOException:
        raise SparkgenreError(
            f"No room to work on the tag table: the temporary folder {tempfile.gettempdir()} is full. "
            "Point TMPDIR at a larger disk."
        ) from None
    except duckdb.OutOfMemoryException:  # also raised when there is nowhere to spill to
        raise SparkgenreError(
            f"Work on the tag table outgrew its memory and the temporary folder {tempfile.gettempdir()}. "
            "Point TMPDIR at a larger disk, or lower --chunk-size."
        ) from None


class Scratch:
    """DuckDB within `MEMORY_MB`. Users' text enters only as `$name` parameters or as Arrow data."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="sparkgenre-")
        self._db = duckdb.connect(
            config={
                "memory_limit": f"{MEMORY_MB}MiB",
                "temp_directory": folder,
                "threads": 2,  # each thread needs its own share of the memory
                "preserve_insertion_order": False,
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
            }
        )
        self._db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._finalizer = weakref.finalize(self, _discard, self._db, folder)

    def close(self) -> None:
        self._finalizer()

    @_room_errors()
    def run(self, sql: str, **parameters: Any) -> None:
        self._db.execute(sql, parameters)

    @_room_errors()
    def rows(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._db.execute(sql, parameters).fetchall()

    def value(self, sql: str, **parameters: Any) -> Any:
        return self.rows(sql, **parameters)[0][0]

    def stream(self, sql: str, rows: int = 10_000, **parameters: Any) -> Iterator[pa.Table]:
        """The result in tables of `rows` rows. Other statements may run meanwhile."""
        with _room_errors(), self._db.cursor() as cursor:
            for batch in cursor.sql(sql, params=parameters).to_arrow_reader(rows):
                yield pa.Table.from_batches([batch])

    def load(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        """Create or replace the table `name`."""
        self.transform(f"CREATE OR REPLACE TABLE {name} AS FROM incoming", schema.empty_table())
        self.insert(name, (table.select(schema.names).cast(schema) for table in tables))

    def insert(self, name: str, tables: Iterable[pa.Table], columns: str = "*") -> None:
        sql = f"INSERT INTO {name} BY NAME SELECT {columns} FROM incoming"
        gathered, size = [], 0
        for table in tables:
            gathered.append(table)
            size += table.nbytes
            if size >= LOAD_BYTES:
                self.transform(sql, pa.concat_tables(gathered))
                gathered, size = [], 0
        if gathered:
            self.transform(sql, pa.concat_tables(gathered))

    @_room_errors()
    def transform(self, sql: str, table: pa.Table) -> pa.Table:
        """The result of a statement that reads `table` as `incoming`."""
        self._db.register("incoming", table.combine_chunks())
        try:
            result = self._db.sql(sql)
            return pa.table({}) if result is None else result.to_arrow_table()
        finally:
            self._db.unregister("incoming")


def _discard(db: duckdb.DuckDBPyConnection, folder: str) -> None:
    db.close()
    shutil.rmtree(folder, ignore_errors=True)
