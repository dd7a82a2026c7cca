"""Tagging on executors: decode, embed and classify in one pass, store the vectors, and hand back a chunk at a time."""

import heapq
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from sparkgenre.audio.results import Outcome
from sparkgenre.execution.cluster import Cluster
from sparkgenre.execution.driver_stage import DriverStage
from sparkgenre.files.read_ahead import open_each
from sparkgenre.files.tracks import TrackFile
from sparkgenre.table.schema import RESULT_SCHEMA
from sparkgenre.table.vector_parts import Heard
from sparkgenre.table.vector_store import VectorStore
from sparkgenre.tagging.model import Model, Prediction

if TYPE_CHECKING:
    from sparkgenre.execution.stage import Stage

TAGGED_SCHEMA = pa.schema([*RESULT_SCHEMA, ("delivered", pa.bool_()), ("absent", pa.bool_())])
_BYTES_PER_TASK = 128 << 20
_BYTES_PER_FILE = 256 << 10  # what merely opening a file costs, in bytes of audio
_BYTES_PER_SECOND = 32 << 10  # of typical audio

Result = TypeVar("Result")
Track = dict[str, Any]  # a row of the plan's WORK_SCHEMA


class Tagged(NamedTuple):
    results: pa.Table  # TAGGED_SCHEMA
    unstored: list[Heard]  # vectors that the executor had no way to store


def tag_chunks(
    cluster: Cluster, model: Model, store: VectorStore, chunks: Iterable[pa.Table], *, tracks: int, timeline: bool
) -> Generator[pa.Table, None, None]:
    """Each chunk's results, once its vectors are stored. Executors work on the next chunk while the caller commits."""
    # Where only spots are heard, a long file costs no more than a short one.
    most_bytes = None if timeline else int(model.recipe.listen_seconds * _BYTES_PER_SECOND) or None
    with cluster.shared(model) as shared, cluster.stage("tag", tracks) as stage:

        def task(listed: list[Track]) -> Tagged:
            return tag_tracks(shared.value, store, listed, timeline=timeline)

        def start(chunk: pa.Table) -> Future[list[Tagged]]:
            tasks = balanced_tasks(chunk["size"].fill_null(0).to_numpy().clip(0, most_bytes), slots=cluster.slots)
            return stage.submit(task, [chunk.take(rows).to_pylist() for rows in tasks], tracks=len, tasks=len(tasks))

        for done in one_ahead(stage, map(start, chunks)):
            store.write([heard for tagged in done for heard in tagged.unstored])
            yield pa.concat_tables(tagged.results for tagged in done)


def one_ahead(stage: "Stage | DriverStage", jobs: Iterator[Future[list[Result]]]) -> Iterator[list[Result]]:
    """The results of `jobs`, which start as they are taken. Two are kept running while the caller uses a result.

    The first runs alone: jobs that start together reach Spark in either order, and a trial must not wait for a chunk.
    """
    running = deque(islice(jobs, 1))
    while running:
        result = stage.result(running.popleft())
        running.extend(islice(jobs, 2 - len(running)))
        yield result


def tag_tracks(model: Model, store: VectorStore, tracks: list[Track], *, timeline: bool) -> Tagged:
    results, heard = [], []
    for track, file in zip(tracks, open_each(track["path"] for track in tracks), strict=True):
        if isinstance(file, Outcome):
            results.append({**track, **_columns(Prediction.untagged(file)), "absent": file.absent})
            continue
        prediction, vector, hearing = model.listen(file, timeline)
        result = {**track, **_columns(prediction), **_version_read(track, file, prediction), "absent": False}
        if not result["crashed"]:
            result |= {name: track[name] or getattr(hearing.tags, name) for name in ("artist", "album")}
        if vector is not None:
            heard.append(Heard(vector, hearing.content, hearing.outcome.status, hearing.outcome.reason))
            result["vector_id"] = heard[-1].id
        results.append(result)
    with suppress(OSError):  # the driver then stores them: it may be alone in having the right to write there
        if store.is_visible():
            store.write(heard)
            heard = []
    return Tagged(pa.Table.from_pylist(results, TAGGED_SCHEMA), heard)


def balanced_tasks(sizes: np.ndarray, *, slots: int) -> list[list[int]]:
    """Row numbers for tasks of about equal bytes, the heaviest first, so that long files leave no tail."""
    costs = sizes + _BYTES_PER_FILE
    waves = -(-int(costs.sum()) // (_BYTES_PER_TASK * slots))
    tasks: list[tuple[int, list[int]]] = [(0, []) for _ in range(min(len(costs), max(waves, 2) * slots))]
    for row in np.argsort(-costs, kind="stable").tolist():
        load, rows = tasks[0]
        rows.append(row)
        heapq.heapreplace(tasks, (load + int(costs[row]), rows))
    return [rows for _, rows in sorted(tasks, reverse=True)]


def _columns(prediction: Prediction) -> dict[str, Any]:
    return {**vars(prediction), "crashed": prediction.decoder_died or prediction.analysis_failed}


def _version_read(track: Track, file: TrackFile, prediction: Prediction) -> dict[str, Any]:
    """The size and time to record, if not those listed.

    A manifest can describe a file that is still being uploaded. Recording what was read makes the next run look again.
    A whole track of the listed size keeps the listed time, which may be a database's and not the file's.
    """
    is_whole = prediction.status in ("ok", "not_music")
    if file.modified_at is None or (is_whole and file.size == track["size"] and track["modified_at"]):
        return {"size": file.size}
    return {"size": file.size, "modified_at": datetime.fromtimestamp(file.modified_at, UTC)}
