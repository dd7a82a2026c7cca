"""Which tracks an evaluation tests when there are more labels than it needs."""

from collections import Counter
from types import SimpleNamespace

import pyarrow as pa
import pytest

from sparkgenre.errors import InputError
from sparkgenre.evaluation.evaluate import evaluate_recipe
from sparkgenre.evaluation.folds import files_for_folds
from sparkgenre.evaluation.splits import as_labels, make_folds, representative
from sparkgenre.library.labels import LABEL_SCHEMA
from sparkgenre.model.recipe import load_recipe
from sparkgenre.training import train, trainer
from sparkgenre.training.labelling import LabelSource, draw_rows
from sparkgenre.training.summary import LabelSummary
from tests.conftest import SMALL_RECIPE
from tests.training.test_odd_labels import InProcess

COUNTS = {"fado": 20, "jazz": 980, "pop": 9000}
GENRES = [genre for genre, count in COUNTS.items() for _ in range(count)]
LABELS = pa.Table.from_pylist(
    [
        {"path": f"/{number:05}", "genres": [genre], "split": "train" if number % 50 else "test"}
        for number, genre in enumerate(GENRES)
    ],
    LABEL_SCHEMA,
)


def folds_of(split, monkeypatch):
    monkeypatch.setattr(train, "find_files", lambda cluster, rows, *_, **__: rows)
    recipe, summary = load_recipe("fast", {"max_tracks": 600}), LabelSummary()
    rows, _ = files_for_folds(SimpleNamespace(), LABELS, recipe, summary, split, 5)
    assert len(rows) + summary.not_needed == len(LABELS)
    return representative(make_folds(as_labels(rows), split, folds=5, seed=0))


def genres_of(tracks):
    return Counter(track.genres[0] for track in tracks)


def test_folds_test_the_librarys_proportions_and_still_learn_its_rare_genres(monkeypatch):
    folds = folds_of("random", monkeypatch)
    tested = genres_of(track for _, test in folds for track in test)
    assert (tested.total(), tested["pop"]) == (600, pytest.approx(540, abs=25))
    assert [genres_of(learned)["fado"] for learned, _ in folds] == [16] * 5


def test_a_few_test_rows_are_all_tested_however_many_train_rows_there_are(monkeypatch):
    ((learned, tested),) = folds_of("column", monkeypatch)
    assert (len(learned), len(tested)) == (600, 200)


def test_a_trained_model_is_tested_on_the_librarys_proportions():
    tested = genres_of(as_labels(draw_rows(LABELS, LabelSummary(), limit=600, seed=0)))
    assert (tested.total(), tested["pop"]) == (600, pytest.approx(540, abs=25))


def test_a_folds_dictionary_learns_from_no_more_tracks_than_trainings_would(library, tmp_path, monkeypatch):
    counts, learn = [], trainer.learn
    monkeypatch.setattr(trainer, "learn", lambda *given: counts.append(len(given[-1])) or learn(*given))
    rows = [{"path": str(path), "genre": path.parent.name} for path in library.glob("*/0[0-3].wav")]
    choice = train.RecipeChoice(SMALL_RECIPE, {"classifier.reads": "vector", "dictionary_tracks": 6})
    evaluate_recipe(InProcess(), LabelSource(pa.Table.from_pylist(rows)), tmp_path / "report", choice, folds=2)
    assert counts == [6, 6]


def test_test_rows_that_are_all_unreadable_give_a_message(library, tmp_path):
    (tmp_path / "broken.wav").write_text("not audio")
    rows = [{"path": str(path), "genre": path.parent.name, "split": "train"} for path in library.glob("*/00.wav")]
    rows.append({"path": str(tmp_path / "broken.wav"), "genre": "metal", "split": "test"})
    source, choice = LabelSource(pa.Table.from_pylist(rows)), train.RecipeChoice(SMALL_RECIPE, {"min_tracks": 1})
    with pytest.raises(InputError, match="none of the test tracks"):
        evaluate_recipe(InProcess(), source, tmp_path / "report", choice, split="column")
