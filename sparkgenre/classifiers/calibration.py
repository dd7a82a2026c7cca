"""A track's windows to a confidence that matches how often the tag is right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

_SPANS = (1, 3, 11)  # windows in a timeline's segment, a snippet and a clip; whole excerpts are always used
_USUAL_REACH = 1.7  # times the median novelty distance, within which nearly all music lies
_FADE = 1.5  # confidence has faded this many times further out
_LEAST_TRUST = 0.05  # above zero, so that genres keep their order
_TINY = 1e-9


class Evidence(NamedTuple):
    """A row for each window: its start and end in seconds, its probability of each genre, its novelty distance."""

    seconds: np.ndarray
    probabilities: np.ndarray
    distances: np.ndarray

    @staticmethod
    def joined(blocks: Iterable["Evidence"]) -> "Evidence":
        return Evidence(*map(np.concatenate, zip(*blocks, strict=True)))

    def window(self, index: int) -> "Evidence":
        return Evidence(*(part[index : index + 1] for part in self))


@dataclass(frozen=True)
class Calibration:
    """Sharpens the mean over n windows by the exponent exp(slope[0] + slope[1] / sqrt(n)). It never changes the tag.

    Averaging more windows flattens the mean while making it more reliable, so one exponent cannot serve every length.
    """

    slope: np.ndarray
    longest: np.ndarray  # the most windows seen when fitting; the formula is not trusted beyond them
    reach: np.ndarray  # the novelty distance past which audio is less and less likely to be of any known genre

    @classmethod
    def identity(cls) -> Self:
        return cls(np.zeros(2), np.array(1), np.array(np.inf))

    @classmethod
    def fit(cls, tracks: Sequence[Evidence], labels: np.ndarray) -> Self:
        """From tracks that the model has not seen."""
        from scipy.optimize import minimize

        spans = [(span, label) for each, label in zip(tracks, labels, strict=True) for span in _spans(each)]
        means = np.array([span.mean(axis=0) for span, _ in spans], np.float64)
        counts = np.array([len(span) for span, _ in spans])
        # As in Platt scaling, targets stop short of one, or a small hold-out without a mistake would claim certainty.
        doubt = 1 / (len(tracks) + 2)
        targets = np.full(means.shape, doubt / (means.shape[1] - 1))
        targets[np.arange(len(spans)), [label for _, label in spans]] = 1 - doubt

        def loss(slope: np.ndarray) -> float:
            log_loss = -(targets * np.log(_sharpen(means, counts, slope) + _TINY)).sum(axis=1).mean()
            return log_loss + 0.5 * slope[1] ** 2 / len(tracks)

        slope = minimize(loss, np.zeros(2), bounds=[(-4, 4), (-4, 4)]).x
        usual, unusual = np.quantile([np.median(each.distances) for each in tracks], [0.5, 0.95])
        return cls(slope, np.array(counts.max()), np.array(max(_USUAL_REACH * usual, unusual) or np.inf))

    def scores(self, track: Evidence) -> np.ndarray:
        """The probability of each genre. What they lack of one is the probability of none of them."""
        mean = track.probabilities.mean(axis=0, keepdims=True, dtype=np.float64)
        sharpened = _sharpen(mean, np.minimum([len(track.probabilities)], self.longest), self.slope)[0]
        return sharpened * np.interp(np.median(track.distances) / self.reach, [1, _FADE], [1, _LEAST_TRUST])


def _spans(track: Evidence) -> list[np.ndarray]:
    windows = track.probabilities
    shorter = [length for length in _SPANS if length < len(windows)]
    return [windows, *(windows[(len(windows) - length) // 2 :][:length] for length in shorter)]


def _sharpen(means: np.ndarray, counts: np.ndarray, slope: np.ndarray) -> np.ndarray:
    exponents = np.exp(slope[0] + slope[1] / np.sqrt(counts))
    sharpened = (means / means.max(axis=1, keepdims=True)) ** exponents[:, None]
    return sharpened / sharpened.sum(axis=1, keepdims=True)
