"""Predictions for labelled tracks from a model that did not see them."""

import operator
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparkgenre.errors import InputError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.model.classifier import Tag
from sparkgenre.tagging.model import Model
from sparkgenre.training.score import score
from sparkgenre.training.selection import by_genre
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.trainer import Trainer
from sparkgenre.training.usable import without_stray_non_music
from sparkgenre.training.work import Track, among, as_rows

NOT_MUSIC, NO_GENRE = "(not music)", "(none of these)"
PREDICTION_SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "genre": pa.string(),  # of the track's labels, the one that the model scores highest
        "genres": pa.list_(pa.string()),
        "artist": pa.string(),
        "fold": pa.int32(),
        "predicted": pa.string(),
        "predicted_genres": pa.list_(pa.string()),
        "confidence": pa.float64(),
        "label_score": pa.float64(),  # the probability given to `genre`
        "scores": pa.map_(pa.string(), pa.float32()),
        "artist_seen": pa.bool_(),
    }
)


def prediction_table(model: Model, rows: pa.Table, scores: np.ndarray, *, fold: int = 0) -> pa.Table:
    """From `rows` of `ROW_SCHEMA` and their (tracks, genres) `scores`. A track with only zeros counts as refused."""
    tags = model.classifier.tags(scores, rows["content"].to_pylist()) if len(rows) else []
    tags = [tag if own.any() else Tag() for tag, own in zip(tags, scores, strict=True)]
    artists_seen = model.seen.has_artists(rows["artist"].to_pylist()).tolist()
    records, combine = [], operator.add if model.classifier.exclusive else max
    for row, own, tag, artist_seen in zip(rows.to_pylist(), scores.tolist(), tags, artists_seen, strict=True):
        by_name: dict[str, float] = {}
        for name, probability in zip(model.genres, own, strict=True):  # synonyms can give several genres one name
            by_name[name] = combine(by_name.get(name, 0.0), probability)
        labels = row["genres"] or [NO_GENRE]
        genre = str(tag.genre) if tag.genre in labels else max(labels, key=lambda name: by_name.get(name, 0))
        row |= {"genre": genre, "label_score": by_name.get(genre, 0.0), "scores": by_name, "artist_seen": artist_seen}
        row |= {"predicted": tag.genre or NOT_MUSIC, "predicted_genres": list(dict.fromkeys(tag.genres or ()))}
        records.append(row | {"confidence": tag.confidence or 0.0, "fold": fold})
    return pa.Table.from_pylist(records, PREDICTION_SCHEMA)


def predict(cluster: Cluster, model: Model, tracks: Sequence[Track], *, fold: int = 0) -> pa.Table:
    """A track that cannot be analysed counts as one that was refused."""
    scores = np.array([each.scores if each else np.zeros(len(model.genres)) for each in score(cluster, model, tracks)])
    return prediction_table(model, as_rows(tracks), scores.reshape(len(tracks), len(model.genres)), fold=fold)


def train_and_predict(
    trainer: Trainer, train: Sequence[Track], test: Sequence[Track], *, fold: int
) -> tuple[Model, pa.Table]:
    """Whitening, dictionary, classifier and calibration all come from `train` alone."""
    # Strays are not named as left out, since another fold tests them.
    train = among(train, without_stray_non_music(as_rows(train), LabelSummary()))
    if len(by_genre(train)) < 2:
        raise InputError(
            f"fold {fold + 1} leaves fewer than two genres to train on, as when a genre has one artist; "
            "try --split random"
        )
    model = trainer.train(train)
    return model, predict(trainer.cluster, model, test, fold=fold)
