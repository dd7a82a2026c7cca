"""Read CSV, TSV and JSON Lines as people, spreadsheets and databases save them."""

import csv
import io
import json
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.library.batches import BATCH_ROWS, blank_to_null, text_table
from sparkgenre.library.columns import Wanted
from sparkgenre.library.csv_rows import BLOCK_ROWS, Header, row_blocks

COMPRESSIONS = {"": None, ".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
MAX_LINE = 1 << 20  # characters

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_JSON_ROWS = 8192


def read_delimited(location: str, wanted: Wanted) -> Iterator[pa.Table]:
    """Yields nothing for an empty file, and otherwise at least one table."""
    with closing(_lines(location)) as lines:
        if not (first_line := next(lines, "")):
            return
        header = _find_header(chain([first_line], lines), location, wanted)
        blocks = (
            {name: pa.array([row[at] for row in rows], pa.string()) for name, at in header.places.items()}
            for rows in row_blocks(lines, header, location)
        )
        first = header.row + 1
        while True:
            batch = list(islice(blocks, BATCH_ROWS // BLOCK_ROWS))
            columns = {name: _trimmed([block[name] for block in batch]) for name in header.places}
            count = len(next(iter(columns.values()), ()))
            yield _without_headers(pa.table({**columns, "row": pa.arange(first, first + count)}), header)
            first += count
            if count < BATCH_ROWS:
                return


def read_json_lines(location: str, wanted: Wanted, keys: dict[str, None]) -> Iterator[pa.Table]:
    """Writers leave out null values, so no line shows all the columns. Each key that is met is added to `keys`."""
    # The json module, unlike Arrow's reader, takes a genre that is text in one line and a list in the next.
    with closing(_lines(location)) as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
        while objects := {number: _json_object(line, location, number) for number, line in islice(lines, _JSON_ROWS)}:
            keys.update(dict.fromkeys(chain.from_iterable(objects.values())))
            header = list(keys)
            columns = {
                name: [each.get(header[at]) for each in objects.values()]
                for name, at in wanted.present(header, location).items()
            }
            yield text_table(columns, location, list(objects))


def _lines(location: str) -> Generator[str, None, None]:
    filesystem, path = locations.resolve(location)
    compression = COMPRESSIONS.get("." + location.rpartition(".")[2].lower())
    stream = filesystem.open_input_stream(path, compression=compression, buffer_size=8 << 20)
    with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise InputError(f"{location} has a line of over {MAX_LINE:,} characters. Give each row its own line.")
            yield line


def _json_object(line: str, source: str, number: int) -> dict[str, object]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(f"{source}, row {number} is not a whole JSON object. JSON Lines has one object on each line.")
    return value


def _find_header(lines: Iterator[str], source: str, wanted: Wanted) -> Header:
    """The header is the line that some delimiter splits into the required headings."""
    delimiter = ""

    def split(line: str) -> list[str]:
        nonlocal delimiter
        line = line[: csv.field_size_limit()]
        readings = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in _DELIMITERS}
        delimiter, cells = max(readings.items(), key=lambda each: (wanted.matches(each[1]), len(each[1])))
        return cells

    row, cells = wanted.find_header(map(split, lines), source)
    # In a list of nothing but paths, a comma is part of a name.
    return Header(cells, delimiter if len(cells) > 1 else _NO_DELIMITER, row, wanted.positions(cells, source))


def _trimmed(chunks: list[pa.Array]) -> pa.Array:
    return blank_to_null(pc.utf8_trim_whitespace(pa.chunked_array(chunks, pa.string()).combine_chunks()))


def _without_headers(rows: pa.Table, header: Header) -> pa.Table:
    """Files that were joined end to end repeat their header."""
    heading = header.cells[header.key].strip()
    is_header = pc.is_in(rows.column(0).cast(pa.string()), pa.array([heading, "\ufeff" + heading]))
    return rows.filter(pc.invert(is_header)) if pc.any(is_header).as_py() else rows
