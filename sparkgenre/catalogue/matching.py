"""Whether pairs of tracks are one recording, decided from their audio on executors."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from sparkgenre.audio import isolation
from sparkgenre.audio.results import SAMPLE_RATE, Outcome
from sparkgenre.execution.cluster import Cluster
from sparkgenre.features.fingerprints import align, fingerprint
from sparkgenre.files import locations
from sparkgenre.files.read_ahead import open_each
from sparkgenre.files.tracks import file_digest

_MIN_SIMILARITY = 0.6
_COMPARED_S = 600  # of a longer track, only the start is decoded
_BRIEF_TRACKS = 20
_TRACKS_PER_BATCH = 16
_MAX_TRACKS_PER_BATCH = 200


class Match(NamedTuple):
    """Two tracks, by row. What `first` plays at a time, `second` plays `offset_s` later."""

    first: int
    second: int
    similarity: float
    offset_s: float
    identical: bool  # byte for byte

    def reversed(self) -> "Match":
        return self._replace(first=self.second, second=self.first, offset_s=-self.offset_s)

    def columns(self) -> dict[str, str | float]:
        """As the files that list copies give it. Adding zero turns minus zero into zero."""
        kind = "bytes" if self.identical else "audio"
        return {"match": kind, "similarity": round(self.similarity, 2), "offset_s": round(self.offset_s, 1) + 0.0}


class _Batch(NamedTuple):
    pairs: list[list[int]]
    paths: dict[int, str]


class _Audio(NamedTuple):
    digest: str
    start_s: float
    fingerprint: np.ndarray


def confirm(cluster: Cluster, paths: pa.ChunkedArray, pairs: np.ndarray) -> tuple[list[Match], dict[int, str]]:
    """Enough matches among `pairs` of rows to join all that are copies, and why any track could not be read.

    Pairs are tried in the order given, so put the likeliest first.
    """
    rows = np.unique(pairs)
    path_of = dict(zip(rows.tolist(), paths.take(rows).to_pylist(), strict=True))
    batches = [_Batch(some, {row: path_of[row] for pair in some for row in pair}) for some in _batched(pairs)]
    cluster = cluster.for_work(is_brief=len(rows) <= _BRIEF_TRACKS)
    results = cluster.map("confirm", _confirm_batch, batches, tracks=lambda batch: len(batch.paths))
    unread = {row: reason for _, reasons in results for row, reason in reasons.items()}
    return [match for matches, _ in results for match in matches], unread


def _batched(pairs: np.ndarray) -> Iterator[list[list[int]]]:
    """Pairs that share tracks go together, so that few tracks are decoded twice."""
    if not len(pairs):
        return
    rows, ends = np.unique(pairs, return_inverse=True)
    graph = coo_array((np.ones(len(pairs)), tuple(ends.T)), shape=(len(rows), len(rows))).tocsr()
    places = np.argsort(reverse_cuthill_mckee(graph))[ends]
    batch: list[int] = []
    tracks: set[int] = set()
    reach = -1
    for index in np.argsort(places.min(axis=1), kind="stable").tolist():
        first, last = sorted(places[index].tolist())
        if len(tracks) >= (_TRACKS_PER_BATCH if first > reach else _MAX_TRACKS_PER_BATCH):
            yield pairs[sorted(batch)].tolist()
            batch, tracks = [], set()
        batch.append(index)
        tracks |= {first, last}
        reach = max(reach, last)
    yield pairs[sorted(batch)].tolist()


def _confirm_batch(batch: _Batch) -> tuple[list[Match], dict[int, str]]:
    heard: dict[int, _Audio] = {}
    unread = {}
    for row, file in zip(batch.paths, open_each(batch.paths.values()), strict=True):
        audio = file if isinstance(file, Outcome) else _listen(file)
        if isinstance(audio, Outcome):
            unread[row] = f"{audio.status}: {audio.reason}"
        else:
            heard[row] = audio
    joined, matches = DisjointSet(heard), []
    for first, second in batch.pairs:
        if first in heard and second in heard and not joined.connected(first, second):
            match = Match(first, second, *_compare(heard[first], heard[second]))
            if match.similarity >= _MIN_SIMILARITY:
                joined.merge(first, second)
                matches.append(match)
    return matches, unread


def _compare(one: _Audio, other: _Audio) -> tuple[float, float, bool]:
    if one.digest == other.digest:
        return 1.0, 0.0, True
    similarity, offset_s = align(one.fingerprint, other.fingerprint)
    return similarity, other.start_s - one.start_s + offset_s, False


def _listen(file: BinaryIO) -> _Audio | Outcome:
    try:
        digest = file_digest(file)
    except OSError as error:
        return Outcome("unavailable", locations.describe(error))
    decoding, blocks = isolation.decode(file), []
    for block in decoding:
        blocks.append(block)
        if block.start_s - blocks[0].start_s >= _COMPARED_S:
            decoding.close()
            break
    else:
        if decoding.outcome.status not in ("ok", "partial"):
            return decoding.outcome
    # The decoder leaves out silent blocks, and the others must keep their places in time.
    samples = np.zeros(_COMPARED_S * SAMPLE_RATE, np.float32)
    for block in blocks:
        start = round((block.start_s - blocks[0].start_s) * SAMPLE_RATE)
        room = samples[start : start + len(block.samples)]
        room[:] = block.samples[: len(room)]
    return _Audio(digest, blocks[0].start_s, fingerprint(samples[: start + len(room)]))
