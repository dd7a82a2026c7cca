"""Dividing labelled tracks into those trained on and those tested."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from sparkgenre.errors import InputError
from sparkgenre.training.selection import Membership
from sparkgenre.training.work import Track

DEFAULT_FOLDS = 5
SIDES = ("train", "test")
Split = Literal["artist", "random", "column"]
Fold = tuple[list[Track], list[Track]]  # train, test


class Label(NamedTuple):
    path: str
    genres: tuple[str, ...]
    artist: str | None = None
    split: str | None = None
    stands_for: float = 1.0


T = TypeVar("T", Track, Label)


def as_labels(rows: pa.Table) -> list[Label]:
    return [Label(**row | {"genres": tuple(row["genres"])}) for row in rows.select(Label._fields).to_pylist()]


def choose_split(labels: Sequence[Label], asked: Split | None, folds: int) -> Split:
    """The split to use, which by default keeps artists apart if any is known. Fails before any audio is read."""
    knows_artists = any(label.artist for label in labels)
    split = asked or ("artist" if knows_artists else "random")
    if split == "column":
        require_both_sides(label.split for label in labels)
        return split
    if split == "artist" and not knows_artists:
        raise InputError("--split artist needs artists, from an `artist` column in the labels or from --labels tags")
    groups = len(set(Membership.of(labels).performers)) if split == "artist" else len(labels)
    if not 2 <= folds <= groups:
        raise InputError(
            f"--folds must be from 2 to {groups}, the number of {'artists' if split == 'artist' else 'tracks'}"
        )
    return split


def require_both_sides(splits: Iterable[str | None]) -> None:
    if not set(SIDES) <= set(splits):
        raise InputError("--split column needs a `split` column in the labels, with both train and test rows")


def representative(folds: list[tuple[list[T], list[T]]]) -> list[tuple[list[T], list[T]]]:
    """Folds that do not test the tracks which only fill up a rare genre, so that figures describe the library."""
    return [(train, drawn) for train, test in folds if (drawn := [track for track in test if track.stands_for])]


def make_folds(tracks: Sequence[T], split: Split, *, folds: int, seed: int) -> list[tuple[list[T], list[T]]]:
    """Folds in which genres keep their proportions as nearly as artists allow. A fold with no test track is dropped."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    if split == "column":
        pairs = [[[i for i, track in enumerate(tracks) if track.split == side] for side in SIDES]]
    else:
        members = Membership.of(tracks)
        kind = StratifiedGroupKFold if split == "artist" else StratifiedKFold
        try:
            with warnings.catch_warnings(action="ignore"):  # of a genre with fewer tracks than folds, which is fine
                splitter = kind(folds, shuffle=True, random_state=seed)
                pairs = list(splitter.split(members.strata, members.strata, _numbered(members.performers)))
        except ValueError:
            raise InputError(f"no genre has enough usable tracks for {folds} folds; lower --folds") from None
    return [([tracks[i] for i in train], [tracks[i] for i in test]) for train, test in pairs if len(test)]


def _numbered(names: np.ndarray) -> np.ndarray:
    """Numbers in order of first appearance, so that the folds do not depend on where the library lies."""
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])
