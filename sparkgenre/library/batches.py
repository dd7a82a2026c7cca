"""A sheet's rows, and their columns as text or as locations."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.library.names import NULL_WORDS

BATCH_ROWS = 131_072

Item = TypeVar("Item")

_CLEAN_LOCATION = (
    r"^((s3|gs|hdfs)://[\w.-]+|abfss?://([\w-]+@)?[\w.-]+)?(/([^/.\x00]|\.[^/.\x00]|\.\.[^/\x00])[^/\x00]*)+$"
)
_OBJECT = r"""^\[?\s*\{\s*["']\w+["']\s*:"""
_HTML_TAG = r"(?i)</[a-z]+>|<br\s*/?>"
_TOTAL = (
    r"(?i)^((grand|sub)[ -]?)?totals?([:\s][\d\s,:()]*(rows|tracks)?\)?)?$"
    r"|^\(?[\d,]+ rows?( affected| selected)?[.)]?$"
)
_LARGEST_EXACT_FLOAT = 1e15  # spreadsheets keep 15 digits


class Batch(NamedTuple):
    """Consecutive rows of one file: the columns asked for, null where blank or absent, and `row`, their numbers."""

    source: str
    rows: pa.Table

    def name(self, index: int) -> str:
        return f"{self.source}, row {self.rows['row'][index]}"

    def where(self, mask: pa.Array) -> "Batch":
        return self if mask.true_count == len(mask) else Batch(self.source, self.rows.filter(mask))

    def text(self, column: str) -> pa.Array:
        """A column as text. Whole numbers have no decimals, and a list's items are joined by semicolons."""
        values = self.rows[column].combine_chunks()
        try:
            if pa.types.is_list(values.type):
                lists = pa.concat_arrays([values.cast(pa.list_(pa.string()))])
                # One null item would make the whole join null.
                lists = pa.ListArray.from_arrays(lists.offsets, lists.values.fill_null(""), mask=lists.is_null())
                values = pc.binary_join(lists, ";")
            elif pa.types.is_floating(values.type):  # what pandas makes of integers with gaps
                if pc.any(pc.greater_equal(pc.abs(values), _LARGEST_EXACT_FLOAT)).as_py():
                    raise pa.ArrowInvalid("digits were lost")
                values = pc.if_else(pc.is_nan(values), None, values).cast(pa.int64())
            values = values.cast(pa.string())
        except pa.ArrowException:
            raise InputError(f"{self.source}: the column {column} holds {values.type}. Save it as text.") from None
        return blank_to_null(values)

    def values(self, column: str) -> pa.Array:
        """A column as text, and null where it has a word for nothing, such as NULL or nan."""
        text = self.text(column)
        if not pc.any(pc.less_equal(pc.binary_length(text), max(map(len, NULL_WORDS)))).as_py():
            return text
        is_null = pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(text)), pa.array(sorted(NULL_WORDS)))
        return pc.if_else(is_null, None, text) if is_null.true_count else text

    def labels(self) -> pa.Array:
        """The column `genre`. An object would be learned in pieces, and an HTML tag's `>` would make a parent."""
        labels = self.text("genre")
        for pattern, kind in ((_OBJECT, "an object"), (_HTML_TAG, "HTML")):
            for index in pc.indices_nonzero(pc.match_substring_regex(labels, pattern))[:1].to_pylist():
                raise InputError(f"{self.name(index)}: genre holds {kind}. Give only the names, as in Rock; Indie.")
        return labels

    def ids(self, *, optional: bool = False) -> pa.Array:
        """The column `track_id`. One that a spreadsheet has rounded is refused, or is null if ids are `optional`."""
        ids = self.values("track_id")
        if pc.all(pc.ascii_is_alnum(ids), min_count=0).as_py():
            return ids
        is_rounded = pc.match_substring_regex(ids, r"^\d([.,]\d+[Ee]|E)\+\d+$")
        if is_rounded.true_count and not optional:
            index = pc.indices_nonzero(is_rounded)[0].as_py()
            raise InputError(
                f"{self.name(index)}: track_id is {ids[index]}, a number whose digits a spreadsheet has lost. "
                "Export the ids again, as text."
            )
        ids = pc.if_else(is_rounded, None, ids)
        if pc.all(pc.ends_with(ids, ".0")).as_py():  # pandas writes whole numbers so in a column with gaps
            return pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1")
        return ids

    def is_total(self, column: str) -> pa.Array:
        """Which rows are a report's own, with `Total` or `(12 rows)` where a track's `column` should be."""
        return pc.match_substring_regex(self.text(column), _TOTAL).fill_null(False)

    def paths(self, folder: str) -> pa.Array:
        """The column `path` as canonical locations, with relative ones starting from `folder`."""
        written = self.values("path")
        paths = _guess_locations(written, folder)
        irregular = pc.invert(pc.match_substring_regex(paths, _CLEAN_LOCATION)).fill_null(False)
        exact = []
        for index, path in zip(
            pc.indices_nonzero(irregular).to_pylist(), written.filter(irregular).to_pylist(), strict=True
        ):
            try:
                exact.append(locations.canonical(path if locations.is_absolute(path) else locations.join(folder, path)))
            except InputError as error:
                raise InputError(f"{self.name(index)}: {error}") from None
        return pc.replace_with_mask(paths, irregular, pa.array(exact, pa.string())) if exact else paths


def text_table(columns: dict[str, list[object]], source: str, rows: list[int]) -> pa.Table:
    """The values of a workbook or of JSON, whose types may vary from row to row, as trimmed text."""
    table = {"row": pa.array(rows, pa.int64())}
    for name, values in columns.items():
        texts = []
        for row, value in zip(rows, values, strict=True):
            try:
                texts.append(value if value is None or type(value) is str else _as_text(value))
            except ValueError as error:
                raise InputError(f"{source}, row {row}: {name} {error}. Save it as text.") from None
        table[name] = blank_to_null(pc.utf8_trim_whitespace(pa.array(texts, pa.string())))
    return pa.table(table)


def gathered(items: Iterable[Item], rows: int, count: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Consecutive items in groups of at least `rows` rows, but for the last."""
    group: list[Item] = []
    total = 0
    for item in items:
        group.append(item)
        total += count(item)
        if total >= rows:
            yield group
            group, total = [], 0
    if group:
        yield group


def blank_to_null(values: pa.Array) -> pa.Array:
    is_blank = pc.equal(values, "")
    return pc.if_else(is_blank, None, values) if is_blank.true_count else values


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ";".join(_as_text(item) for item in value if item is not None)
    if isinstance(value, dict):
        raise ValueError("is an object")
    if isinstance(value, float) and value.is_integer():
        if abs(value) >= _LARGEST_EXACT_FLOAT:
            raise ValueError(f"is {value}, a number too long to have kept its digits")
        return str(int(value))
    return value.isoformat() if isinstance(value, date) else str(value)


def _guess_locations(written: pa.Array, folder: str) -> pa.Array:
    """Canonicalise the usual spellings in bulk. A result is right if it looks clean; the rest need `canonical`."""
    paths = written
    if pc.any(pc.match_substring_regex(paths, r"^(s3[an]|file):")).as_py():
        paths = pc.replace_substring_regex(paths, r"^s3[an]://", "s3://", max_replacements=1)
        paths = pc.replace_substring_regex(paths, r"^file:(?://)?(/[^%]*)$", r"\1", max_replacements=1)
    is_relative = pc.invert(pc.match_substring_regex(paths, r"^(/|~/|(?i:file):|[A-Za-z][A-Za-z0-9+.-]+:/)"))
    if not pc.any(is_relative).as_py():
        return paths
    first = paths.filter(is_relative)[0].as_py()
    below = first
    while below.startswith(("./", "../")):
        below = below.partition("/")[2]
    climb = first.removesuffix(below)  # rows usually share it, as in ../music/
    start = locations.join(folder, climb).rstrip("/")
    joined = pc.binary_join_element_wise(start, pc.utf8_slice_codeunits(paths, len(climb)) if climb else paths, "/")
    return pc.if_else(pc.and_(is_relative, pc.starts_with(paths, climb)), joined, paths)
