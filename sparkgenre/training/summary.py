"""What became of the labels: every track is used, not needed, or left out by name."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sparkgenre.training.selection import Membership

_EXAMPLES = 10
_GENRES_SHOWN = 100


@dataclass
class LabelSummary:
    labelled: int = 0
    used: int = 0
    by_genre: dict[str, int] = field(default_factory=dict)
    not_needed: int = 0  # beyond the sample
    unlabelled: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # files and folders that were not looked at, by reason
    several_genres: int = 0
    reduced_to_one_genre: int = 0  # tracks with several genres, among labels that nearly all have one
    small_genres: dict[str, int] = field(default_factory=dict)  # not learned, among labels of several genres a track
    artists: int = 0
    corrections: int = 0
    decoded: int = 0
    ceiling_hz: float | None = None
    ceiling_genre: str | None = None
    left_out: dict[str, list[str]] = field(default_factory=dict)

    def leave_out(self, reason: str, paths: Iterable[str]) -> None:
        for path in paths:
            self.left_out.setdefault(reason, []).append(path)

    def use(self, rows: pa.Table) -> None:
        members = Membership.of(rows)
        self.used, self.by_genre = len(rows), dict(zip(members.genres, members.counts().tolist(), strict=True))
        self.several_genres = int(np.count_nonzero(np.bincount(members.tracks) > 1))
        self.artists = len(rows["artist"].unique().drop_null())

    def left_out_lines(self) -> Iterator[str]:
        for reason, names in self.left_out.items():
            yield f"Left out {len(names):,} ({reason}): {_first(names, _EXAMPLES)}"

    def lines(self) -> Iterator[str]:
        yield f"Using {self.used:,} of {self.labelled:,} labelled tracks, in {len(self.by_genre)} genres."
        yield f"Genres: {_counted(self.by_genre)}."
        if self.small_genres:
            yield f"Too small to learn, and taken as examples of none of those: {_counted(self.small_genres)}."
        if self.not_needed:
            yield f"{self.not_needed:,} were not needed, as a sample is used. The recipe's max_tracks bounds it."
        if self.several_genres:
            yield f"{self.several_genres:,} tracks name several genres, or a genre that has a parent."
        if self.reduced_to_one_genre:
            yield (
                f"Only {self.reduced_to_one_genre:,} tracks name several genres, "
                "so each counts as its rarest, and the model gives one genre a track."
            )
        if self.corrections:
            yield f"{self.corrections:,} labels are editors' corrections."
        if not self.artists:
            yield "Found no artists, so confidence will be too high on new artists. An `artist` column gives them."
        if self.ceiling_hz:
            yield (
                f"The model hears nothing above {self.ceiling_hz:,.0f} Hz, "
                f"as a codec or sample rate cuts off most files of {self.ceiling_genre} there."
            )


def _counted(counts: dict[str, int]) -> str:
    largest_first = sorted(counts.items(), key=lambda pair: -pair[1])
    return _first([f"{genre} ({count:,})" for genre, count in largest_first], _GENRES_SHOWN)


def _first(names: list[str], count: int) -> str:
    return ", ".join(names[:count]) + (f" and {len(names) - count:,} more" if len(names) > count else "")
