"""Stage 3: the vectors of a balanced sample of windows, written to Parquet by executors."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkgenre import codec_blindness
from sparkgenre.frames import Frames
from sparkgenre.recipe import Recipe
from sparkgenre.selection import by_genre, fair_shares, shuffled
from sparkgenre.spark.cluster import Cluster
from sparkgenre.spark.work import Track, Work, by_shard, key, read_frames
from sparkgenre.storage import arrays, locations
from sparkgenre.storage.files import write_parquet
from sparkgenre.views import Vectoriser

_MEMORY_BUDGET = 1 << 30  # bytes of vectors that the driver holds while fitting


class Part(NamedTuple):
    """A Parquet file with, for each of `tracks`, a row of its `path` and at most its quota of `vectors`."""

    location: str
    tracks: list[Track]
    quotas: list[int]


def encode(cluster: Cluster, work: Work, vectoriser: Vectoriser, tracks: Sequence[Track]) -> list[Part]:
    recipe = vectoriser.recipe
    quotas = _quotas(vectoriser, tracks)
    settings = (recipe.model_dump(exclude={"classifier", "fusion", "calibrate"}), arrays.digest(vectoriser.learned))
    parts = []
    for _, members in by_shard([track for track in tracks if quotas[track]]):
        own = [quotas[track] for track in members]
        parts.append(Part(work.file("histograms", f"{key(settings, members, own)}.parquet"), members, own))
    with cluster.shared(vectoriser) as shared:
        cluster.map("encode", lambda part: _write(shared.value, part), parts, tracks=lambda part: len(part.tracks))
    return parts


def _copies(recipe: Recipe) -> int:
    return codec_blindness.COPIES if recipe.codec_blind else 1


def _quotas(vectoriser: Vectoriser, tracks: Sequence[Track]) -> dict[Track, int]:
    """Share the budget of windows evenly among genres, then among each genre's tracks."""
    recipe = vectoriser.recipe
    budget = min(recipe.classifier.max_windows, _MEMORY_BUDGET // (2 * sum(vectoriser.widths())))
    wanted = {
        genre: {track: _copies(recipe) * max(1, round(2 * track.seconds / recipe.window_seconds)) for track in members}
        for genre, members in by_genre(tracks).items()
    }
    shares = fair_shares({genre: sum(own.values()) for genre, own in wanted.items()}, max(budget, len(wanted)))
    return {track: n for genre, own in wanted.items() for track, n in fair_shares(own, shares[genre]).items()}


def _write(vectoriser: Vectoriser, part: Part) -> None:
    if locations.exists(part.location):
        return
    vectors = []
    for track, quota, blocks in zip(part.tracks, part.quotas, read_frames(part.tracks), strict=True):
        random = np.random.default_rng([vectoriser.recipe.seed, int(track.digest, 16)])
        vectors.append(_sample(vectoriser, blocks, quota, random).astype("<f2").tobytes())
    write_parquet(part.location, pa.table({"path": [track.path for track in part.tracks], "vectors": vectors}))


def _sample(vectoriser: Vectoriser, blocks: list[Frames], quota: int, random: np.random.Generator) -> np.ndarray:
    vectors: list[np.ndarray] = []
    for block, copy in shuffled(product(blocks, range(_copies(vectoriser.recipe))), random):
        if vectoriser.recipe.codec_blind:
            block = codec_blindness.degraded(vectoriser.framer, block, copy, random)
        vectors.extend(vectoriser.vectors(block, vectoriser.windows(block)))
        if len(vectors) >= quota:
            break
    return np.array(shuffled(vectors, random)[:quota])
