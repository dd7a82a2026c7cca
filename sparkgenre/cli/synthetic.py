"""Synthetic music in a few styles, for the demo and the tests. It proves plumbing, never accuracy."""

import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparkgenre.audio.results import SAMPLE_RATE


class Style(NamedTuple):
    beats_per_minute: int
    notes_per_beat: float
    lowest_note: int  # MIDI
    harmonics: int
    decay_s: float
    drums: float
    distortion: float


STYLES = {
    "ambient": Style(60, 0.5, 55, 2, 4.0, 0.0, 1),
    "metal": Style(170, 2, 40, 10, 0.6, 0.4, 12),
    "piano": Style(100, 2, 60, 5, 0.25, 0.0, 1),
    "techno": Style(128, 4, 36, 7, 0.05, 1.0, 1),
}
_PENTATONIC = np.array([0, 3, 5, 7, 10, 12, 15])


def compose(style: str, seed: int, *, seconds: float = 12.0) -> np.ndarray:
    """Mono samples. The seed chooses the key, the tempo and the tune."""
    sound, random = STYLES[style], np.random.default_rng([seed, list(STYLES).index(style)])
    total = int(seconds * SAMPLE_RATE)
    beat = int(SAMPLE_RATE * 60 / sound.beats_per_minute * random.uniform(0.92, 1.08))
    time = np.arange(int(beat / sound.notes_per_beat)) / SAMPLE_RATE
    envelope = np.minimum(time / 0.005, 1) * np.exp(-time / sound.decay_s) * np.minimum((time[-1] - time) / 0.01, 1)
    hertz = 440 * 2 ** ((sound.lowest_note + random.integers(5) + _PENTATONIC - 69) / 12)
    partials = (np.sin(2 * np.pi * k * np.outer(hertz, time)) / k for k in range(1, sound.harmonics + 1))
    notes = sum(partials) * envelope
    tune = notes[random.integers(len(notes), size=total // len(time) + 1)].ravel()[:total]

    since_beat = np.arange(total) % beat / SAMPLE_RATE
    kick = np.sin(2 * np.pi * 55 * since_beat) * np.exp(-since_beat / 0.08)
    hat = random.standard_normal(total) * np.exp(-np.roll(since_beat, beat // 2) / 0.02)
    mix = np.tanh(0.4 * sound.distortion * tune) + sound.drums * (kick + 0.3 * hat)
    return (0.7 * mix / np.abs(mix).max()).astype(np.float32)


def write_library(folder: Path, seeds: range) -> None:
    """One WAV file for each style and seed, in a folder for each style."""
    for style in STYLES:
        (folder / style).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            with wave.open(str(folder / style / f"{seed:02}.wav"), "wb") as file:
                file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
                file.writeframes((compose(style, seed) * 32767).astype("<i2").tobytes())
