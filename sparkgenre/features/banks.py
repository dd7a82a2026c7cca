"""Filter banks, as (bands, bins) matrices over a power spectrum, each with its bands' centres in Hz."""

import numpy as np

# Zwicker's critical bands
_BARK_EDGES_HZ = np.array([
    0, 100, 200, 300, 400, 510, 630, 770, 920, 1080, 1270, 1480,
    1720, 2000, 2320, 2700, 3150, 3700, 4400, 5300, 6400, 7700, 9500, 12000,
])  # fmt: skip


def mel_bank(*, rate: int, size: int, bands: int) -> tuple[np.ndarray, np.ndarray]:
    """Triangles of height one on the HTK mel scale."""
    import librosa

    centres = librosa.mel_frequencies(bands + 2, fmax=rate / 2, htk=True)[1:-1]
    return librosa.filters.mel(sr=rate, n_fft=size, n_mels=bands, htk=True, norm=None), centres


def semitone_bank(*, rate: int, size: int, bands: int) -> tuple[np.ndarray, np.ndarray]:
    """A triangle on each semitone from A1 (55 Hz) up."""
    edges = 55 * 2 ** (np.arange(-1, bands + 1) / 12)
    return triangles(edges, np.fft.rfftfreq(size, 1 / rate)), edges[1:-1]


def triangles(edges: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Filters of height one on all but the outer `edges`. Each reaches a position either way, so none is empty."""
    centres, spacing = edges[1:-1, None], positions[1] - positions[0]
    rising = 1 + (positions - centres) / np.maximum(centres - edges[:-2, None], spacing)
    falling = 1 - (positions - centres) / np.maximum(edges[2:, None] - centres, spacing)
    return np.minimum(rising, falling).clip(0).astype(np.float32)


def sonogram_bank(*, rate: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Outer-ear weighting (Terhardt), 23 Bark bands and spectral masking (Schroeder). All three are linear in power."""
    hertz = np.fft.rfftfreq(size, 1 / rate)
    kilohertz = np.maximum(hertz, 1) / 1000
    ear_db = -3.64 * kilohertz**-0.8 + 6.5 * np.exp(-0.6 * (kilohertz - 3.3) ** 2) - 1e-3 * kilohertz**4
    low, high = _BARK_EDGES_HZ[:-1], _BARK_EDGES_HZ[1:]
    in_band = (hertz > low[:, None]) & (hertz <= high[:, None])
    above_masker = np.subtract.outer(np.arange(len(low)), np.arange(len(low))) + 0.474
    spread_db = 15.81 + 7.5 * above_masker - 17.5 * np.sqrt(1 + above_masker**2)
    bank = 10 ** (spread_db / 10) @ (in_band * 10 ** (ear_db / 10))
    return bank.astype(np.float32), (low + high) / 2
