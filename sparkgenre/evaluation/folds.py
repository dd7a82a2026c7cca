"""From a labelled library to extracted tracks, and from folds of those to predictions."""

from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.evaluation.predictions import train_and_predict
from sparkgenre.evaluation.splits import DEFAULT_FOLDS, SIDES, Fold, Split, as_labels, choose_split, require_both_sides
from sparkgenre.execution.cluster import Cluster
from sparkgenre.model.frames import Framer
from sparkgenre.model.recipe import Recipe
from sparkgenre.tagging.model import Model
from sparkgenre.training.extract import extract
from sparkgenre.training.labelling import LabelSource, choose_rows, draw_rows
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.train import Announce, learnable_files, reporting
from sparkgenre.training.trainer import Trainer
from sparkgenre.training.usable import without_small_genres
from sparkgenre.training.work import Track, Work, among, as_rows

_ENOUGH_TRACKS = 20_000  # to measure accuracy within about half a point
_EVEN_TRACKS = 5000  # shared among the genres: the least that each has to learn from, however rare it is


class ForFolds(NamedTuple):
    trainer: Trainer
    tracks: list[Track]
    split: Split


def most_tracks(recipe: Recipe) -> int:
    """How many tracks an evaluation tests."""
    if recipe.reads_vector:
        return min(recipe.max_tracks, max(recipe.dictionary_tracks, _ENOUGH_TRACKS))
    return recipe.max_tracks


def files_for_folds(
    cluster: Cluster, labels: pa.Table, recipe: Recipe, summary: LabelSummary, split: Split | None, folds: int
) -> tuple[pa.Table, Split]:
    """The files to use, and the split. An impossible split is refused here, before any audio is read."""
    sample = _sample_each_side if split == "column" else partial(draw_rows, evenly=_EVEN_TRACKS)
    rows = learnable_files(cluster, labels, recipe, summary, limit=most_tracks(recipe), sample=sample)
    return rows, choose_split(as_labels(rows), split, folds)


def _sample_each_side(rows: pa.Table, summary: LabelSummary, *, limit: int, seed: int) -> pa.Table:
    """Apart, so that a few test rows are all tested however many train rows there are."""
    require_both_sides(rows["split"].unique().to_pylist())
    neither = pc.invert(pc.is_in(rows["split"], pa.array(SIDES)))
    summary.leave_out("its split is neither train nor test", rows["path"].filter(neither).to_pylist())
    train, test = (rows.filter(pc.equal(rows["split"], side)) for side in SIDES)
    return pa.concat_tables(
        [choose_rows(train, summary, limit=limit, seed=seed), draw_rows(test, summary, limit=limit, seed=seed)]
    )


def extract_usable(trainer: Trainer, rows: pa.Table) -> list[Track]:
    """Tracks that are not music stay, to be tested. Each fold's training leaves them out."""
    summary = trainer.summary
    tracks = extract(trainer.cluster, trainer.work, trainer.recipe, trainer.framer, rows, summary)
    usable = without_small_genres(as_rows(tracks), trainer.recipe.min_tracks, summary)
    summary.use(usable)
    return among(tracks, usable)


def extract_for_folds(
    cluster: Cluster,
    work: Work,
    recipe: Recipe,
    framer: Framer,
    source: LabelSource,
    summary: LabelSummary,
    *,
    split: Split | None = None,
    folds: int = DEFAULT_FOLDS,
    announce: Announce = lambda line: None,
) -> ForFolds:
    with reporting(summary, announce):
        labels = source.read(cluster, summary)
        rows, split = files_for_folds(cluster, labels.rows, recipe, summary, split, folds)
        trainer = Trainer(cluster, work, recipe, framer, labels.genre_map, summary)
        return ForFolds(trainer, extract_usable(trainer, rows), split)


def predict_folds(
    trainer: Trainer, folds: list[Fold], announce: Announce = lambda line: None
) -> tuple[Model, pa.Table]:
    """The last fold's model, and every fold's predictions."""
    if not folds:
        raise InputError("none of the test tracks is usable")
    tables = []
    for fold, (train, test) in enumerate(folds):
        announce(f"Fold {fold + 1} of {len(folds)}: training on {len(train):,} tracks, testing {len(test):,}.")
        model, table = train_and_predict(trainer, train, test, fold=fold)
        tables.append(table)
    return model, pa.concat_tables(tables)
