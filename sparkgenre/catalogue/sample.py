"""A few thousand of a table's tracks as points that can be compared with each other."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.catalogue.projection import SAMPLE_TRACKS, Projection
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import VectorStore


class Sample(NamedTuple):
    rows: pa.Table  # path, genre and artist, sorted by path
    points: np.ndarray  # unit rows, whose dot product is similarity
    is_music: np.ndarray


def sample_points(table: TagTable, embedder_id: str, paths: pa.ChunkedArray) -> Sample | None:
    """Those of `paths` that have a stored vector of this embedder, or None if none has."""
    store = VectorStore(table.location, embedder_id)
    batches = list(store.batches(table, ("path", "genre", "artist"), paths=paths))
    if not batches:
        return None
    rows = pa.concat_tables(batch.rows for batch in batches)
    order = pc.sort_indices(rows["path"]).to_numpy()  # the store's own order changes with compaction
    rows, vectors = rows.take(order), np.vstack([batch.matrix for batch in batches])[order]
    contents = np.array([content for batch in batches for content in batch.contents])[order]
    step = -(-len(rows) // SAMPLE_TRACKS)
    projection = Projection.learn(vectors[::step], rows["genre"].to_pylist()[::step])
    return Sample(rows, projection.project(vectors), contents == "music")
