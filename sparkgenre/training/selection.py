"""Which labelled tracks training uses and holds out. Everything is decided from labels and counts, not from audio."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FOLDS = 5


class Labelled(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def genres(self) -> tuple[str, ...]: ...
    @property
    def artist(self) -> str | None: ...


T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
L = TypeVar("L", bound=Labelled)


@dataclass(frozen=True)
class Membership:
    """Tracks' genres and artists as numbers. Track `tracks[i]` has the genre `genres[numbers[i]]`."""

    genres: tuple[str, ...]
    tracks: np.ndarray
    numbers: np.ndarray
    performers: np.ndarray  # for each track, its artist's number, or one of its own if no artist is known

    @classmethod
    def of(cls, rows: pa.Table | Sequence[Labelled]) -> Self:
        if not isinstance(rows, pa.Table):
            columns = {"genres": [row.genres for row in rows], "artist": [row.artist for row in rows]}
            rows = pa.table(columns, pa.schema({"genres": pa.list_(pa.string()), "artist": pa.string()}))
        names = pc.list_flatten(rows["genres"])
        genres = names.unique().sort()
        artists = pc.index_in(rows["artist"], rows["artist"].unique().drop_null()).fill_null(-1).to_numpy()
        return cls(
            tuple(genres.to_pylist()),
            np.repeat(np.arange(len(rows)), pc.list_value_length(rows["genres"]).to_numpy()),
            pc.index_in(names, genres).to_numpy(),
            np.where(artists < 0, len(rows) + np.arange(len(rows)), artists),
        )

    def __len__(self) -> int:
        return len(self.performers)

    @property
    def exclusive(self) -> bool:
        """Whether every track has exactly one genre."""
        return np.array_equal(self.tracks, np.arange(len(self)))

    @cached_property
    def strata(self) -> np.ndarray:
        """The number of each track's rarest genre, or `len(genres)` if it has none."""
        order = np.append(np.argsort(self.counts(), kind="stable"), len(self.genres))
        ranks = np.full(len(self), len(self.genres))
        np.minimum.at(ranks, self.tracks, np.argsort(order)[self.numbers])
        return order[ranks]

    def counts(self, among: np.ndarray | None = None) -> np.ndarray:
        """The tracks of each genre, of all or of those that the mask `among` marks."""
        numbers = self.numbers if among is None else self.numbers[among[self.tracks]]
        return np.bincount(numbers, minlength=len(self.genres))

    def having(self, genres: np.ndarray) -> np.ndarray:
        """A mask of the tracks that have any of the genres in the mask `genres`."""
        return np.bincount(self.tracks[genres[self.numbers]], minlength=len(self)) > 0

    def targets(self) -> np.ndarray:
        """(tracks, genres) booleans."""
        targets = np.zeros((len(self), len(self.genres)), bool)
        targets[self.tracks, self.numbers] = True
        return targets

    def stands_for(self, sample: np.ndarray) -> np.ndarray:
        """For each track in `sample`, how many of its stratum it represents."""
        strata = self.strata[sample]
        return np.bincount(self.strata)[strata] / np.bincount(strata)[strata]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def by_genre(tracks: Iterable[L]) -> dict[str, list[L]]:
    """A track is listed under each of its genres."""
    pairs = grouped(((genre, track) for track in tracks for genre in track.genres), lambda pair: pair[0])
    return {genre: [track for _, track in pairs[genre]] for genre in sorted(pairs)}


def shuffled(items: Iterable[T], random: np.random.Generator) -> list[T]:
    pool = list(items)
    return [pool[index] for index in random.permutation(len(pool))]


def fair_shares(wanted: Mapping[K, int], budget: int) -> dict[K, int]:
    """Divide `budget` evenly, passing on what those who want less leave over. Of equals, the last get the remainder."""
    shares = {}
    for served, key in enumerate(sorted(wanted, key=wanted.__getitem__)):
        shares[key] = min(wanted[key], budget // (len(wanted) - served))
        budget -= shares[key]
    return shares


def choose(members: Membership, *, limit: int, seed: int, always: np.ndarray | None = None) -> np.ndarray:
    """The numbers of `limit` tracks, evenly over genres and, within each, from as many artists as possible.

    Those in the mask `always` go first, and are taken even beyond their genre's share.
    """
    if len(members) <= limit:
        return np.arange(len(members))
    always = np.zeros(len(members), bool) if always is None else always
    order = np.random.default_rng(seed).permutation(len(members))
    strata = members.strata[order]
    turns = np.where(always[order], -1, _occurrences(strata * 2 * len(members) + members.performers[order]))
    order = order[np.argsort(turns, kind="stable")]
    shares = fair_shares(dict(enumerate(np.bincount(strata).tolist())), limit)
    quotas = np.array([shares[stratum] for stratum in range(len(shares))])
    return np.sort(order[(_occurrences(members.strata[order]) < quotas[members.strata[order]]) | always[order]])


def choose_tracks(tracks: Sequence[L], *, limit: int, seed: int) -> list[L]:
    return [tracks[index] for index in choose(Membership.of(tracks), limit=limit, seed=seed)]


def hold_outs(members: Membership, *, most: int, seed: int) -> Iterator[np.ndarray]:
    """Disjoint masks of about a fifth of each genre, or of about `most` tracks if that is less.

    Each holds whole artists if most genres allow that, and never over half of a genre.
    """
    folds = max(FOLDS, len(members) // most)
    for groups in (members.performers, np.arange(len(members))):
        masks = _folds(members, groups, folds, seed)
        first = next(masks)
        if 2 * np.count_nonzero(members.counts(first)) >= len(members.genres):
            break
    yield from (mask for each in ([first], masks) for mask in each if mask.any())


def _folds(members: Membership, groups: np.ndarray, folds: int, seed: int) -> Iterator[np.ndarray]:
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    turns = np.empty(len(first), np.int64)
    turns[order] = _occurrences(members.strata[first[order]])
    for fold in range(folds):
        held = turns[groups] % folds == fold
        needed = held & members.having(2 * members.counts(held) > members.counts())
        yield held & ~np.isin(groups, groups[needed])


def _occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, how many times it has occurred before."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts
