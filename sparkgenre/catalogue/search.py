"""Nearest neighbours among projected points, by Faiss. Points are kept as half floats and known by their row."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import faiss
import numpy as np

from sparkgenre.catalogue.projection import DIMENSIONS

BRIEF_QUERIES = 20_000  # answered in a few seconds, however many points there are
_POINTS_PER_CELL = 500
_CELLS_PROBED = 32
_TRAINING_POINTS_PER_CELL = 40
_RESULTS_AT_ONCE = 1 << 22
_ROWS_AT_ONCE = 1 << 16


class Searcher(Protocol):
    def search(self, points: np.ndarray, count: int, /) -> tuple[np.ndarray, np.ndarray]:
        """(points, count) similarities and rows, the nearest first. The row is -1 where there are no more."""


class Scan(NamedTuple):
    """An exact search that needs no preparation, for a few queries. `blocks` are the points, in order."""

    blocks: Sequence[np.ndarray]

    def search(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        best, first_row = faiss.ResultHeap(len(points), count, keep_max=True), 0
        index = faiss.IndexScalarQuantizer(DIMENSIONS, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        for block in filter(len, self.blocks):
            index.reset()
            index.add_sa_codes(block.view(np.uint8))
            similarities, rows = index.search(points, min(count, len(block)))
            best.add_result(similarities, rows + first_row)
            first_row += len(block)
        best.finalize()
        return best.D, best.I


class Cells(NamedTuple):
    """An inverted file, for many queries: each looks in its nearest cells alone. Exact up to about 16,000 points."""

    inverted: faiss.IndexIVF

    @classmethod
    def build(cls, blocks: Sequence[np.ndarray]) -> Self:
        total = sum(map(len, blocks))
        cells = min(total // _POINTS_PER_CELL, 4 * math.isqrt(total))
        cells = cells if cells > _CELLS_PROBED else 1
        centres = faiss.IndexFlatIP(DIMENSIONS)
        centres.add(_centres(blocks, cells))
        kind, metric = faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        inverted = faiss.IndexIVFScalarQuantizer(centres, DIMENSIONS, cells, kind, metric, False)
        inverted.is_trained, inverted.nprobe = True, _CELLS_PROBED
        for block in blocks:
            for start in range(0, len(block), _ROWS_AT_ONCE):
                inverted.add(block[start : start + _ROWS_AT_ONCE].astype(np.float32))
        inverted.make_direct_map()
        return cls(inverted)

    def search(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.inverted.search(points, count)

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.inverted.reconstruct_batch(rows)

    def batches(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """`rows` cell by cell, so that one query after another finds its cells in the processor's cache."""
        places = faiss.vector_to_array(self.inverted.direct_map.array)  # the cell is in the upper bits
        ordered = rows[np.argsort(places[rows])]
        return [ordered[start : start + size] for start in range(0, len(rows), size)]


class Found(NamedTuple):
    """One entry for each neighbour of each query, by query and then by rank, which starts at 1."""

    queries: np.ndarray
    ranks: np.ndarray
    rows: np.ndarray
    similarities: np.ndarray


class CopyBar(NamedTuple):
    """A neighbour passes for a copy if its distance is at most `ratio` of that of the neighbour at `rank`.

    That one shows how alike different recordings are around the track. So the bar rises as a catalogue gets denser,
    where a fixed one would let ever more tracks through.
    """

    rank: int
    ratio: float
    lowest: float
    highest: float

    def similarity(self, background: np.ndarray) -> np.ndarray:
        return np.clip(1 - self.ratio * (1 - np.maximum(background, 0)), self.lowest, self.highest)


_COPY = CopyBar(rank=3, ratio=0.45, lowest=0.6, highest=0.95)


def nearest(searcher: Searcher, points: np.ndarray, own_rows: np.ndarray, *, top: int, copies: bool) -> Found:
    """The `top` nearest to each point, other than its own row and, unless `copies`, those as alike as a copy."""
    searches, parts = [(np.arange(len(points)), top + 16)], []
    while searches:
        pending, count = searches.pop()
        similarities, rows = searcher.search(points[pending], count)
        distinct = (similarities < _COPY.highest).cumsum(axis=1)
        background = np.where(distinct >= _COPY.rank, similarities, 0).max(axis=1, keepdims=True)
        is_copy = similarities >= _COPY.similarity(background)
        wanted = (rows >= 0) & (rows != own_rows[pending, None]) & (copies | ~is_copy)
        ranks = wanted.cumsum(axis=1)
        done = (ranks[:, -1] >= top) & (copies | (distinct[:, -1] >= _COPY.rank)) | (rows[:, -1] < 0)
        kept = wanted & (ranks <= top) & done[:, None]
        parts.append((pending[kept.nonzero()[0]], ranks[kept], rows[kept], similarities[kept].clip(-1, 1)))
        pending, count = pending[~done], 8 * count  # these have so many copies that they must look further
        size = max(1, _RESULTS_AT_ONCE // count)
        searches += [(pending[start : start + size], count) for start in range(0, len(pending), size)]
    found = Found(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(found.queries, kind="stable")
    return Found(*(column[order] for column in found))


def _centres(blocks: Sequence[np.ndarray], cells: int) -> np.ndarray:
    if cells == 1:
        return np.zeros((1, DIMENSIONS), np.float32)
    step = sum(map(len, blocks)) // (cells * _TRAINING_POINTS_PER_CELL)
    clustering = faiss.Kmeans(DIMENSIONS, cells, niter=8, spherical=True, min_points_per_centroid=1)
    clustering.train(np.concatenate([block[::step] for block in blocks], dtype=np.float32))
    return np.asarray(clustering.centroids)
