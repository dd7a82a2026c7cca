import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as reference

from sparkgenre.evaluation.metrics import interval, measure


def table(genres, predicted, confidence):
    folds = np.arange(len(genres)) % 2
    return pa.table({"genre": list(genres), "predicted": list(predicted), "confidence": confidence, "fold": folds})


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = random.choice(list("abcd"), 300, p=[0.7, 0.2, 0.07, 0.03])
    predicted = np.where(random.random(300) < 0.6, truth, random.choice(list("abce"), 300))
    predicted[predicted == "d"] = "a"  # so d is never a tag, and e is never a label
    measured = measure(table(truth, predicted, random.random(300)))

    assert measured["genres"] == list("abcde")
    assert measured["confusion"] == reference.confusion_matrix(truth, predicted).tolist()
    assert measured["accuracy"] == pytest.approx(reference.accuracy_score(truth, predicted))
    labelled = {"labels": list("abcd"), "average": "macro"}
    assert measured["balanced_accuracy"] == pytest.approx(reference.recall_score(truth, predicted, **labelled))
    assert measured["macro_f1"] == pytest.approx(reference.f1_score(truth, predicted, **labelled))
    folds = [reference.accuracy_score(truth[fold::2], predicted[fold::2]) for fold in (0, 1)]
    assert measured["fold_accuracies"] == pytest.approx(folds)
    expected = reference.precision_recall_fscore_support(truth, predicted, zero_division=0)
    for name, values in zip(("precision", "recall", "f1", "tracks"), expected, strict=True):
        assert [scores[name] for scores in measured["per_genre"].values()] == pytest.approx(values)


def test_calibration_error_is_the_gap_in_each_tenth_weighted_by_its_tracks():
    measured = measure(table("aaaaaa", "aabaab", [1.0, 0.95, 0.9, 0.62, 0.68, 0.15]))
    gaps = 3 * (0.95 - 2 / 3) + 2 * (1 - 0.65) + 1 * (0.15 - 0)
    assert measured["calibration_error"] == pytest.approx(gaps / 6)
    assert [each["tracks"] for each in measured["calibration"]] == [1, 2, 3]


def test_a_threshold_keeps_the_tracks_at_or_above_it():
    points = measure(table("aaaa", "abab", [0.8, 0.5, 0.5, 0.2]))["coverage"]
    kept = {point["threshold"]: (point["coverage"], point["accuracy"]) for point in points}
    assert (kept[0], kept[0.5], kept[0.55]) == ((1, 0.5), (0.75, pytest.approx(2 / 3)), (0.25, 1))
    assert max(kept) == 0.8


def test_intervals_follow_wilsons_formula():
    hits, trials, z = 81, 263, 1.959964
    centre = (hits + z**2 / 2) / (trials + z**2)
    half = z * np.sqrt(hits * (trials - hits) / trials + z**2 / 4) / (trials + z**2)
    assert interval(hits, trials) == pytest.approx([centre - half, centre + half])
    assert interval(0, 0) == [0, 1]


def test_one_track_gives_plain_finite_json():
    assert json.loads(json.dumps(measure(table("a", "a", [1.0])), allow_nan=False))["accuracy"] == 1
