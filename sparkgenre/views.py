"""Views: each turns a block's frames into one vector per window."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from sparkgenre.audio.results import SAMPLE_RATE
from sparkgenre.coding.encoders import make_encoder
from sparkgenre.coding.pooling import pool
from sparkgenre.errors import InputError
from sparkgenre.features import descriptors, second_fft
from sparkgenre.features.patches import stack_frames
from sparkgenre.features.spectra import merge_bands, unit_rows
from sparkgenre.frames import Framer, Frames
from sparkgenre.recipe import (
    BaseViewSettings,
    CovarianceSettings,
    ModulationSettings,
    Recipe,
    SecondFftSettings,
    SparseSettings,
)

Arrays = Mapping[str, np.ndarray]
S = TypeVar("S", bound=BaseViewSettings)
_MAX_COVARIANCE_BANDS = 64  # its dimensions grow with their square


@dataclass(frozen=True)
class View(Generic[S]):
    settings: S
    recipe: Recipe
    centres_hz: np.ndarray
    learned: Arrays

    # A descriptor has any sign and unit, so the classifier compares its ranks; a histogram is compared as it is.
    ranked: ClassVar[bool] = False

    @property
    def rate(self) -> float:
        """Frames per second."""
        return SAMPLE_RATE / self.recipe.frames[self.settings.frames].hop

    def values(self, frames: Frames) -> np.ndarray:
        """The (frames, columns) that this view reads, silent above the ceiling if the model has one."""
        values = frames.values[self.settings.frames]
        if (ceiling_hz := self.learned.get("ceiling_hz", np.inf)) <= self.centres_hz[-1]:
            values = values * (self.centres_hz < ceiling_hz)
        values = merge_bands(values[:, self._columns], self.settings.merge_bands)
        if not values.shape[1]:
            raise InputError(f"merge_bands is {self.settings.merge_bands}, which is more than the frames have")
        return values

    def vectors(self, frames: Frames, windows: np.ndarray) -> np.ndarray:
        """(windows, dimensions), for windows of one length given as (start, end) in seconds."""
        values = self.values(frames)
        length = min(round((windows[0, 1] - windows[0, 0]) * self.rate), len(values))
        starts = np.minimum(np.rint(windows[:, 0] * self.rate).astype(np.int64), len(values) - length)
        return self._describe(values, np.column_stack([starts, starts + length]))

    def _describe(self, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """One vector for each [start, stop) of frames in `spans`."""
        raise NotImplementedError

    def _stacked(self, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """(windows, frames, columns), a short window repeating to the full length."""
        length = max(4, round(self.recipe.window_seconds * self.rate))
        return values[spans[:, :1] + np.arange(length) % (spans[0, 1] - spans[0, 0])]

    @cached_property
    def _columns(self) -> slice:
        """The frames' columns that lie in this view's band."""
        if self.settings.band_hz is None:
            return slice(None)
        low, high = self.settings.band_hz
        inside = np.flatnonzero((self.centres_hz >= low) & (self.centres_hz <= high))
        if len(inside) < 2:
            raise InputError(f"band_hz [{low:g}, {high:g}] holds fewer than two of the frames' bands")
        return slice(inside[0], inside[-1] + 1)


class SparseView(View[SparseSettings]):
    """Patches, whitened, encoded over the dictionary and pooled. Learns `matrix`, `offset` and `atoms`."""

    def patches(self, values: np.ndarray) -> np.ndarray:
        return stack_frames(values, length=self.settings.patch_frames, step=self.settings.patch_step)

    def signals(self, patches: np.ndarray) -> np.ndarray:
        """What is encoded: patches, whitened if the recipe says so, and normalised. Softness keeps plain ones weak."""
        if self.settings.whiten_to:
            patches = np.ascontiguousarray(patches) @ self.learned["matrix"] - self.learned["offset"]
        return unit_rows(patches, softness=self.settings.softness)

    def coding(self, dimensions: int) -> dict[str, Any]:
        """The options that learning and encoding share."""
        penalty = self.settings.penalty or dimensions**-0.5
        return {"penalty": penalty, "positive": self.settings.positive, "solver": self.recipe.solver}

    def _describe(self, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        codes = self._encoder.encode(self.signals(self.patches(values)))
        middles = np.arange(codes.shape[0]) * self.settings.patch_step + self.settings.patch_frames // 2
        return pool(codes, np.searchsorted(middles, spans), power=self.settings.histogram_power)

    @cached_property
    def _encoder(self) -> Any:
        atoms = self.learned["atoms"]
        return make_encoder(atoms, kind=self.settings.encoder, **self.coding(atoms.shape[1]))


class ModulationView(View[ModulationSettings]):
    ranked = True

    def _describe(self, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        zone = min(self.settings.zone, values.shape[1])
        return descriptors.modulation(self._stacked(values, spans), zone=zone, rates=self.settings.rates)


class CovarianceView(View[CovarianceSettings]):
    ranked = True

    def _describe(self, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        if values.shape[1] > _MAX_COVARIANCE_BANDS:
            raise InputError(f"a covariance view takes at most {_MAX_COVARIANCE_BANDS} bands; raise its merge_bands")
        return descriptors.covariance(self._stacked(values, spans))


class SecondFftView(View[SecondFftSettings]):
    def _describe(self, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        series = self._stacked(values, spans)[:, :, 0]
        if self.settings.transform:
            series = second_fft.filtered_spectrum(series, keep=self.settings.keep)
        positions = second_fft.random_positions(series.shape[1], share=self.settings.sampled, seed=self.recipe.seed)
        return unit_rows(series[:, positions])


_VIEWS: dict[str, type[View]] = {
    "sparse": SparseView,
    "modulation": ModulationView,
    "covariance": CovarianceView,
    "second-fft": SecondFftView,
}


@dataclass(frozen=True)
class Vectoriser:
    """All the views of a recipe, with what each has `learned`, by view name."""

    recipe: Recipe
    framer: Framer
    learned: Mapping[str, Arrays]

    @cached_property
    def views(self) -> dict[str, View]:
        return {
            name: _VIEWS[view.kind](
                view, self.recipe, self.framer.banks[view.frames]["centres_hz"], self.learned.get(name, {})
            )
            for name, view in self.recipe.views.items()
        }

    def windows(self, frames: Frames) -> np.ndarray:
        return frames.windows(self.recipe.window_seconds)

    def vectors(self, frames: Frames, windows: np.ndarray) -> np.ndarray:
        """The views' vectors side by side: (windows, sum of `widths`)."""
        return np.hstack([view.vectors(frames, windows) for view in self.views.values()], dtype=np.float32)

    def widths(self) -> list[int]:
        """Each view's dimensions, found by trying it on a second of silence."""
        frames = self.framer.frames(0.0, np.zeros(SAMPLE_RATE, np.float32))
        return [view.vectors(frames, self.windows(frames)).shape[1] for view in self.views.values()]

    def ranked(self) -> np.ndarray:
        """Which dimensions belong to descriptors and not to histograms."""
        return np.repeat([view.ranked for view in self.views.values()], self.widths())

    def __reduce__(self) -> tuple[type, tuple]:
        return Vectoriser, (self.recipe, self.framer, self.learned)  # each worker builds its own Gram matrices


def check_recipe(recipe: Recipe) -> Recipe:
    """Raise now what would otherwise show only on an executor, after the audio has been read."""
    if recipe.solver == "spams":
        make_encoder(np.eye(2, dtype=np.float32), kind="l1", penalty=0.1, positive=True, solver="spams")
    vectoriser = Vectoriser(recipe, Framer.build(recipe.frames), {})
    frames = vectoriser.framer.frames(0.0, np.zeros(SAMPLE_RATE, np.float32))
    for view in vectoriser.views.values():
        view.values(frames)
        if not isinstance(view, SparseView):  # which has no dictionary yet
            view.vectors(frames, vectoriser.windows(frames))
    return recipe
