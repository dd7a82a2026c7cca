"""The vectors of labelled tracks: from a tag table's store where it has them, and otherwise from the audio."""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.audio.results import Outcome
from sparkgenre.compute.threads import in_threads
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.files.disk_matrix import DiskMatrix
from sparkgenre.files.outputs import open_parquet, write_parquet
from sparkgenre.files.read_ahead import open_each
from sparkgenre.library.labels import NO_FILE
from sparkgenre.model.analysis import AnalysisError, analysing
from sparkgenre.model.embedder import Embedder
from sparkgenre.tagging.listening import Hearing
from sparkgenre.training.extract import leave_out_failures
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.work import Work, key

_TRACKS_PER_SHARD = (16, 256)  # the fewest and the most
_SHARDS_PER_JOB = 400
_READ_THREADS = 4
_VERSION = ("size", "modified_at")
_SCHEMA = pa.schema(
    {"vector": pa.binary(), "content": pa.string(), "status": pa.string(), "reason": pa.string(), "absent": pa.bool_()}
)


class Embedded(NamedTuple):
    """Tracks in `ROW_SCHEMA`, each with its `content`, and their vectors row for row."""

    rows: pa.Table
    vectors: DiskMatrix


class Gathering:
    """Collects the vectors of `rows`, from any sources, in the order of their paths."""

    def __init__(self, embedder: Embedder, rows: pa.Table) -> None:
        self._embedder, self._rows = embedder, rows.sort_by("path").combine_chunks()
        self._vectors = DiskMatrix(len(rows), embedder.width)
        self._contents = np.full(len(rows), None, object)

    def add(self, places: np.ndarray, vectors: np.ndarray, contents: Any) -> None:
        self._vectors[places], self._contents[places] = vectors, contents

    def places(self, paths: pa.ChunkedArray) -> np.ndarray:
        """By binary search, as `pc.index_in` would hash every row again for each of a store's many batches."""
        places, count = np.zeros(len(paths), np.int64), len(self._rows)
        for bit in reversed(range(count.bit_length())):
            further = np.minimum(places + 2**bit, count - 1)
            places = np.where(pc.less_equal(self._rows["path"].take(further), paths), further, places)
        return places

    def add_stored(self, table: str) -> None:
        """A vector serves unless its file has changed since. It does serve if the file is gone or out of reach."""
        from sparkgenre.table.tag_table import TagTable
        from sparkgenre.table.vector_store import VectorStore

        store, paths = VectorStore(table, self._embedder.id), self._rows["path"].combine_chunks()
        for rows, vectors, contents in store.batches(TagTable.open(table), ("path", *_VERSION), paths=paths):
            found = self.places(rows["path"])
            same = [pc.equal(self._rows[name].take(found), rows[name]).fill_null(True).to_numpy() for name in _VERSION]
            current = np.logical_and(*same)
            self.add(found[current], vectors[current], np.array(contents, object)[current])

    def add_decoded(self, cluster: Cluster, work: Work, summary: LabelSummary) -> None:
        """Listen to every track that has no vector yet. What a run has heard stays in the work folder."""
        wanted = np.flatnonzero(~self._contents.astype(bool))
        if not len(wanted):
            return
        work.require_shared(cluster)
        summary.decoded += len(wanted)
        step = int(np.clip(len(wanted) // 64, *_TRACKS_PER_SHARD))
        shards = np.split(wanted, range(step, len(wanted), step))
        files, unheard = self._rows.select(["path", *_VERSION]), len(wanted)
        with cluster.shared(self._embedder) as shared:
            for first in range(0, len(shards), _SHARDS_PER_JOB):
                wave = shards[first : first + _SHARDS_PER_JOB]
                items = [self._shard(work, files.take(places)) for places in wave]
                written = cluster.map("listen", lambda s: _write(shared.value, *s), items, tracks=lambda s: len(s[1]))
                failures: list[tuple[str, str, str]] = []
                for places, heard in zip(wave, in_threads(_read, written, threads=_READ_THREADS), strict=True):
                    failures += self._add_shard(places, heard, summary)
                    unheard -= len(places)
                # Tracks that already had a vector count too, or one bad file among a few new ones would be an outage.
                leave_out_failures(failures, len(self._rows) - unheard, summary)

    def result(self) -> Embedded:
        contents = pa.array(self._contents, pa.string())
        rows = self._rows.set_column(self._rows.schema.get_field_index("content"), "content", contents)
        heard = np.flatnonzero(contents.is_valid())
        return Embedded(rows.take(heard), self._vectors.subset(heard))

    def _shard(self, work: Work, files: pa.Table) -> tuple[str, list[str]]:
        paths = files["path"].to_pylist()
        versions = [files[name].cast(pa.int64()).to_pylist() for name in _VERSION]
        return work.file("vectors", key(self._embedder.id, paths, versions)), paths

    def _add_shard(self, places: np.ndarray, heard: pa.Table, summary: LabelSummary) -> Iterator[tuple[str, str, str]]:
        """Gives the path, status and reason of each file that is there and gave no vector."""
        good = heard["vector"].is_valid().to_numpy()
        vectors = np.frombuffer(b"".join(heard["vector"].drop_null().to_pylist()), np.int8)
        self.add(places[good], vectors.reshape(-1, self._embedder.width), heard["content"].filter(good).to_pylist())
        for place, row in zip(places[~good], heard.filter(~good).to_pylist(), strict=True):
            path = self._rows["path"][place].as_py()
            if row.get("absent") and not self._rows["size"][place].is_valid:  # kept only in case it had a vector
                summary.leave_out(NO_FILE, [path])
            else:
                yield path, row["status"], row["reason"]


def _read(location: str) -> pa.Table:
    with open_parquet(location) as file:
        return file.read(use_threads=False)


def _write(embedder: Embedder, stem: str, paths: list[str]) -> str:
    if locations.exists(location := f"{stem}.parquet"):
        return location
    rows = [file._asdict() if isinstance(file, Outcome) else _listen(embedder, file) for file in open_each(paths)]
    if any(row.get("status") == "unavailable" for row in rows):
        location = f"{stem}-incomplete.parquet"  # so that the next run tries again
    write_parquet(location, pa.Table.from_pylist(rows, _SCHEMA))
    return location


def _listen(embedder: Embedder, file: BinaryIO) -> dict[str, Any]:
    hearing = Hearing(file, embedder.framer, embedder.recipe)
    try:
        with analysing():
            mean = embedder.mean(hearing)
    except AnalysisError as error:
        return {"status": "unreadable", "reason": str(error)}
    if mean is None or hearing.outcome.status not in ("ok", "partial"):
        return hearing.outcome._asdict()
    return {"vector": embedder.vector(mean).tobytes(), "content": hearing.content}
