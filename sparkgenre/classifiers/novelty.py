"""How unlike every genre a window is. An SVM cannot say: it is as sure of a test tone as of a song."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_WINDOWS_PER_GENRE = 1000
_SHARED_VARIANCE = 0.2  # of that over all genres, added to each genre's own, which few artists underestimate
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class Novelty:
    """A diagonal Gaussian for each genre over the descriptors' columns, once their long tails are drawn in."""

    columns: np.ndarray
    knees: np.ndarray  # where each column turns from linear to logarithmic
    means: np.ndarray  # (genres, columns)
    gains: np.ndarray  # (genres, columns): one over the deviation, or zero for a constant column

    @classmethod
    def fit(cls, vectors: np.ndarray, labels: np.ndarray, columns: np.ndarray) -> Self:
        def samples() -> Iterator[np.ndarray]:
            for genre in range(labels.max() + 1):
                rows = np.flatnonzero(labels == genre)
                yield vectors[rows[:: len(rows) // _WINDOWS_PER_GENRE + 1]][:, columns].astype(np.float32)

        knees = 0.1 * np.mean([np.abs(sample).mean(axis=0) for sample in samples()], axis=0) + np.float32(1e-6)
        compressed = (np.arcsinh(sample / knees) for sample in samples())
        means, variances = np.stack([(each.mean(axis=0), each.var(axis=0)) for each in compressed], axis=1)
        overall = variances.mean(axis=0) + means.var(axis=0)
        gains = (overall > _LEAST_VARIANCE) / np.sqrt(variances + _SHARED_VARIANCE * overall + _LEAST_VARIANCE)
        return cls(columns, knees, means, gains)

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """Each window's squared distance from the nearest genre, in that genre's deviations."""
        compressed = np.arcsinh(vectors[:, self.columns] / self.knees)
        squares, products, constants = self._terms
        return (np.square(compressed) @ squares - compressed @ products + constants).min(axis=1)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The squared distance multiplied out, so that all genres take two matrix products."""
        weights = np.square(self.gains)
        return weights.T, 2 * (weights * self.means).T, (weights * np.square(self.means)).sum(axis=1)
