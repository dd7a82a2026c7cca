"""Scores of a table of predictions. Every rate is a fraction."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix

_BINS = 10
_THRESHOLDS = np.arange(20) / 20


def measure(predictions: pa.Table) -> dict[str, Any]:
    """`predictions` has `genre` (the label), `predicted`, `confidence` and `fold`."""
    truth, predicted, confidence, fold = (
        predictions[name].to_numpy() for name in ("genre", "predicted", "confidence", "fold")
    )
    right = truth == predicted
    genres = sorted({*truth, *predicted})
    confusion = confusion_matrix(truth, predicted, labels=genres) if len(genres) > 1 else np.array([[len(truth)]])
    per_genre = {genre: _genre_scores(confusion, index) for index, genre in enumerate(genres)}
    labelled = [scores for scores in per_genre.values() if scores["tracks"]]
    bins = calibration_bins(confidence, right)
    return {
        "tracks": len(right),
        "accuracy": float(right.mean()),
        "accuracy_interval": interval(int(right.sum()), len(right)),
        "balanced_accuracy": float(np.mean([scores["recall"] for scores in labelled])),
        "macro_f1": float(np.mean([scores["f1"] for scores in labelled])),
        "calibration_error": sum(b["tracks"] * abs(b["accuracy"] - b["confidence"]) for b in bins) / len(right),
        "fold_accuracies": [float(right[fold == each].mean()) for each in np.unique(fold)],
        "per_genre": per_genre,
        "genres": genres,
        "confusion": confusion.tolist(),
        "calibration": bins,
        "coverage": [
            {"threshold": float(threshold), "coverage": float(kept.mean()), "accuracy": float(right[kept].mean())}
            for threshold in _THRESHOLDS
            if (kept := confidence >= threshold).any()
        ],
    }


def interval(hits: int, trials: int) -> list[float]:
    """Wilson's 95% interval."""
    return list(map(float, binomtest(hits, trials).proportion_ci(method="wilson"))) if trials else [0.0, 1.0]


def calibration_bins(confidence: np.ndarray, right: np.ndarray) -> list[dict[str, float]]:
    """Tracks, mean confidence and accuracy in each tenth of the confidence range that has any."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    members = [bins == each for each in np.unique(bins)]
    return [
        {"tracks": int(own.sum()), "confidence": float(confidence[own].mean()), "accuracy": float(right[own].mean())}
        for own in members
    ]


def _genre_scores(confusion: np.ndarray, index: int) -> dict[str, Any]:
    hits, tracks, tagged = int(confusion[index, index]), int(confusion[index].sum()), int(confusion[:, index].sum())
    return {
        "tracks": tracks,
        "recall": hits / max(tracks, 1),
        "recall_interval": interval(hits, tracks),
        "precision": hits / max(tagged, 1),
        "precision_interval": interval(hits, tagged),
        "f1": 2 * hits / (tracks + tagged),
    }
