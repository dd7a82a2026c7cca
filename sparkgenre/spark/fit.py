"""Stage 4: fit the classifier on the driver."""

from collections.abc import Sequence

import numpy as np

from sparkgenre.classifiers.calibration import Calibration
from sparkgenre.fusion import Fusion
from sparkgenre.model import Model
from sparkgenre.provenance import Seen
from sparkgenre.spark.encode import Part
from sparkgenre.spark.work import Track
from sparkgenre.storage.files import open_parquet
from sparkgenre.threads import limited_threads
from sparkgenre.views import Vectoriser


def fit(vectoriser: Vectoriser, parts: Sequence[Part], tracks: Sequence[Track], calibration: Calibration) -> Model:
    genres = sorted({track.genre for track in tracks})
    vectors, counts = _read_vectors(parts, sum(vectoriser.widths()))
    labels = np.searchsorted(genres, [track.genre for part in parts for track in part.tracks])
    # Each genre weighs the same, and within it each track, whatever its length.
    weights = np.repeat(1 / (np.bincount(labels)[labels] * counts), counts)
    with limited_threads(1):  # the same numbers whatever the driver's cores
        fusion = Fusion.fit(vectoriser, vectors, np.repeat(labels, counts), weights / weights.mean())
    seen = Seen.of(
        tracks=(key for track in tracks for key in (track.path, track.digest)),
        artists=(track.artist for track in tracks if track.artist),
    )
    return Model(tuple(genres), vectoriser, fusion, calibration, seen)


def _read_vectors(parts: Sequence[Part], width: int) -> tuple[np.ndarray, np.ndarray]:
    """All the vectors, and how many each track gave."""
    vectors = np.empty((sum(sum(part.quotas) for part in parts), width), np.float16)
    counts, filled = [], 0
    for part in parts:
        with open_parquet(part.location) as file:
            for blob in file.read(["vectors"])["vectors"].to_pylist():
                own = np.frombuffer(blob, "<f2").reshape(-1, width)
                vectors[filled : filled + len(own)] = own
                counts.append(len(own))
                filled += len(own)
    return vectors[:filled], np.array(counts)
