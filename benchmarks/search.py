"""Searching large tables: python -m benchmarks.search TABLE WORK [--tracks N]...

TABLE is a tag table of real music, such as `benchmarks.duplicates` leaves. Each made-up track has one of its vectors,
jittered by noise that varies as they do. One in a hundred is a copy of another, about as far from it as the hardest
trimmed songs. None has audio, so `duplicates` reports each candidate as unread. A million tracks take 4 GB in WORK.
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import faiss
import numpy as np
import psutil
import pyarrow.compute as pc

from sparkgenre.catalogue.duplicates import duplicates
from sparkgenre.catalogue.index import open_index
from sparkgenre.catalogue.neighbours import neighbours
from sparkgenre.catalogue.search import Cells, nearest
from sparkgenre.catalogue.similar import similar
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_parts import Heard
from sparkgenre.table.vector_store import VectorStore, embedders
from tests.tags import commit, tagged

T = TypeVar("T")
_BATCH = 8000
_COMMIT_ROWS = 100_000
_QUERIES = 200
_NOISE_TRACKS = 256  # noise is a random mix of this many real vectors
_JITTER, _COPY_JITTER = 0.7, 0.5


def path_of(number: int) -> str:
    return f"/music/artist {number // 100:05}/album {number // 10:06}/track {number:07}.mp3"


def real_tracks(location: str) -> tuple[np.ndarray, list[str]]:
    table = TagTable.open(location)
    batches = list(VectorStore(table.location, next(iter(embedders(table)))).batches(table, ["genre"]))
    vectors = np.vstack([batch.matrix for batch in batches]).astype(np.float32)
    return vectors - vectors.mean(axis=0), [genre for batch in batches for genre in batch.rows["genre"].to_pylist()]


def add_tracks(table: TagTable, real: np.ndarray, genres: list[str], numbers: range, embedder_id: str = "e1") -> None:
    """Tracks 1, 101, 201 and so on are copies of the track before."""
    random, store, rows = np.random.default_rng(numbers.start), VectorStore(table.location, embedder_id), []

    def jittered(vectors: np.ndarray, share: float) -> np.ndarray:
        mix = random.standard_normal((len(vectors), _NOISE_TRACKS), np.float32) * (share / _NOISE_TRACKS**0.5)
        return (1 - share**2) ** 0.5 * vectors + mix @ real[random.choice(len(real), _NOISE_TRACKS)]

    for start in range(0, len(numbers), _BATCH):
        batch = numbers[start : start + _BATCH]
        sources = random.integers(len(real), size=len(batch))
        vectors = jittered(real[sources], _JITTER)
        vectors[1::100] = jittered(vectors[::100], _COPY_JITTER)
        ids = store.write([Heard(vector) for vector in vectors.clip(-127, 127).astype(np.int8)])
        for number, source, vector_id in zip(batch, sources, ids, strict=True):
            names = {"artist": f"artist {number // 100}", "album": f"album {number // 10}"}
            rows.append(tagged(path_of(number), f"id-{number}", genre=genres[source], vector_id=vector_id, **names))
        if len(rows) >= _COMMIT_ROWS or batch.stop == numbers.stop:
            commit(table, *rows, embedder_id=embedder_id)
            rows = []


def cpu_seconds() -> float:
    """Of this process, the JVM and its workers."""
    return sum(sum(each.cpu_times()[:4]) for each in (psutil.Process(), *psutil.Process().children(recursive=True)))


def timed(name: str, function: Callable[[], T]) -> T:
    started, before = time.monotonic(), cpu_seconds()
    result = function()
    print(f"  {name}: {time.monotonic() - started:.1f} s, and {cpu_seconds() - before:.1f} s of CPU", flush=True)
    return result


def time_command(name: str, table: TagTable, track: str, repeats: int = 1) -> None:
    """The least time of `repeats`, with start-up."""

    def once() -> tuple[float, float]:
        started, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        line = [sys.executable, "-m", "sparkgenre", "similar", table.location, track, "--json"]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    seconds, cpu = min(once() for _ in range(repeats))
    print(f"  similar, {name}: {seconds:.2f} s, and {cpu:.2f} s of CPU", flush=True)


def exact_ten(table: TagTable, queries: list[str]) -> dict[str, set[str]]:
    """From the stored vectors, in single precision, comparing each query with every track."""
    store, projection = VectorStore(table.location, "e1"), open_index(table, "e1").projection
    paths, flat = [], faiss.IndexFlatIP(projection.matrix.shape[1])
    for batch in store.batches(table):
        flat.add(projection.project(batch.matrix))
        paths += batch.rows["path"].to_pylist()
    row_of = {path: row for row, path in enumerate(paths)}
    _, found = flat.search(flat.reconstruct_batch([row_of[query] for query in queries]), 11)
    return {query: {paths[row] for row in rows} - {query} for query, rows in zip(queries, found, strict=True)}


def in_cells(table: TagTable, queries: list[str]) -> list[dict]:
    index = open_index(table, "e1")
    paths = index.rows["path"].combine_chunks()
    rows = pc.index_in(queries, paths).to_numpy()
    found = nearest(Cells.build(index.blocks), index.points(rows), rows, top=10, copies=True)
    return [
        {"query": queries[at], "path": paths[row].as_py()} for at, row in zip(found.queries, found.rows, strict=True)
    ]


def recall(rows: list[dict], exact: dict[str, set[str]]) -> float:
    return sum(row["path"] in exact[row["query"]] for row in rows) / (10 * len(exact))


def measure(cluster: Cluster, real: np.ndarray, genres: list[str], work: Path, tracks: int) -> None:
    print(f"{tracks:,} tracks of {real.shape[1]:,} values")
    locations.remove(str(work / "table"))
    table = TagTable.open_or_create(work / "table")
    add_tracks(table, real, genres, range(tracks - 1000))
    time_command("first use", table, path_of(7))
    add_tracks(table, real, genres, range(tracks - 1000, tracks))
    time_command("after 1,000 tracks arrive", table, path_of(7))
    time_command("by path", table, path_of(7), repeats=3)
    time_command("by id", table, "id-7", repeats=3)
    queries = list(map(path_of, np.random.default_rng(0).choice(tracks, _QUERIES, replace=False).tolist()))
    exact = exact_ten(table, queries)
    print(f"  similar finds {recall(similar(table.location, queries, copies=True), exact):.1%} of the exact ten")

    spark, output = cluster.start(), work / "found.parquet"
    summary = timed("duplicates", lambda: duplicates(table.location, output, spark=spark))
    candidates = {path for paths in summary.unread.values() for path in paths}
    planted = np.mean([{path_of(number), path_of(number + 1)} <= candidates for number in range(0, tracks, 100)])
    print(f"  candidates: {len(candidates) / tracks:.1%} of all tracks, and {planted:.1%} of the copies", flush=True)
    print(f"  the search of similar --all finds {recall(in_cells(table, queries), exact):.1%} of the exact ten")
    timed("similar --all", lambda: neighbours(table.location, output, spark=spark))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--tracks", type=int, action="append", help="default: 100,000 and 1,000,000")
    options = parser.parse_args()
    real, genres = real_tracks(options.table)
    with Cluster() as cluster:
        cluster.map("start", abs, range(cluster.slots))
        for tracks in options.tracks or (100_000, 1_000_000):
            measure(cluster, real, genres, options.work, tracks)


if __name__ == "__main__":
    main()
