"""A track's window probabilities to a confidence that matches how often the tag is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_SPANS = (3, 11)  # windows in a snippet and in a clip; whole excerpts are always used
_TINY = 1e-9


@dataclass(frozen=True)
class Calibration:
    """Sharpens the mean over n windows by the exponent exp(slope[0] + slope[1] / sqrt(n)). It never changes the tag.

    Averaging more windows flattens the mean while making it more reliable, so one exponent cannot serve every length.
    """

    slope: np.ndarray
    longest: np.ndarray  # the most windows seen when fitting; the formula is not trusted beyond them

    @classmethod
    def identity(cls) -> Self:
        return cls(np.zeros(2), np.array(1))

    @classmethod
    def fit(cls, tracks: Sequence[np.ndarray], labels: np.ndarray) -> Self:
        """From the (windows, genres) probabilities of tracks that the model has not seen."""
        from scipy.optimize import minimize

        spans = [(span, label) for windows, label in zip(tracks, labels, strict=True) for span in _spans(windows)]
        means = np.array([span.mean(axis=0) for span, _ in spans], np.float64)
        counts = np.array([len(span) for span, _ in spans])
        # As in Platt scaling, targets stop short of one, or a small hold-out without a mistake would claim certainty.
        doubt = 1 / (len(tracks) + 2)
        targets = np.full(means.shape, doubt / (means.shape[1] - 1))
        targets[np.arange(len(spans)), [label for _, label in spans]] = 1 - doubt

        def loss(slope: np.ndarray) -> float:
            log_loss = -(targets * np.log(_sharpen(means, counts, slope) + _TINY)).sum(axis=1).mean()
            return log_loss + 0.5 * slope[1] ** 2 / len(tracks)

        return cls(minimize(loss, np.zeros(2), bounds=[(-4, 4), (-4, 4)]).x, np.array(counts.max()))

    def apply(self, means: np.ndarray, *, windows: int) -> np.ndarray:
        """Calibrated probabilities, from rows of probabilities that are each a mean over `windows` windows."""
        return _sharpen(means, np.array([min(windows, int(self.longest))]), self.slope)


def _spans(windows: np.ndarray) -> list[np.ndarray]:
    shorter = [length for length in _SPANS if length < len(windows)]
    return [windows, *(windows[(len(windows) - length) // 2 :][:length] for length in shorter)]


def _sharpen(means: np.ndarray, counts: np.ndarray, slope: np.ndarray) -> np.ndarray:
    exponents = np.exp(slope[0] + slope[1] / np.sqrt(counts))
    sharpened = (means / means.max(axis=1, keepdims=True)) ** exponents[:, None]
    return sharpened / sharpened.sum(axis=1, keepdims=True)
