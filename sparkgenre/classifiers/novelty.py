"""How unlike the training music a window is. An SVM cannot say: it is as sure of a test tone as of a song."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_SAMPLE = 4000
_AXES = 128
_WINDOWS_PER_AXIS = 10
_LEAST_DEVIATION = 1e-3


@dataclass(frozen=True)
class Novelty:
    """A Gaussian over the descriptors' columns, once their long tails are drawn in."""

    columns: np.ndarray
    knees: np.ndarray  # where each column turns from linear to logarithmic
    means: np.ndarray
    gains: np.ndarray  # one over the deviation, or zero for a constant column
    axes: np.ndarray  # (columns, axes): the principal ones, scaled to unit variance

    @classmethod
    def fit(cls, vectors: np.ndarray, columns: np.ndarray, *, seed: int) -> Self:
        from sklearn.utils.extmath import randomized_svd

        rows = np.random.default_rng(seed).permutation(len(vectors))[:_SAMPLE]
        sample = vectors[np.ix_(rows, columns)].astype(np.float32)
        knees = 0.1 * np.abs(sample).mean(axis=0) + np.float32(1e-6)
        sample = np.arcsinh(sample / knees)
        means, deviations = sample.mean(axis=0), sample.std(axis=0)
        gains = (deviations > _LEAST_DEVIATION) / np.maximum(deviations, np.float32(_LEAST_DEVIATION))
        axes = np.zeros((len(columns), 1), np.float32)
        if count := min(_AXES, len(rows) // _WINDOWS_PER_AXIS, np.count_nonzero(gains)):
            _, strengths, directions = randomized_svd((sample - means) * gains, count, n_iter=2, random_state=seed)
            axes = directions.T / np.maximum(strengths / len(rows) ** 0.5, _LEAST_DEVIATION)
        return cls(columns, knees, means, gains, np.ascontiguousarray(axes, np.float32))

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """(windows, 2) squared distances from the mean: column by column, and along the principal axes.

        The first catches noise and tones, whose values are extreme. The second catches speech, whose values are each
        common in music but not together.
        """
        scores = (np.arcsinh(vectors[:, self.columns] / self.knees) - self.means) * self.gains
        return np.column_stack([np.square(scores).sum(axis=1), np.square(scores @ self.axes).sum(axis=1)])
