"""Choose the tracks most worth an editor's time: those that the model doubts, and that are unlike each other."""

from collections import Counter
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.catalogue.sample import sample_points
from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.files.spelling import Location
from sparkgenre.library.columns import MissingColumnError
from sparkgenre.library.corrections import read_corrections
from sparkgenre.library.names import artist_key
from sparkgenre.table.corrections import REVIEW_MARK
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.row_files import rows_file, write_rows
from sparkgenre.table.schema import schema_of
from sparkgenre.table.scratch import Scratch
from sparkgenre.table.tag_table import TagTable

MAX_COUNT = 10_000
REVIEW_SCHEMA = pa.schema(
    [
        *schema_of("path", "track_id", "artist", "album", "genre", "predicted_genre", "confidence"),
        ("runner_up", pa.string()),
        ("margin", pa.float64()),
        (REVIEW_MARK, pa.int32()),
    ]
)

_SAME_ARTIST = 0.7  # what a track is worth for each one already chosen from its artist
_LEAST_WORTH = 1e-3  # so that tracks keep an order even where the model has no doubt, or they are copies
_COLUMNS = ["path", "track_id", "artist", "album", "predicted_genre", "confidence", "embedder_id", "vector_id"]

# Artists and identical copies are held back here too, or one of them could fill the shortlist.
_HELD_BACK = f"""
SELECT * EXCLUDE (worth), (
    ln(greatest(1 - margin, {_LEAST_WORTH}))
    + if(artist ISNULL, 0, row_number() OVER (PARTITION BY lower(artist) ORDER BY margin, hash(path)) - 1)
        * ln({_SAME_ARTIST})
    + if(vector_id ISNULL, 0, row_number() OVER (PARTITION BY vector_id ORDER BY margin, hash(path)) - 1)
        * ln({_LEAST_WORTH})
) AS worth FROM incoming
"""


def review(table_location: Location, destination: Location, *, count: int = 100) -> int:
    """Write up to `count` tracks, best first, with an empty `genre` to fill in and give to `correct`. Counts them."""
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"A review holds from 1 to {MAX_COUNT:,} tracks, not {count:,}.")
    table = TagTable.open(table_location)
    destination = rows_file(destination)
    _require_no_answers(table, destination)
    rows = _shortlist(table, size=count + int(np.clip(9 * count, 1000, 20_000)))
    points, is_music = _points(table, rows)
    rows, points = rows.filter(is_music), points[is_music]
    artists = [artist_key(name) for name in rows["artist"].to_pylist()]
    rows = rows.take(_choose(rows["margin"].to_numpy(), points, artists, count))
    for name in ("confidence", "margin"):
        rows = rows.set_column(rows.schema.get_field_index(name), name, [rows[name].to_numpy().round(3)])
    rows = rows.append_column("genre", pa.nulls(len(rows), pa.string()))
    return write_rows(destination, REVIEW_SCHEMA, [rows.append_column(REVIEW_MARK, pa.arange(1, len(rows) + 1))])


def _require_no_answers(table: TagTable, destination: str) -> None:
    """A schedule writes the review to one name, where an editor may be half way through the last."""
    if not locations.exists(destination):
        return
    try:
        rows = read_corrections(destination, extra=[REVIEW_MARK]).rows
    except MissingColumnError:
        return
    except InputError as error:
        raise InputError(f"{error} It may hold answers, so it was kept. Delete it, or choose another name.") from None
    filled = rows.filter(rows["label"].is_valid())
    if len(filled) and filled[REVIEW_MARK].null_count == len(filled):
        raise InputError(f"{destination} holds labels, and is not a review. Choose another name.")
    answered = filled["path"].drop_null()
    if waiting := sum(map(len, table.scan(["path"], pc.field("source") == "model", paths=answered))):
        raise InputError(
            f"{destination} holds genres for {waiting:,} tracks that are not corrected in the table. Give it to "
            "`sparkgenre correct` first, delete it, or choose another name."
        )


def _choose(margins: np.ndarray, points: np.ndarray, artists: list[str | None], count: int) -> np.ndarray:
    """Indices, taken greedily by doubt, less for each track already taken that sounds alike or shares the artist.

    `points` are unit rows whose dot product is similarity, or zeros for a track with no vector.
    """
    numbers = {artist: number for number, artist in enumerate(Counter(artists))}
    artist_numbers = np.array([numbers[artist] for artist in artists])
    worth = _worth(margins)
    nearest = np.zeros(len(margins), np.float32)
    chosen = np.empty(min(count, len(margins)), np.int64)
    for rank in range(len(chosen)):
        chosen[rank] = best = np.argmax(worth + np.log(np.maximum(1 - nearest**2, _LEAST_WORTH**2)))
        worth[best] = -np.inf
        nearest = np.maximum(nearest, points @ points[best])
        if artists[best] is not None:
            worth[artist_numbers == artist_numbers[best]] += np.log(_SAME_ARTIST)
    return chosen


def _shortlist(table: TagTable, size: int) -> pa.Table:
    """The `size` open tracks that are worth most before their sound is known. Holds little more than them at a time."""
    is_open = pc.field("status").isin(["ok", "partial"]) & (pc.field("source") == "model")
    columns = [*_COLUMNS, "top", "predicted_genres"]
    kept, least = _with_margins(schema_of(*columns).empty_table()), -np.inf
    with table_errors(table.location), closing(Scratch()) as db:

        def best(rows: pa.Table) -> pa.Table:
            query = f"FROM ({_HELD_BACK}) ORDER BY worth DESC, hash(path) LIMIT {size:d}"
            return db.transform(query, rows).cast(rows.schema)

        for rows in map(_with_margins, table.scan(columns, is_open)):
            kept = pa.concat_tables([kept, rows.filter(pc.field("worth") >= least)])
            if len(kept) >= 2 * size:
                kept = best(kept)
                least = kept["worth"][-1].as_py() - 1e-9  # SQL and NumPy may round a tie differently
        return best(kept)


def _with_margins(rows: pa.Table) -> pa.Table:
    """The runner-up is the best genre that a track was not given, so a parent that scores as high is no doubt."""
    top = rows["top"].combine_chunks()
    given = pc.list_value_length(rows["predicted_genres"]).fill_null(0).to_numpy()
    starts, ends = top.offsets.to_numpy()[:-1], top.offsets.to_numpy()[1:]
    runners_up = top.values.take(pa.array(starts + given, mask=starts + given >= ends))
    margins = rows["confidence"].to_numpy() - pc.struct_field(runners_up, "score").fill_null(0).to_numpy()
    rows = rows.select(_COLUMNS).append_column("runner_up", pc.struct_field(runners_up, "genre"))
    return rows.append_column("margin", [margins]).append_column("worth", [_worth(margins)])


def _worth(margins: np.ndarray) -> np.ndarray:
    """The logarithm of the model's doubt."""
    return np.log(np.maximum(1 - margins, _LEAST_WORTH))


def _points(table: TagTable, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Each row's point, and whether it is music. Only one embedder's vectors can be compared, so the commonest's."""
    embedders = Counter(rows.filter(rows["vector_id"].is_valid())["embedder_id"].to_pylist())
    sample = sample_points(table, embedders.most_common(1)[0][0], rows["path"]) if embedders else None
    is_music = np.ones(len(rows), bool)
    if sample is None:
        return np.zeros((len(rows), 0), np.float32), is_music
    places = pc.index_in(sample.rows["path"], rows["path"]).to_numpy()
    points = np.zeros((len(rows), sample.points.shape[1]), np.float32)
    points[places], is_music[places] = sample.points, sample.is_music
    return points, is_music
