"""Banitalebi-Dehkordi's descriptor: the spectrum of a series with one number per frame."""

import numpy as np


def peak_sums(power: np.ndarray) -> np.ndarray:
    """Steps 3 and 4: each frame's amplitudes over their peak, summed. (frames, bins) -> (frames, 1)."""
    amplitudes = np.sqrt(power)
    peaks = np.maximum(amplitudes.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return amplitudes.sum(axis=1, keepdims=True) / peaks


def filtered_spectrum(series: np.ndarray, *, keep: float) -> np.ndarray:
    """Step 5: the amplitude spectrum of each row, with all but its largest share `keep` set to zero."""
    amplitudes = np.abs(np.fft.rfft(series))
    return np.where(amplitudes >= np.quantile(amplitudes, 1 - keep, axis=1, keepdims=True), amplitudes, 0)


def random_positions(length: int, *, share: float, seed: int) -> np.ndarray:
    """Step 6: which of `length` values are sampled, the same for every track."""
    count = max(1, round(share * length))
    return np.sort(np.random.default_rng(seed).permutation(length)[:count])
