"""Measuring a recipe by cross-validation, or trained models on tracks that are new to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.compute.threads import limited_threads
from sparkgenre.errors import InputError
from sparkgenre.evaluation.folds import extract_for_folds, most_tracks, predict_folds
from sparkgenre.evaluation.paired import paired_comparison
from sparkgenre.evaluation.predictions import predict, prediction_table
from sparkgenre.evaluation.report import REPORT_FILES, write_report
from sparkgenre.evaluation.splits import DEFAULT_FOLDS, Split, make_folds, representative
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.files.outputs import output_folder
from sparkgenre.files.spelling import Location
from sparkgenre.library.genres import GenreMap, genre_key
from sparkgenre.library.labels import respell
from sparkgenre.tagging.model import Model
from sparkgenre.training.extract import extract
from sparkgenre.training.labelling import LabelSource, draw_rows, find_files, genres_meant
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.train import Announce, RecipeChoice, reporting
from sparkgenre.training.vectors import Gathering
from sparkgenre.training.work import Work, work_folder

_TRAINED_ON = "the model was trained on it"


def evaluate_recipe(
    cluster: Cluster,
    source: LabelSource,
    report: Location,
    choice: RecipeChoice,
    *,
    split: Split | None = None,
    folds: int = DEFAULT_FOLDS,
    work: Location | None = None,
    announce: Announce = lambda line: None,
) -> dict[str, Any]:
    """Extract once, train from nothing inside every fold, write the report, and return its metrics."""
    (recipe, framer), summary = choice.load(), LabelSummary()
    folder = output_folder(report, files=REPORT_FILES, inputs=source.inputs)
    with work_folder(work, beside=folder) as stages:
        trainer, tracks, split = extract_for_folds(
            cluster, stages, recipe, framer, source, summary, split=split, folds=folds, announce=announce
        )
        divided = representative(make_folds(tracks, split, folds=folds, seed=recipe.seed))
        model, predictions = predict_folds(trainer, divided, announce)
        return write_report(folder, predictions, model, split=split, labels=vars(summary))


def evaluate_model(
    cluster: Cluster,
    source: LabelSource,
    report: Location,
    model: Location,
    *,
    against: Location | None = None,
    table: Location | None = None,
    work: Location | None = None,
    announce: Announce = lambda line: None,
) -> dict[str, Any]:
    """Score `model`, and `against` on the same tracks. `table` supplies the vectors that it has."""
    models, summary = [Model.load(each) for each in (model, against) if each], LabelSummary()
    folder, new = output_folder(report, files=REPORT_FILES, inputs=source.inputs), models[0]
    store = locations.canonical(table) if table else None
    with work_folder(work, beside=folder) as stages:
        with reporting(summary, announce):
            labels = source.read(cluster, summary, new.genre_map)
            models = [_named_by(each, labels.genre_map, new.genres) for each in models]
            rows = respell(labels.rows, [genre for each in models for genre in each.genres])
            for each in models:
                rows = _unseen(rows, each.seen.has_paths(rows), summary)
            rows = draw_rows(rows, summary, limit=most_tracks(new.recipe), seed=new.recipe.seed)
            rows = find_files(cluster, rows, summary, keep_absent=bool(table))
            tables = []
            for each in models:
                tables.append(_predict(cluster, stages, each, rows, store, summary))
                rows = rows.filter(pc.is_in(rows["path"], tables[-1]["path"]))
            predictions = tables[0].filter(pc.is_in(tables[0]["path"], rows["path"]))
            summary.use(rows)
        paired = paired_comparison(predictions, tables[1]) | {"model_id": models[1].id} if against else None
        return write_report(folder, predictions, new, split=None, labels=vars(summary), against=paired)


def _named_by(model: Model, genre_map: GenreMap, spellings: Sequence[str]) -> Model:
    """`model`, calling its genres what the labels do, so that it is not marked wrong for a synonym."""

    def renamed(genre: str) -> str:
        meant = genres_meant(genre, genre_map)
        return meant[0] if meant and genre_key(genre) not in map(genre_key, meant) else genre

    names = pa.table({"genre": list(map(renamed, model.genres))})
    genres = tuple(respell(names, spellings)["genre"].to_pylist())
    return replace(model, classifier=replace(model.classifier, genres=genres))


def _predict(
    cluster: Cluster, work: Work, model: Model, rows: pa.Table, table: str | None, summary: LabelSummary
) -> pa.Table:
    """A training file that was moved or copied is known by its content, and left out."""
    if not model.classifies_vectors:
        tracks = extract(cluster, work, model.recipe, model.embedder.framer, rows, summary)
        predictions = predict(cluster, model, tracks)
        return _unseen(predictions, model.seen.has_tracks(track.digest for track in tracks), summary)
    gathering = Gathering(model.embedder, rows)
    if table:
        gathering.add_stored(table)
    gathering.add_decoded(cluster, work, summary)
    heard, vectors = gathering.result()
    with limited_threads(1):  # as when tagging
        scores = model.classifier.scores_of_each(vectors[:]) if len(heard) else np.zeros((0, len(model.genres)))
    return _unseen(prediction_table(model, heard, scores), model.seen.has_vectors(vectors), summary)


def _unseen(rows: pa.Table, seen: Sequence[bool] | np.ndarray, summary: LabelSummary) -> pa.Table:
    summary.leave_out(_TRAINED_ON, rows["path"].filter(seen).to_pylist())
    if np.all(seen):
        raise InputError("nothing to score: no usable labelled track is new to the model")
    return rows.filter(np.logical_not(seen))
