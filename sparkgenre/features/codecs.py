"""What lossy codecs do to a spectrogram in decibels above its floor: measuring it, and imitating it."""

import numpy as np

_CLIFF = 10**-2.5  # a fall of 25 dB
_CLIFF_BANDS = 3
_NATURAL_DB = np.float32(10 / np.log(10))


def bandwidth(frames: np.ndarray, centres_hz: np.ndarray) -> float:
    """Where the mean spectrum falls off a cliff and stays down, as no instrument's does; infinity if nowhere."""
    power = np.expm1(frames / _NATURAL_DB).mean(axis=0)
    loudest_above = np.maximum.accumulate(power[::-1])[::-1]
    cliffs = np.flatnonzero(loudest_above[_CLIFF_BANDS:] < _CLIFF * loudest_above[:-_CLIFF_BANDS])
    return float(centres_hz[cliffs[0] + 1]) if len(cliffs) else np.inf


def low_pass(frames: np.ndarray, centres_hz: np.ndarray, hertz: float) -> np.ndarray:
    gains = (1 / (1 + (centres_hz / hertz) ** 80)).astype(np.float32)
    return _NATURAL_DB * np.log1p(np.expm1(frames / _NATURAL_DB) * gains)


def roughen(frames: np.ndarray, depth: float, random: np.random.Generator) -> np.ndarray:
    """Add noise of mean zero with occasional deep holes, growing with frequency, as a starved encoder does."""
    depths = (depth * np.linspace(0.15, 0.56, frames.shape[1])).astype(np.float32)
    noise = 1 - random.standard_exponential(frames.shape, np.float32)
    return np.maximum(frames + np.minimum(frames, _NATURAL_DB) * depths * noise, 0)
