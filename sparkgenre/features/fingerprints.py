"""Audio fingerprints after Haitsma and Kalker (ISMIR 2002): 32 bits a frame that survive a codec."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d

BITS = 32
_SMOOTHING = np.hanning(11)[1:-1] / 5  # wide enough that it hardly matters where the frames happen to fall
_LAG = 6  # frames
_STEADY_DB = 0.02  # a smaller change sets no bit, so silence and steady tones have none
_FRAMES_PER_ANCHOR = 4


class Fingerprint(NamedTuple):
    """One uint32 code for each frame, and the frames whose codes a copy is likeliest to share exactly."""

    codes: np.ndarray
    anchors: np.ndarray


def fingerprint(levels: np.ndarray) -> Fingerprint:
    """From (frames, BITS + 1) band levels in decibels. A bit says that a band gained on its neighbour over time."""
    slopes = convolve1d(np.diff(levels, axis=1), _SMOOTHING, axis=0)
    gains = slopes[_LAG:] - slopes[:-_LAG]
    codes = np.ascontiguousarray(np.packbits(gains > _STEADY_DB, axis=1)).view("<u4").ravel()
    doubt = np.exp(-2 * np.abs(gains)).sum(axis=1)  # the bits that are close to flipping
    surest = np.argsort(doubt, kind="stable")[: len(codes) // _FRAMES_PER_ANCHOR]
    _, first = np.unique(codes[surest], return_index=True)
    anchors = surest[first]
    return Fingerprint(codes, anchors[codes[anchors] > 0].astype(np.uint16))


def similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Of two aligned runs of codes: 1 if they are the same, and about 0 if they are unrelated or have few bits set."""
    ones = int(np.bitwise_count(first).sum()) + int(np.bitwise_count(second).sum())
    if 4 * ones <= BITS * len(first):  # music sets about four times as many
        return 0.0
    return 1 - 2 * int(np.bitwise_count(first ^ second).sum()) / ones
