"""The projected vector of every track of a tag table, kept so that a search need not read the store.

The table's data files never change, so a part of the index that is named after one cannot go stale. A new data file
takes its points from the parts that it replaced, and from the store only if they are new.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.catalogue.index_files import FOLDER, IndexFiles, Space
from sparkgenre.catalogue.projection import DIMENSIONS, SAMPLE_TRACKS, Projection
from sparkgenre.compute.threads import in_threads
from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.table import data_files
from sparkgenre.table.data_files import DataFile
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import Piece, VectorStore, embedders

ADD_VECTORS = "`tag --add-vectors` makes them"
PRESENT = pc.field("status") != "missing"

_FORMAT = 1
_LOG = logging.getLogger("sparkgenre")
_ROW_SCHEMA = pa.schema(dict.fromkeys(("path", "track_id", "genre", "artist", "vector_id"), pa.large_string()))
_POINT = pa.binary(2 * DIMENSIONS)  # half floats
_PART_SCHEMA = _ROW_SCHEMA.append(pa.field("point", _POINT))
_HEARD = pc.field("status").isin(["ok", "partial", "not_music"]) | pc.field("vector_id").is_valid()
_FILES_AT_ONCE = 100
_THREADS = 4


class LostVectorsError(InputError):
    """Rows name vectors, and the store has none of them."""


class Index(NamedTuple):
    """The tracks that are not missing and have a vector of one embedder. `blocks` hold their points, in order."""

    projection: Projection
    rows: pa.Table  # path, track_id, genre, artist and vector_id
    blocks: list[np.ndarray]
    left_out: int  # tagged tracks with no such vector

    def points(self, rows: np.ndarray) -> np.ndarray:
        starts = np.cumsum([0, *map(len, self.blocks)])
        blocks = np.searchsorted(starts, rows, side="right") - 1
        return np.array([self.blocks[at][row - starts[at]] for at, row in zip(blocks, rows, strict=True)], np.float32)


def open_index(table: TagTable, embedder_id: str) -> Index:
    """The index as of the table's version. It is brought up to date, and saved if the table can be written."""
    with table_errors(table.location):
        cache, files = IndexFiles(table.location, embedder_id), table.log.files()
        space = cache.read_space()
        names = _part_names(space, files) if space else {}
        saved = zip(names, in_threads(cache.read_part, names.values(), threads=_THREADS), strict=True)
        parts = {file: part for file, part in saved if part is not None and not part["point"].null_count}
        if space is None or len(parts) < len(files) or cache.part_names() != set(names.values()):
            space, parts = _catch_up(table, embedder_id, cache, space, parts)
    ordered = [parts[file] for file in files]
    left_out = sum(int(part.schema.metadata[b"left_out"]) + part["point"].null_count for part in ordered)
    whole = [part.filter(part["point"].is_valid()) if part["point"].null_count else part for part in ordered]
    joined = pa.concat_tables(whole)
    return Index(space.projection, joined.drop_columns("point"), list(map(_matrix, joined["point"].chunks)), left_out)


def open_indexes(table: TagTable) -> list[Index]:
    """One for each embedder, the largest first. What keeps tracks from being compared is logged as a warning."""
    counts = require_embedders(table)
    indexes, lost = [], []
    for embedder_id in counts:
        try:
            indexes.append(open_index(table, embedder_id))
        except LostVectorsError as error:  # its tracks are counted below
            lost.append(error)
    if not indexes:
        raise lost[0]
    if len(counts) > 1:
        shares = ", ".join(f"{tracks:,} of {embedder_id}" for embedder_id, tracks in counts.items())
        _LOG.warning(
            f"The table has vectors of several embedders ({shares}), and tracks are compared only within each. "
            "`tag --retag` gives them all one."
        )
    if without := indexes[0].left_out - sum(len(index.rows) for index in indexes[1:]):
        _LOG.warning(f"{without:,} tagged tracks were not searched, as they have no vectors; {ADD_VECTORS}.")
    return indexes


def require_embedders(table: TagTable) -> dict[str, int]:
    """The number of tracks by the id of their vector's embedder, the commonest first."""
    if not (counts := embedders(table)):
        raise InputError(f"The tag table {table.location} has no vectors; {ADD_VECTORS}.")
    return counts


def refresh_indexes(location: str) -> None:
    """Bring each embedder's index up to date, and delete those of embedders that the table no longer has."""
    table = TagTable.open(location)
    folder, current = locations.join(table.location, FOLDER), embedders(table)
    for embedder_id in current:
        with suppress(LostVectorsError):
            open_index(table, embedder_id)
    with table_errors(table.location):
        for name in set(locations.names(folder)) - set(current):
            locations.remove(locations.join(folder, name))


def _part_names(space: Space, files: list[DataFile]) -> dict[DataFile, str]:
    prefix = _prefix(space)
    return {file: f"{prefix}{file.name.replace('/', '-')}.arrow" for file in files}


def _prefix(space: Space) -> str:
    return f"{_FORMAT}-{space.id}-"


def _catch_up(
    table: TagTable, embedder_id: str, cache: IndexFiles, space: Space | None, parts: Mapping[DataFile, pa.Table]
) -> tuple[Space, dict[DataFile, pa.Table]]:
    store, files, saved = VectorStore(table.location, embedder_id), table.log.files(), cache.part_names()
    tracks = embedders(table).get(embedder_id, 0)
    # A small table is its own sample, so any change counts. A large one keeps its projection until it has doubled.
    if space is None or min(tracks, space.tracks) < SAMPLE_TRACKS or tracks >= 2 * space.tracks:
        space, parts = _learn(table, store, embedder_id, tracks), {}
        cache.write_space(space)
    names, parts, prefix = _part_names(space, files), dict(parts), _prefix(space)
    replaced = [name for name in saved - {names[file] for file in parts} if name.startswith(prefix)]
    earlier = [part for part in in_threads(cache.read_part, replaced, threads=_THREADS) if part is not None]
    known = pa.concat_tables([_PART_SCHEMA.empty_table(), *earlier])
    wanted = [file for file in files if file not in parts]
    for start in range(0, len(wanted), _FILES_AT_ONCE):
        some = wanted[start : start + _FILES_AT_ONCE]
        rows = list(in_threads(lambda file: _rows(table.location, file, embedder_id), some, threads=_THREADS))
        points = _points(table, store, space.projection, pa.concat_tables(rows), known)
        for file, own in zip(some, rows, strict=True):
            parts[file], points = own.append_column("point", points[: len(own)]), points[len(own) :]
            cache.write_part(names[file], parts[file])
    cache.remove(saved - set(names.values()))
    return space, parts


def _learn(table: TagTable, store: VectorStore, embedder_id: str, tracks: int) -> Space:
    """Ids are hashes, so the lowest make a fair sample, whatever the order of the rows."""
    sample = pa.table({"vector_id": pa.array([], pa.string())})
    for rows in table.scan(["vector_id"], PRESENT & (pc.field("embedder_id") == embedder_id)):
        ids = pa.concat_tables([sample, rows]).drop_null()["vector_id"].unique()
        sample = pa.table({"vector_id": ids.take(pc.bottom_k_unstable(ids, SAMPLE_TRACKS))})
    chosen, found = PRESENT & pc.field("vector_id").isin(sample["vector_id"]), {}
    for rows, matrix, _ in store.batches(table, ("vector_id", "genre"), where=chosen):
        for row, vector in zip(rows.to_pylist(), matrix, strict=True):
            found[row["vector_id"]] = (vector, row["genre"])
    if not found:
        raise LostVectorsError(f"The vectors of the tag table {table.location} are lost; {ADD_VECTORS} again.")
    vectors, genres = zip(*(found[name] for name in sorted(found)), strict=True)
    return Space(Projection.learn(np.array(vectors), genres), tracks * len(found) // len(sample))


def _rows(location: str, file: DataFile, embedder_id: str) -> pa.Table:
    rows = data_files.read(location, file, [*_ROW_SCHEMA.names, "embedder_id", "status"], PRESENT)
    own = rows.filter((pc.field("embedder_id") == embedder_id) & pc.field("vector_id").is_valid())
    left_out = len(rows.filter(_HEARD)) - len(own)
    return own.select(_ROW_SCHEMA.names).cast(_ROW_SCHEMA.with_metadata({"left_out": str(left_out)}))


def _points(table: TagTable, store: VectorStore, projection: Projection, rows: pa.Table, known: pa.Table) -> pa.Array:
    """The point of each of `rows`: from `known` parts, else from the store, and null if its vector is lost."""

    def project(piece: Piece) -> pa.Table:
        ids, matrix, _ = piece.read()
        halves = pa.py_buffer(projection.project(matrix).astype(np.float16))
        points = pa.Array.from_buffers(_POINT, len(ids), [None, halves])
        return pa.table({"vector_id": ids["vector_id"].cast(pa.large_string()), "point": points})

    known = known.select(["vector_id", "point"])
    known = known.filter(pc.and_(pc.is_in(known["vector_id"], rows["vector_id"]), known["point"].is_valid()))
    new = rows["path"].filter(pc.invert(pc.is_in(rows["vector_id"], known["vector_id"])))
    if len(new):
        pieces = store.pieces(table, ("vector_id",), paths=new.cast(pa.string()).combine_chunks())
        known = pa.concat_tables([known, *in_threads(project, pieces, threads=_THREADS)])
    return known["point"].take(pc.index_in(rows["vector_id"], known["vector_id"]))


def _matrix(points: pa.Array) -> np.ndarray:
    halves = np.frombuffer(points.buffers()[1] or b"", np.float16, count=(points.offset + len(points)) * DIMENSIONS)
    return halves.reshape(-1, DIMENSIONS)[points.offset :]
