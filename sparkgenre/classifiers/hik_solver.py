"""Dual coordinate descent for intersection-kernel SVMs on quantised windows (after Wu, ECCV 2010).

For each genre, with y = +1 on its windows and -1 on the rest, it minimises

    (|w|^2 + b^2) / 2 + sum_i cost_i * max(0, 1 - y_i * (w . phi(x_i) + b))^2

where phi is the kernel's feature map, centred and scaled to a mean squared norm of 1. Centring removes the one huge
eigenvalue that stalls coordinate descent. As the kernel is additive, w . phi(x) is one table look-up per dimension.

Wu rewrites every level of every table after each window. Here a block of windows takes the same steps on its own small
kernel matrix and the tables are rewritten once per block, for LANES genres at a time.
"""

import warnings

import numpy as np

from sparkgenre.classifiers.lanes import LANES, add_row
from sparkgenre.jit import inlined, kernel

LEVELS = 16  # so that two dimensions share a byte
TILE = 8  # dimensions whose tables stay in the first-level cache while a block passes
_BLOCK = 128
_TOLERANCE = 0.1  # on the largest projected gradient, in units of the margin
_MAX_EPOCHS = 1000
_CLEAR_MARGIN = 0.1  # a window this far outside every margin is skipped until the rest have converged


def padded(dimensions: int) -> int:
    """The number of dimensions that the solver works on: whole tiles."""
    return -(-dimensions // TILE) * TILE


@kernel
def quantise(vectors: np.ndarray, edges: np.ndarray, packed: np.ndarray) -> None:
    """Count the `edges` (LEVELS - 1, dimensions) below each value, into `packed` (windows, padded dimensions / 2)."""
    half = packed.shape[1]
    levels = np.zeros(2 * half, np.int32)
    upper = levels[half:]
    for window in range(len(vectors)):
        count_edges_below(vectors[window], edges, levels)
        for dimension in range(half):
            packed[window, dimension] = levels[dimension] | upper[dimension] << 4


@inlined
def count_edges_below(vector: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> None:
    counts[:] = 0
    for edge in range(len(edges)):
        for dimension in range(len(vector)):
            counts[dimension] += vector[dimension] > edges[edge, dimension]


def solve(
    packed: np.ndarray, heights: np.ndarray, labels: np.ndarray, costs: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return tables (groups of genres, padded dimensions, LEVELS, LANES) and one bias per genre.

    The kernel is sum_j min(heights[j, a_j], heights[j, b_j]) between windows with the levels a and b. Each row of
    `heights` rises from 0. Windows whose cost is 0 are left out.
    """
    order = rng.permutation(np.flatnonzero(costs))
    blocks = np.array_split(order, -(-len(order) // _BLOCK))
    heights, mean_table, overall_mean = _normalise(heights, _level_counts(packed, order) / len(order))
    means = np.zeros(len(packed))
    grams = []
    for block in blocks:
        gram, means[block] = _block_kernel(packed, block, heights, mean_table)
        grams.append((gram - means[block] - means[block, None] + overall_mean + 1).astype(np.float32))
    ridges = 0.5 / np.where(costs > 0, costs, 1)

    genres = int(labels.max()) + 1
    groups = np.array_split(np.arange(genres), range(LANES, genres, LANES))
    tables = np.zeros((len(groups), *heights.shape, LANES), np.float32)
    biases = []
    for group, table in zip(groups, tables, strict=True):
        duals = np.zeros((len(packed), len(group)))
        sums = np.zeros((2, len(group)))
        lanes = labels - group[0]
        state = (packed, heights, lanes, ridges, means, overall_mean, duals, sums, table)
        _converge(blocks, grams, state, rng)
        table[..., : len(group)] -= mean_table[..., None] * sums[0]
        biases.append(sums[0] * (overall_mean + 1) - sums[1])
    return tables, np.concatenate(biases).astype(np.float32)


def _normalise(heights: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the scaled heights, the table of a window's mean kernel with all others, and the mean of that."""
    gaps = np.diff(heights, axis=1, prepend=0)
    reaching = np.cumsum(shares[:, ::-1], axis=1)[:, ::-1]
    variance = np.sum(gaps * reaching * (1 - reaching))
    factor = 1 / variance if variance > 1e-9 * gaps.sum() else 0.0  # windows that are all alike leave only the bias
    mean_table = factor * np.cumsum(gaps * reaching, axis=1)
    return (factor * heights).astype(np.float32), mean_table, float(np.sum(mean_table * shares))


def _converge(blocks: list[np.ndarray], grams: list[np.ndarray], state: tuple, rng: np.random.Generator) -> None:
    skipped = np.zeros(len(state[0]), bool)
    for _ in range(_MAX_EPOCHS):
        saw_every_window = not skipped.any()
        worst = 0.0
        for index in rng.permutation(len(blocks)):
            visits = rng.permutation(np.flatnonzero(~skipped[blocks[index]]))
            worst = max(worst, _descend(blocks[index], grams[index], visits, skipped, *state))
        if worst < _TOLERANCE:
            if saw_every_window:
                return
            skipped[:] = False
    warnings.warn(f"the SVM did not converge in {_MAX_EPOCHS} passes; lower its cost", RuntimeWarning, stacklevel=4)


@kernel
def _descend(
    block: np.ndarray,
    gram: np.ndarray,
    visits: np.ndarray,
    skipped: np.ndarray,
    packed: np.ndarray,
    heights: np.ndarray,
    lanes: np.ndarray,
    ridges: np.ndarray,
    means: np.ndarray,
    overall_mean: float,
    duals: np.ndarray,
    sums: np.ndarray,
    table: np.ndarray,
) -> float:
    """Take one exact step per genre at each of `block[visits]`, and return the largest projected gradient met.

    `table` holds the uncentred kernel. `sums` centres it: the sum of the signed duals, and the same weighted by `means`.
    """
    windows = block[visits]
    levels = _unpack(packed, windows)
    decisions = _look_up(table, levels)
    for visit, window in enumerate(windows):
        for lane in range(duals.shape[1]):
            decisions[visit, lane] += sums[0, lane] * (overall_mean + 1 - means[window]) - sums[1, lane]

    steps = np.zeros_like(decisions)
    worst = 0.0
    for visit, window in enumerate(windows):
        similarities = gram[visits[visit]]
        curvature = similarities[visits[visit]] + ridges[window]
        skipped[window] = True
        for lane in range(duals.shape[1]):
            sign = 1.0 if lanes[window] == lane else -1.0
            dual = duals[window, lane]
            gradient = sign * decisions[visit, lane] - 1 + ridges[window] * dual
            if dual > 0 or gradient < _CLEAR_MARGIN:
                skipped[window] = False
            if dual > 0 or gradient < 0:
                worst = max(worst, abs(gradient))
                duals[window, lane] = max(dual - gradient / curvature, 0.0)
                steps[visit, lane] = sign * (duals[window, lane] - dual)
                sums[0, lane] += steps[visit, lane]
                sums[1, lane] += steps[visit, lane] * means[window]
        for later in range(visit + 1, len(visits)):
            add_row(decisions, later, steps, visit, similarities[visits[later]])
    _absorb(table, heights, levels, steps, np.flatnonzero(~skipped[windows]))
    return worst


@kernel
def _unpack(packed: np.ndarray, windows: np.ndarray) -> np.ndarray:
    half = packed.shape[1]
    levels = np.empty((len(windows), 2 * half), np.uint8)
    for row, window in enumerate(windows):
        pairs, lower, upper = packed[window], levels[row, :half], levels[row, half:]
        for dimension in range(half):
            lower[dimension] = pairs[dimension] & 15
            upper[dimension] = pairs[dimension] >> 4
    return levels


@kernel
def _look_up(table: np.ndarray, levels: np.ndarray) -> np.ndarray:
    decisions = np.zeros((len(levels), LANES), np.float32)
    for tile in range(len(table) // TILE):
        for row in range(len(levels)):
            for offset in range(TILE):
                dimension = tile * TILE + offset
                add_row(decisions, row, table, dimension * LEVELS + levels[row, dimension], 1.0)
    return decisions


@kernel
def _absorb(table: np.ndarray, heights: np.ndarray, levels: np.ndarray, steps: np.ndarray, moved: np.ndarray) -> None:
    """Add steps[i] * min(heights[j, l], heights[j, levels[i, j]]) to table[j, l], by two running sums over l."""
    totals = np.empty((TILE * LEVELS, LANES), np.float32)
    for tile in range(len(table) // TILE):
        totals.fill(0)
        for row in moved:
            for offset in range(TILE):
                add_row(totals, offset * LEVELS + levels[np.uintp(row), tile * TILE + offset], steps, row, 1.0)
        for offset in range(TILE):
            dimension, first = tile * TILE + offset, offset * LEVELS
            for level in range(LEVELS - 2, 0, -1):
                add_row(totals, first + level, totals, first + level + 1, 1.0)
            totals[first] = 0
            for level in range(1, LEVELS):
                add_row(totals, first, totals, first + level, heights[dimension, level] - heights[dimension, level - 1])
                add_row(table, dimension * LEVELS + level, totals, first, 1.0)


@kernel
def _level_counts(packed: np.ndarray, windows: np.ndarray) -> np.ndarray:
    half = packed.shape[1]
    counts = np.zeros((2 * half, LEVELS), np.int32)
    for window in windows:
        for dimension, pair in enumerate(packed[window]):
            counts[dimension, pair & 15] += 1
            counts[half + dimension, pair >> 4] += 1
    return counts


@kernel
def _block_kernel(
    packed: np.ndarray, block: np.ndarray, heights: np.ndarray, mean_table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel among the windows of `block`, and the mean kernel of each with all windows."""
    levels = _unpack(packed, block)
    values = np.empty(levels.shape, np.float32)
    means = np.empty(len(block))
    for row in range(len(block)):
        mean = 0.0
        for dimension in range(len(heights)):
            values[row, dimension] = heights[dimension, levels[row, dimension]]
            mean += mean_table[dimension, levels[row, dimension]]
        means[row] = mean
    return intersections(values), means


@kernel
def intersections(values: np.ndarray) -> np.ndarray:
    """The kernel matrix sum_j min(values[a, j], values[b, j]), four entries at a time so that they share loads."""
    count = len(values)
    gram = np.empty((count, count), np.float32)
    for first in range(0, count, 4):
        a, b, c, d = first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)
        for row in range(first, count):
            with_a = with_b = with_c = with_d = np.float32(0)
            for dimension in range(values.shape[1]):
                value = values[row, dimension]
                with_a += min(value, values[a, dimension])
                with_b += min(value, values[b, dimension])
                with_c += min(value, values[c, dimension])
                with_d += min(value, values[d, dimension])
            gram[row, a], gram[row, b], gram[row, c], gram[row, d] = with_a, with_b, with_c, with_d
            gram[a, row], gram[b, row], gram[c, row], gram[d, row] = with_a, with_b, with_c, with_d
    return gram
