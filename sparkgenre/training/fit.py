"""Stage 4: fit and calibrate the classifier, on the driver."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from sparkgenre.classifiers.calibration import OneGenre, SeveralGenres
from sparkgenre.compute.threads import limited_threads
from sparkgenre.library.genres import GenreMap
from sparkgenre.model.classifier import Classifier
from sparkgenre.model.embedder import Embedder
from sparkgenre.model.fusion import Fusion
from sparkgenre.training.selection import FOLDS, Membership, hold_outs
from sparkgenre.training.usable import taught_contents
from sparkgenre.training.vectors import Embedded

_ENOUGH_HELD = 5000  # tracks, over all folds
_MOST_HELD = 20_000
_MOST_REFITTED = 200_000  # above this, the held tracks are too few to be worth a second fit
_SCORED_AT_ONCE = 2000


def fit_windows(
    embedder: Embedder, genre_map: GenreMap, rows: pa.Table, windows: np.ndarray, counts: np.ndarray
) -> Classifier:
    """Not yet calibrated. Track i gave the next `counts[i]` of `windows`."""
    members = Membership.of(rows)
    weights = np.repeat(_track_weights(members) / counts, counts)
    fusion = _fit(embedder, windows, np.repeat(members.targets(), counts, axis=0), weights / weights.mean())
    return _classifier(fusion, members, rows, genre_map)


def fit_vectors(embedder: Embedder, genre_map: GenreMap, embedded: Embedded) -> Classifier:
    """Calibrated on votes for tracks, and where possible artists, that the voting classifier did not learn from."""
    rows, vectors = embedded
    members = Membership.of(rows)
    targets, weights, corrected = members.targets(), _track_weights(members), rows["corrected"].to_numpy()
    refit = np.count_nonzero(~corrected) <= _MOST_REFITTED

    def fit(among: np.ndarray) -> Fusion:
        return _fit(embedder, vectors.subset(among), targets[among], weights[among])

    fusion, masks = None, []
    votes: list[np.ndarray] = []
    folds = hold_outs(members, most=_MOST_HELD, seed=embedder.recipe.seed)
    for mask in islice(folds, -(-FOLDS * _ENOUGH_HELD // len(rows)) if embedder.recipe.calibrate else 0):
        if not refit:  # this fit is the model, which must learn every correction
            mask &= ~corrected
        fusion = fit(np.flatnonzero(~mask))
        masks.append(mask)
        with limited_threads(1):
            for batch in np.split(np.flatnonzero(mask), range(_SCORED_AT_ONCE, mask.sum(), _SCORED_AT_ONCE)):
                votes.extend(fusion.votes(vectors[batch], exclusive=members.exclusive)[:, None])
    if refit or fusion is None:
        fusion = fit(np.arange(len(rows)))
    classifier = _classifier(fusion, members, rows, genre_map)
    if not masks:
        return classifier
    _, held = np.nonzero(masks)
    return calibrated(classifier, votes, targets[held], rows["stands_for"].to_numpy()[held] * members.stands_for(held))


def calibrated(
    classifier: Classifier, votes: Sequence[np.ndarray], targets: np.ndarray, stands_for: np.ndarray
) -> Classifier:
    """From each held-out track's (windows or 1, genres) votes, its genres, and how many labels it represents."""
    with limited_threads(1):
        if classifier.exclusive:
            return replace(classifier, calibration=OneGenre.fit(votes, targets.argmax(axis=1)))
        decisions = np.array([each.mean(axis=0) for each in votes])
        return replace(classifier, calibration=SeveralGenres.fit(decisions, targets, stands_for))


def _fit(embedder: Embedder, matrix: Any, targets: np.ndarray, weights: np.ndarray) -> Fusion:
    with limited_threads(1):  # the same numbers whatever the driver's cores
        return Fusion.fit(embedder, matrix, targets, weights)


def _classifier(fusion: Fusion, members: Membership, rows: pa.Table, genre_map: GenreMap) -> Classifier:
    genres = members.genres
    ancestors = [[genres.index(each) for each in genre_map.ancestors(genre) if each in genres] for genre in genres]
    calibration = OneGenre.unfitted() if members.exclusive else SeveralGenres.unfitted(len(genres))
    parents = np.array([each[0] if each else -1 for each in ancestors])
    return Classifier(genres, fusion, calibration, parents, taught_contents(members, rows["content"]))


def _track_weights(members: Membership) -> np.ndarray:
    """An artist's weight in a genre grows only with the root of their tracks. Exclusive genres weigh the same."""
    pairs = members.strata * 2 * len(members) + members.performers
    _, groups, output = np.unique(pairs, return_inverse=True, return_counts=True)
    weights = output[groups] ** -0.5
    return weights / np.bincount(members.strata, weights)[members.strata] if members.exclusive else weights
