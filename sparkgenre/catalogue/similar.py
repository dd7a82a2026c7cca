"""The tracks of a tag table that sound most like a few given ones. Needs no Spark."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.audio.results import Outcome
from sparkgenre.catalogue.index import ADD_VECTORS, Index, open_index, require_embedders
from sparkgenre.catalogue.search import Scan, nearest
from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.files.spelling import Location
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import VectorStore

if TYPE_CHECKING:
    from sparkgenre.tagging.model import Model

MAX_TOP = 1000
_DESCRIPTION = ("path", "track_id", "genre", "artist")


class _Query(NamedTuple):
    given: str
    path: str
    embedder_id: str
    vector: np.ndarray | None = None  # of a file that was listened to


def similar(
    table: Location,
    tracks: Location | Sequence[Location],
    *,
    top: int = 10,
    model: "Model | Location | None" = None,
    copies: bool = False,
) -> list[dict[str, Any]]:
    """For each of `tracks` in turn, its `top` nearest: query, rank, similarity, path, track_id, genre and artist.

    A track is a path or an id in the table or, with `model`, any audio file. Missing tracks are left out, and so are
    copies of the query unless `copies`. Tracks that cannot be searched are counted in a logged warning.
    """
    check_top(top)
    opened = TagTable.open(table)
    given = [os.fspath(track) for track in ([tracks] if isinstance(tracks, str | os.PathLike) else tracks)]
    queries = _queries(opened, list(dict.fromkeys(given)), model)
    results: dict[str, list[dict[str, Any]]] = {query.given: [] for query in queries}
    for embedder_id in dict.fromkeys(query.embedder_id for query in queries):
        own, index = [query for query in queries if query.embedder_id == embedder_id], open_index(opened, embedder_id)
        if index.left_out:
            logging.getLogger("sparkgenre").warning(
                f"{index.left_out:,} tagged tracks were not searched, as they have no vectors of the embedder "
                f"{embedder_id}; with a model that has it, {ADD_VECTORS}."
            )
        found = nearest(Scan(index.blocks), *_points(opened, index, own), top=top, copies=copies)
        for number, rank, row, similarity in zip(*(column.tolist() for column in found), strict=True):
            place = {"query": own[number].given, "rank": rank, "similarity": round(similarity, 4)}
            results[own[number].given].append(place | {name: index.rows[name][row].as_py() for name in _DESCRIPTION})
    return [row for rows in results.values() for row in rows]


def check_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"The number of neighbours is from 1 to {MAX_TOP:,}, not {top}.")


def _queries(table: TagTable, given: list[str], model: "Model | Location | None") -> list[_Query]:
    rows, loaded, queries = _look_up(table, given), None if model is None else _fitting_model(table, model), []
    for text in given:
        row = rows.get(text)
        if row and row["vector_id"] and (loaded is None or row["embedder_id"] == loaded.embedder.id):
            queries.append(_Query(text, row["path"], row["embedder_id"]))
        elif loaded:
            path = row["path"] if row else locations.canonical(text)
            queries.append(_Query(text, path, loaded.embedder.id, _listen(loaded, path)))
        elif row is None:
            raise InputError(f"{text} is neither a path nor a track id in the table. For a new file, give --model.")
        else:
            require_embedders(table)
            cause = f"it is {row['status']}: {row['reason']}" if row["reason"] else f"{ADD_VECTORS}, or give --model"
            raise InputError(f"{text} is among the tracks that have no vectors; {cause}.")
    return queries


def _look_up(table: TagTable, given: list[str]) -> dict[str, dict[str, Any]]:
    """The row of each text that is a path or, failing that, an id."""
    columns = ["path", "track_id", "status", "reason", "embedder_id", "vector_id"]
    paths = {}
    for text in given:
        with suppress(InputError):  # an id may look like a web address
            paths[text] = locations.canonical(text)
    by_path = {row["path"]: row for part in table.scan(columns, paths=list(paths.values())) for row in part.to_pylist()}
    rows = {text: by_path[path] for text, path in paths.items() if path in by_path}
    if ids := [text for text in given if text not in rows and text.isprintable()]:
        parts = table.scan(columns, pc.field("track_id").isin(ids))
        rows |= {row["track_id"]: row for part in parts for row in part.to_pylist()}
    return rows


def _fitting_model(table: TagTable, model: "Model | Location") -> "Model":
    from sparkgenre.tagging.model import Model  # slow to import, and needed only for new files

    loaded, counts = model if isinstance(model, Model) else Model.load(model), require_embedders(table)
    if loaded.embedder.id not in counts:
        raise InputError(
            f"The model's embedder is {loaded.embedder.id}, and the table's vectors are of {', '.join(counts)}. "
            "Give the model that tagged the table, or one trained with that as --base."
        )
    return loaded


def _listen(model: "Model", path: str) -> np.ndarray:
    from sparkgenre.files.read_ahead import open_each

    for file in open_each([path]):
        result = file if isinstance(file, Outcome) else model.listen(file)
    if isinstance(result, Outcome) or result.vector is None:
        failure = result if isinstance(result, Outcome) else result.prediction
        raise InputError(f"{path} has no vector in the table, and is {failure.status}: {failure.reason}.")
    return result.vector


def _points(table: TagTable, index: Index, queries: list[_Query]) -> tuple[np.ndarray, np.ndarray]:
    """Each query's point, and its row in the index or -1."""
    paths = index.rows["path"]
    rows = pc.indices_nonzero(pc.is_in(paths, pa.array([query.path for query in queries], paths.type))).to_pylist()
    row_of, points = {paths[row].as_py(): row for row in rows}, []
    for query in queries:
        if query.path in row_of:
            points.append(index.points(np.array([row_of[query.path]])))
        else:
            points.append(
                index.projection.project(_stored(table, query) if query.vector is None else query.vector[None])
            )
    return np.concatenate(points), np.array([row_of.get(query.path, -1) for query in queries])


def _stored(table: TagTable, query: _Query) -> np.ndarray:
    """The vector of a track that the index leaves out, as it does a missing one."""
    for batch in VectorStore(table.location, query.embedder_id).batches(table, paths=[query.path]):
        if len(batch.matrix):
            return batch.matrix
    raise InputError(f"The vector of {query.given} is among those that are lost; {ADD_VECTORS} again.")
