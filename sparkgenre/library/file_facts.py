"""The sizes and times in a manifest, as databases and spreadsheets write them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.library.batches import Batch
from sparkgenre.library.tracks import TIME

# Smaller numbers are more likely a spreadsheet's day count or 20240131, and larger ones milliseconds.
_EPOCH_SECONDS = range(10**8, 10**10)
_NEAR_EPOCH_SECONDS = range(10**4)  # archives and build tools reset times to about 0
_YEAR_1_SECONDS, _YEAR_10000_SECONDS = -62_135_596_800, 253_402_300_800
_MAX_SIZE = 10**15
_WHOLE_NUMBER = re.compile(r"\+?(\d+|\d{1,3}(?:[,'\u2019\s]\d{3})+|\d{1,3}(?:\.\d{3}){2,})(?:[.,]00?)?")


def sizes(batch: Batch) -> pa.Array:
    text = _as_text(batch, "size")
    if pc.all(pc.match_substring_regex(text, r"^\d{1,15}$"), min_count=0).as_py():
        return text.cast(pa.int64())
    return _parse_each(batch, "size", text, _parse_size, "a whole number of bytes")


def _parse_size(text: str) -> int:
    number = _WHOLE_NUMBER.fullmatch(text)
    if not number or (size := int(re.sub(r"\D", "", number[1]))) >= _MAX_SIZE:
        raise ValueError(text)
    return size


def times(batch: Batch) -> pa.Array:
    values = batch.rows["modified_at"].combine_chunks()
    if not pa.types.is_timestamp(values.type):
        values = _parse_times(batch, _as_text(batch, "modified_at"))
    # A time without a zone is UTC, so that a manifest means the same on every machine.
    moments = pc.floor_temporal(values.cast(pa.timestamp(values.type.unit)), unit="second").cast(pa.timestamp("s"))
    seconds = moments.cast(pa.int64())
    is_impossible = pc.or_(pc.less(seconds, _YEAR_1_SECONDS), pc.greater_equal(seconds, _YEAR_10000_SECONDS))
    for index in pc.indices_nonzero(is_impossible)[:1].to_pylist():
        raise InputError(
            f"{batch.name(index)}: modified_at is outside the years 1 to 9999. Were milliseconds taken for seconds?"
        )
    return moments.cast(TIME)


def _as_text(batch: Batch, column: str) -> pa.Array:
    """Unlike `Batch.values`, takes any float or decimal. A whole one is written as an integer."""
    values = batch.rows[column].combine_chunks()
    if not (pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)):
        return batch.values(column)
    values = values.cast(pa.float64())
    whole = values.cast(pa.int64(), safe=False)
    text = pc.if_else(
        pc.equal(whole.cast(pa.float64(), safe=False), values), *(each.cast(pa.string()) for each in (whole, values))
    )
    return pc.if_else(pc.is_nan(values), None, text)


def _parse_times(batch: Batch, text: pa.Array) -> pa.Array:
    if pc.all(pc.match_substring_regex(text, r"^[1-9]\d{8,9}(\.\d*)?$"), min_count=0).as_py():
        return pc.replace_substring_regex(text, r"\..*", "").cast(pa.int64()).cast(pa.timestamp("s"))
    for kind in (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        try:
            text.drop_null()[:1].cast(kind)  # a cast that fails on every row is slow
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    expected = "an ISO 8601 time such as 2024-01-31T09:30:00Z, or seconds since 1970"
    return _parse_each(batch, "modified_at", text, _parse_seconds, expected).cast(pa.timestamp("s"))


def _parse_seconds(text: str) -> int:
    if re.fullmatch(r"\d+(\.\d*)?", text):
        whole = text.partition(".")[0]
        if int(whole) not in _EPOCH_SECONDS and int(whole) not in _NEAR_EPOCH_SECONDS:
            raise ValueError(text)
        return int(whole)
    moment = datetime.fromisoformat(text.upper().removesuffix(" UTC").replace("/", "-")).replace(microsecond=0)
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def _parse_each(batch: Batch, column: str, text: pa.Array, parse: Callable[[str], int], expected: str) -> pa.Array:
    numbers = []
    for index, value in enumerate(text.to_pylist()):
        try:
            numbers.append(None if value is None else parse(value))
        except ValueError:
            raise InputError(
                f"{batch.name(index)}: {column} is {value[:60]!r}, which is ambiguous or invalid. "
                f"Write {expected}, or leave it blank to have it looked up."
            ) from None
    return pa.array(numbers, pa.int64())
