"""Copies of a recording among many tracks: near vectors propose pairs, and fingerprints confirm them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.cluster.hierarchy import DisjointSet

from sparkgenre.catalogue.matching import Match, confirm
from sparkgenre.catalogue.search import BRIEF_QUERIES, Cells, CopyBar
from sparkgenre.catalogue.shared_cells import shared_cells
from sparkgenre.execution.cluster import Cluster

_PROPOSALS = 3  # for each track, so that the work stays linear however many copies a recording has
_QUERIES_PER_BATCH = 4096
_CANDIDATE = CopyBar(rank=12, ratio=0.5, lowest=0.45, highest=0.9)  # generous, as the audio has the last word


class Copies(NamedTuple):
    """Groups of rows, and for each of those rows its closest match, in which it is `first`."""

    groups: list[list[int]]
    closest: dict[int, Match]
    compared: int  # the tracks whose audio was needed
    unread: dict[str, list[str]]  # the paths of those that gave none, by reason


def find_copies(
    cluster: Cluster, work: str, paths: pa.ChunkedArray, blocks: Sequence[np.ndarray], queries: np.ndarray
) -> Copies:
    """`blocks` hold the points of `paths`. The copies of the rows `queries` are looked for among them all."""
    joined = DisjointSet()
    tried: set[tuple[int, int]] = set()
    matches: list[Match] = []
    unread: dict[int, str] = {}
    searcher = cluster.for_work(is_brief=len(queries) <= BRIEF_QUERIES)
    with shared_cells(searcher, work, blocks) as (cells, shared):
        searches = [(batch, _PROPOSALS) for batch in cells.batches(queries, _QUERIES_PER_BATCH)]
        while searches:
            proposed = searcher.map(
                "search", lambda search: propose(shared.value, *search), searches, tracks=lambda each: len(each[0])
            )
            pairs = _undecided(np.concatenate(proposed), joined, tried)
            found, reasons = confirm(cluster, paths, pairs)
            unread |= reasons
            for row in {row for match in found for row in match[:2]}:
                joined.add(row)
            found.sort(key=lambda match: (not match.identical, -match.similarity))
            joining = [match for match in found if joined.merge(match.first, match.second)]
            matches += joining
            # The tracks of a large group propose only each other, so one of them looks again, past the group.
            grown = {joined[match.first]: joined.subset_size(match.first) for match in joining}
            searches = _wider_searches({row: size for row, size in grown.items() if size > _PROPOSALS})
    closest: dict[int, Match] = {}
    for match in matches:
        closest.setdefault(match.first, match)
        closest.setdefault(match.second, match.reversed())
    by_reason: dict[str, list[str]] = {}
    for row, reason in sorted(unread.items()):
        by_reason.setdefault(reason, []).append(paths[row].as_py())
    compared = len({row for pair in tried for row in pair})
    return Copies(sorted(map(sorted, joined.subsets())), closest, compared, by_reason)


def propose(cells: Cells, rows: np.ndarray, count: int = _PROPOSALS) -> np.ndarray:
    """Pairs of one of `rows` and a likely copy among its `count` nearest, as rows of (row, row, similarity)."""
    similarities, others = cells.search(cells.points(rows), 1 + count + _CANDIDATE.rank)
    likely = (similarities >= _CANDIDATE.similarity(similarities[:, -1:])) & (others != rows[:, None])
    likely &= likely.cumsum(axis=1) <= count
    return np.column_stack([rows[likely.nonzero()[0]], others[likely], similarities[likely]])


def _undecided(proposed: np.ndarray, joined: DisjointSet, tried: set[tuple[int, int]]) -> np.ndarray:
    """The pairs that are neither `tried` nor `joined`, the likeliest first. They are added to `tried`."""
    pairs = []
    for first, second in np.sort(proposed[np.argsort(-proposed[:, 2], kind="stable"), :2]).astype(int).tolist():
        is_joined = first in joined and second in joined and joined.connected(first, second)
        if not is_joined and (first, second) not in tried:
            tried.add((first, second))
            pairs.append((first, second))
    return np.array(pairs, int).reshape(-1, 2)


def _wider_searches(group_sizes: dict[int, int]) -> list[tuple[np.ndarray, int]]:
    by_count: dict[int, list[int]] = {}
    for row, size in sorted(group_sizes.items()):
        by_count.setdefault(2 * size, []).append(row)
    return [(np.array(rows), count) for count, rows in by_count.items()]
