"""Write the tag table, what changed in it, or its albums or artists, as one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.files.spelling import Location
from sparkgenre.table.feed import FEED_SCHEMA, REMOVED, Feed
from sparkgenre.table.groups import GROUP_SCHEMAS, groups
from sparkgenre.table.row_files import rows_file, write_rows
from sparkgenre.table.schema import TAG_SCHEMA
from sparkgenre.table.tag_table import TagTable


@dataclass
class Exported:
    version: int | None = None  # of the table as exported: the next export's `since`
    rows: int = 0
    removed: int = 0  # of those rows
    ungrouped: int = 0  # tracks that `by` left out, since they name no album or no artist


def export(
    table_location: Location,
    destination: Location,
    *,
    since: str | int | None = None,
    by: str | None = None,
    min_confidence: float | None = None,
) -> Exported:
    """Write every row; or the rows changed or removed after `since`, a table version or an ISO time; or one row for
    each "album" or "artist", if `by` names one. The model's genres are left out where they are below `min_confidence`.
    """
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"The minimum confidence is between 0 and 1, not {min_confidence}.")
    if by is not None and by not in GROUP_SCHEMAS:
        raise InputError(f"Tracks are grouped by {' or '.join(GROUP_SCHEMAS)}, not by {by!r}.")
    if by is not None and since is not None:
        raise InputError("--by writes every album or artist, so it cannot be combined with --since.")
    table = TagTable.open(table_location)
    destination = rows_file(destination)
    done = Exported(table.version)

    def count_ungrouped(tracks: int) -> None:
        done.ungrouped += tracks

    if by is not None:
        schema, parts = GROUP_SCHEMAS[by], groups(table, by, on_ungrouped=count_ungrouped)
    elif since is not None:
        schema, parts = FEED_SCHEMA, Feed(table.log, since).parts(partial(_sure_genre, minimum=min_confidence))
    else:
        schema, parts = TAG_SCHEMA, table.scan()

    def shown() -> Iterator[pa.Table]:
        for part in filter(len, parts):
            if since is not None:
                done.removed += pc.sum(pc.equal(part["status"], REMOVED), min_count=0).as_py()
            yield _without_doubtful_genres(part, min_confidence) if min_confidence else part

    done.rows = write_rows(destination, schema, shown())
    return done


def _sure_genre(rows: pa.Table, minimum: float | None) -> pa.ChunkedArray:
    if not minimum:
        return rows["genre"]
    is_sure = pc.or_kleene(pc.greater_equal(rows["confidence"], minimum), pc.equal(rows["source"], "editor"))
    return pc.if_else(is_sure, rows["genre"], None)


def _without_doubtful_genres(rows: pa.Table, minimum: float) -> pa.Table:
    """A row without a `genre` has no `genres`. Any other loses those of the model's that `top` puts below `minimum`."""
    genre = _sure_genre(rows, minimum)
    genres, top = rows["genres"].combine_chunks(), rows["top"].combine_chunks()
    has_genre = genre.is_valid().to_numpy(zero_copy_only=False)
    by_editor = pc.equal(rows["source"], "editor").fill_null(False).to_numpy(zero_copy_only=False)

    names, owners = genres.flatten(), genres.value_parent_indices().to_numpy()
    scores, scored = top.flatten(), top.value_parent_indices().to_numpy()
    is_low = (scores.field("score").to_numpy(zero_copy_only=False) < minimum) & ~by_editor[scored]
    low = _pairs(scored[is_low], scores.field("genre").filter(is_low))
    kept = has_genre[owners] & ~pc.is_in(_pairs(owners, names), low).to_numpy(zero_copy_only=False)

    offsets = np.searchsorted(owners[kept], np.arange(len(rows) + 1)).astype(np.int32)
    sure = pa.ListArray.from_arrays(offsets, names.filter(kept), mask=pa.array(~has_genre))
    for name, column in (("genre", genre), ("genres", sure)):
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows


def _pairs(row_numbers: np.ndarray, genres: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(pa.array(row_numbers).cast(pa.string()), genres, " ")
