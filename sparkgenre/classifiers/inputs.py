"""What every classifier asks of its input."""

from collections.abc import Iterator

import numpy as np

from sparkgenre.errors import InputError

_CHUNK_VALUES = 1 << 18


def check_labels(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `labels` as int64, once they are known to give each of `vectors` one of two or more genres."""
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise InputError(f"vectors must have the shape (windows, dimensions), not {vectors.shape}")
    labels = np.asarray(labels)
    if labels.shape != (len(vectors),):
        raise InputError(f"{len(vectors)} windows need as many labels, not an array of shape {labels.shape}")
    if len(np.unique(labels)) < 2:
        raise InputError("a classifier needs windows of at least two genres")
    if labels.dtype.kind not in "iu" or labels.min() < 0:
        raise InputError("labels must be integers from 0 up")
    return labels.astype(np.int64)


def check_weights(name: str, weights: np.ndarray | None, count: int) -> np.ndarray:
    """Return `count` non-negative weights with a mean of 1; None stands for equal ones."""
    weights = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    if weights.shape != (count,):
        raise InputError(f"{name} must hold {count} numbers, not an array of shape {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(f"{name} must be finite, non-negative and not all zero")
    return weights / weights.mean()


def check_ranked(ranked: np.ndarray | None, dimensions: int) -> np.ndarray:
    """Return the mask of ranked dimensions; None stands for none."""
    ranked = np.zeros(dimensions, dtype=bool) if ranked is None else np.asarray(ranked)
    if ranked.shape != (dimensions,) or ranked.dtype != bool:
        raise InputError(f"ranked must hold {dimensions} booleans, not {ranked.dtype} of shape {ranked.shape}")
    return ranked


def check_vectors(vectors: np.ndarray, dimensions: int) -> np.ndarray:
    """Return finite `vectors` of that many dimensions as contiguous float32."""
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    if vectors.ndim != 2 or vectors.shape[1] != dimensions:
        raise InputError(f"vectors must have the shape (windows, {dimensions}), not {vectors.shape}")
    if not np.isfinite(vectors).all():
        raise InputError("vectors hold NaN or infinity")
    return vectors


def float32_chunks(vectors: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield checked runs of rows, so that a float16 training set is never widened whole."""
    step = max(1, _CHUNK_VALUES // vectors.shape[1])
    for start in range(0, len(vectors), step):
        rows = slice(start, start + step)
        yield rows, check_vectors(vectors[rows], vectors.shape[1])
