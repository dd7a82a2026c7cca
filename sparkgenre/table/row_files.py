"""Write rows as one CSV, Parquet or JSON Lines file, a part at a time."""

import codecs
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sparkgenre.errors import InputError, SparkgenreError
from sparkgenre.files import locations
from sparkgenre.files.outputs import output_file
from sparkgenre.files.spelling import Location
from sparkgenre.table.scratch import Scratch

FORMULA_START = r"(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n])"  # with the full-width forms


def rows_file(text: Location, *, inputs: Iterable[Location | None] = ()) -> str:
    """The location of a file that `write_rows` can write and that harms nothing, found out before any long work."""
    location = locations.canonical(text)
    if _suffix(location) not in _WRITERS:
        raise InputError(f"The name of the file to write must end in {', '.join(_WRITERS)}: {location}.")
    return output_file(location, inputs=inputs)


def write_rows(location: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> int:
    """Write the file whole or not at all, in the format that its suffix names, and count the rows."""
    count = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal count
        for part in filter(len, parts):
            count += len(part)
            yield part.select(schema.names).cast(schema)

    try:
        with locations.publishing(location) as draft, draft.open("wb") as file:
            _WRITERS[_suffix(location)](schema, counted(), file)
    except OSError as error:
        raise SparkgenreError(f"Cannot write {location}: {locations.describe(error)}.") from None
    return count


def spreadsheet_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not pa.types.is_string(column.type) or not pc.any(pc.match_substring_regex(column, f"^{FORMULA_START}")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^{FORMULA_START}", r"'\1")


def _suffix(location: str) -> str:
    return posixpath.splitext(location)[1].lower()


def _write_parquet(schema: pa.Schema, parts: Iterable[pa.Table], file: BinaryIO) -> None:
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for part in parts:
            writer.write_table(part)


def _write_json_lines(schema: pa.Schema, parts: Iterable[pa.Table], file: BinaryIO) -> None:
    query = f"SELECT to_json(line) || chr(10) FROM (SELECT {', '.join(map(_with_iso_time, schema))} FROM incoming) line"
    with closing(Scratch()) as db:
        for part in parts:
            file.write("".join(db.transform(query, part).column(0).to_pylist()).encode())


def _write_csv(schema: pa.Schema, parts: Iterable[pa.Table], file: BinaryIO) -> None:
    file.write(codecs.BOM_UTF8 + ",".join(schema.names).encode() + b"\n")  # Excel needs the mark to read UTF-8
    cells = (
        f'to_json("{each.name}")::TEXT' if pa.types.is_nested(each.type) else _with_iso_time(each) for each in schema
    )
    query = f"SELECT {', '.join(cells)} FROM incoming"
    with closing(Scratch()) as db:
        for part in parts:
            safe = pa.table([spreadsheet_text(column) for column in db.transform(query, part)], schema.names)
            pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=False))


def _with_iso_time(field: pa.Field) -> str:
    """SQL for the column, with a time as ISO text. Files' times are whole seconds."""
    if not pa.types.is_timestamp(field.type):
        return f'"{field.name}"'
    seconds = "%S" if field.name == "modified_at" else "%S.%f"
    return f"""strftime("{field.name}"::TIMESTAMP, '%Y-%m-%dT%H:%M:{seconds}Z') AS "{field.name}" """


_WRITERS = {".csv": _write_csv, ".parquet": _write_parquet, ".jsonl": _write_json_lines}
