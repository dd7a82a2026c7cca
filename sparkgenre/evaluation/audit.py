"""Checking labels: labels.csv has the most doubtful first, and repeats.csv the copies among the labelled tracks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkgenre.catalogue.copies import Copies, find_copies
from sparkgenre.catalogue.projection import SAMPLE_TRACKS, Projection
from sparkgenre.evaluation.folds import extract_for_folds, predict_folds
from sparkgenre.evaluation.splits import DEFAULT_FOLDS, Fold, Split, make_folds
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.files.outputs import output_folder
from sparkgenre.files.spelling import Location
from sparkgenre.model.recipe import ClassifierSettings
from sparkgenre.table.row_files import write_rows
from sparkgenre.training.labelling import LabelSource
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.train import Announce, RecipeChoice
from sparkgenre.training.trainer import Trainer
from sparkgenre.training.work import Track, work_folder

Rows = list[dict[str, Any]]
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_SCHEMAS = {
    "labels.csv": pa.schema(
        {"rank": _WHOLE, "path": _TEXT, "genre": _TEXT, "predicted": _TEXT, "label_score": _REAL}
        | {"predicted_score": _REAL, "artist": _TEXT, "group": _WHOLE, "note": _TEXT, "genres": pa.list_(_TEXT)}
    ),
    "repeats.csv": pa.schema(
        {"group": _WHOLE, "path": _TEXT, "genre": _TEXT, "artist": _TEXT, "labels_differ": pa.bool_()}
        | {"same_as": _TEXT, "match": _TEXT, "similarity": _REAL, "offset_s": _REAL}
    ),
}
_UNJUDGED = "not judged: its fold had too few other tracks of its genre to learn from"


class Audit(NamedTuple):
    folder: str
    labels: Rows
    repeats: Rows
    summary: LabelSummary  # which tracks were looked at
    unread: dict[str, list[str]]  # likely copies whose audio could not be compared, by reason


def audit(
    cluster: Cluster,
    source: LabelSource,
    report: Location,
    choice: RecipeChoice,
    *,
    split: Split | None = None,
    folds: int = DEFAULT_FOLDS,
    work: Location | None = None,
    announce: Announce = lambda line: None,
) -> Audit:
    """Score each labelled track by a model that heard neither it nor a copy of it, and write both files."""
    recipe, framer = choice.load()
    if not recipe.reads_vector and "calibrate" not in choice.settings:
        recipe = recipe.model_copy(update={"calibrate": False})  # it would double the training
    folder, summary = output_folder(report, files=tuple(_SCHEMAS), inputs=source.inputs), LabelSummary()
    with work_folder(work, beside=folder) as stages:
        trainer, tracks, split = extract_for_folds(
            cluster, stages, recipe, framer, source, summary, split=split, folds=folds, announce=announce
        )
        announce(f"Looking for repeated recordings among {len(tracks):,} tracks.")
        copies = _copies_among(trainer, tracks)
        divided = folds_without_repeats(tracks, copies.groups, split, folds=folds, seed=recipe.seed)
        repeats = _repeat_rows(tracks, copies)
        labels = label_rows(predict_folds(trainer, divided, announce)[1], repeats)
        for (name, schema), rows in zip(_SCHEMAS.items(), (labels, repeats), strict=True):
            write_rows(locations.join(folder, name), schema, [pa.Table.from_pylist(rows, schema)])
    return Audit(folder, labels, repeats, summary, copies.unread)


def folds_without_repeats(
    tracks: Sequence[Track], groups: list[list[int]], split: Split, *, folds: int, seed: int
) -> list[Fold]:
    """Each group of repeats goes where one of its tracks goes, so that none vouches for another's label."""
    leaders = {track: track for track in tracks}
    for group in groups:
        members = [tracks[index] for index in group]
        leaders |= dict.fromkeys(members, max(members, key=lambda track: split == "column" and track.split == "test"))
    divided = make_folds([track for track in tracks if leaders[track] == track], split, folds=folds, seed=seed)
    tested = [set(test) for _, test in divided]
    return [([t for t in tracks if leaders[t] not in own], [t for t in tracks if leaders[t] in own]) for own in tested]


def label_rows(predictions: pa.Table, repeats: Rows) -> Rows:
    """Tracks by the probability of their least likely label, the lowest first, and then those that were not judged."""
    repeat_of = {row["path"]: row for row in repeats}
    judged: Rows = []
    unjudged: Rows = []
    for row in predictions.sort_by("path").to_pylist():
        scores, repeat = dict(row["scores"]), repeat_of.get(row["path"], {})
        row |= {"group": repeat.get("group"), "predicted_score": round(row["confidence"], 4)}
        if learned := [genre for genre in row["genres"] if genre in scores]:
            genre = min(learned, key=scores.__getitem__)
            note = "a repeat has another label" if repeat.get("labels_differ") else None
            judged.append(row | {"genre": genre, "label_score": scores[genre], "note": note})
        else:
            unjudged.append(row | {"rank": None, "label_score": None, "note": _UNJUDGED})
    judged.sort(key=lambda row: row["label_score"])
    ranked = [row | {"rank": rank, "label_score": round(row["label_score"], 4)} for rank, row in enumerate(judged, 1)]
    return ranked + unjudged


def _copies_among(trainer: Trainer, tracks: Sequence[Track]) -> Copies:
    """The embedder that makes these vectors has seen every label, so no fold uses it."""
    recipe = trainer.recipe.model_copy(update={"classifier": ClassifierSettings(reads="vector")})
    embedder, analysed, found = replace(trainer, recipe=recipe).embed(tracks)
    by_track, unanalysed = dict(zip(analysed, found, strict=True)), np.zeros(embedder.width, np.int8)
    vectors = np.array([by_track.get(track, unanalysed) for track in tracks])
    sample = slice(None, None, -(-len(tracks) // SAMPLE_TRACKS))
    projection = Projection.learn(vectors[sample], ["; ".join(track.genres) for track in tracks[sample]])
    paths, points = pa.chunked_array([[track.path for track in tracks]]), projection.project(vectors)
    return find_copies(
        trainer.cluster, trainer.work.location, paths, [points.astype(np.float16)], np.arange(len(paths))
    )


def _repeat_rows(tracks: Sequence[Track], copies: Copies) -> Rows:
    """A row for each repeated track, with its closest match. Groups whose labels differ come first."""
    groups = [(len({tracks[index].genres for index in group}) > 1, group) for group in copies.groups]
    return [
        {
            "group": number,
            "path": tracks[index].path,
            "genre": "; ".join(tracks[index].genres),
            "artist": tracks[index].artist,
            "labels_differ": differ,
            "same_as": tracks[copies.closest[index].second].path,
            **copies.closest[index].columns(),
        }
        for number, (differ, group) in enumerate(sorted(groups, key=lambda pair: not pair[0]), 1)
        for index in group
    ]
