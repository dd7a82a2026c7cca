"""Patches of successive frames, and their whitening."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def stack_frames(frames: np.ndarray, *, length: int, step: int) -> np.ndarray:
    """A patch of `length` frames at every `step`-th frame, without copying: (patches, length * bands)."""
    if len(frames) < length:
        frames = np.resize(frames, (length, frames.shape[1]))
    bands = frames.shape[1]
    return sliding_window_view(frames.ravel(), length * bands)[:: step * bands]


def whitening(mean: np.ndarray, products: np.ndarray, *, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The (matrix, offset) with which `patches @ matrix - offset` are the leading principal components.

    `products` is the mean outer product of the patches. The components have equal variances that sum to one.
    """
    variances, axes = np.linalg.eigh(products - np.outer(mean, mean))
    variances, axes = variances[::-1][:dimensions], axes[:, ::-1][:, :dimensions]
    floor = 1e-6 * variances[0] + 1e-12  # an empty band must not be blown up into noise
    matrix = axes / np.sqrt((np.maximum(variances, 0) + floor) * len(variances))
    return matrix.astype(np.float32), (mean @ matrix).astype(np.float32)
