"""Split delimited lines into rows, refusing those whose cells may have landed in the wrong columns."""

import csv
from collections.abc import Iterator
from itertools import islice, tee
from typing import NamedTuple

from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.library.tracks import is_track_name

BLOCK_ROWS = 512  # short-lived rows cost the garbage collector next to nothing

_QUOTING = """Put the whole cell in quotes, and write each quote inside it as "" (in Spark, with escape='"')."""

Rows = list[list[str]]


class Header(NamedTuple):
    cells: list[str]
    delimiter: str
    row: int
    places: dict[str, int]  # of the wanted columns

    @property
    def key(self) -> int:
        """The place of the first wanted column, which is usually `path`."""
        return next(iter(self.places.values()), 0)


def row_blocks(lines: Iterator[str], header: Header, source: str) -> Iterator[Rows]:
    """The rows below the header, a few at a time, each with as many cells as the header."""
    # The csv module, unlike Arrow's reader, takes ragged rows and notices a quote that is never closed.
    lines, again = tee(lines)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width, first = len(header.cells), header.row + 1
    while True:
        rows: Rows = []
        lines_before = reader.line_num
        try:
            rows.extend(islice(reader, BLOCK_ROWS))
        except csv.Error as error:
            raise InputError(
                f"{source}, row {first + len(rows)}: a quotation mark is unmatched or misplaced, or a cell has over "
                f"{csv.field_size_limit():,} characters ({error}). {_QUOTING}"
            ) from None
        if not rows:
            return
        written = list(islice(again, reader.line_num - lines_before))
        if len(written) > len(rows):
            for number, row in enumerate(rows, first):
                if _swallows_rows(row, header):
                    raise InputError(
                        f"{source}, row {number}: a quotation mark opens a cell that swallows later rows. {_QUOTING}"
                    )
        is_ragged = False
        if set(map(len, rows)) != {width}:
            shortest = min((len(row) for row in rows if _is_record(row)), default=width)
            _refuse_long_rows(rows, shortest, header, source, first)
            is_ragged = shortest < width
            for row in rows:
                row[width:] = [""] * (width - len(row))
        places = _split_places(rows, header, is_ragged=is_ragged)
        if places and (split := _find_split_cell(rows, written, places, header.delimiter)):
            raise InputError(
                f"{source}, row {first + split[0]}: {split[1][:80]!r} may be one cell or two. "
                "Put quotes around it if it is one, and remove the space if it is two."
            )
        first += len(rows)
        yield rows


def _is_record(row: list[str]) -> bool:
    """Unlike a blank row, or a footer such as `(12 rows)`."""
    return len(row) > 1 and any(map(str.strip, row))


def _refuse_long_rows(rows: Rows, shortest: int, header: Header, source: str, first: int) -> None:
    """Blank extra cells are harmless if all rows have them, or if no second genre can have pushed them there."""
    width = len(header.cells)
    after_genre = header.places.get("genre", width - 1) + 1
    for number, row in enumerate(rows, first):
        if len(row) > width and any(map(str.strip, row[after_genre if len(row) > shortest else width :])):
            raise InputError(
                f"{source}, row {number} has {len(row)} cells, but the header has {width}. "
                f"Put quotes around any cell that holds {header.delimiter!r}, and remove extra ones from the row's end."
            )


def _split_places(rows: Rows, header: Header, *, is_ragged: bool) -> dict[int, range]:
    """By row, the cells that may be the second half of the one before, as `Dance` is of an unquoted `Pop, Dance`.

    Among rows that leave out their last cells, any may. Elsewhere, only a genre that comes right after `genre`.
    """
    width = len(header.cells)
    if header.delimiter == "\t":
        return {}
    if is_ragged:
        return dict.fromkeys(range(len(rows)), range(2, min(width, max(header.places.values(), default=0) + 2)))
    if not 2 <= (after := header.places.get("genre", width) + 1) < width:
        return {}
    genres = {row[after - 1] for row in rows} - {""}
    return {index: range(after, after + 1) for index, row in enumerate(rows) if row[after] in genres}


def _find_split_cell(rows: Rows, lines: list[str], places: dict[int, range], delimiter: str) -> tuple[int, str] | None:
    """The first of `places` that has a space before it, unlike the cell to its left: its row, and both cells."""
    for index, (row, spaced) in enumerate(zip(rows, csv.reader(lines, delimiter=delimiter), strict=False)):
        for at in places.get(index, ()):
            if row[at - 1] and row[at] and spaced[at - 1 : at + 1] == [row[at - 1], " " + row[at]]:
                return index, f"{row[at - 1]}{delimiter} {row[at]}"
    return None


def _swallows_rows(row: list[str], header: Header) -> bool:
    """Whether a cell of several lines is really several rows, between two titles that have a stray quote each."""
    if header.delimiter == "\t" and any("\t" in cell and len(cell.splitlines()) > 1 for cell in row):
        return True
    lines = [line.split(header.delimiter) for line in header.delimiter.join(row).splitlines()]
    keys = [cells[header.key].strip() for cells in lines if len(cells) >= len(header.cells)]
    paths = sum(is_track_name(key) or locations.is_absolute(key) for key in keys)
    return paths > 1 or (len(keys) == len(lines) > 1 and all(map(str.isdigit, keys)))
