"""Stage 3: describe the windows of stored frames on executors, and write what the classifier needs to Parquet."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkgenre.errors import SparkgenreError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import arrays, locations
from sparkgenre.files.outputs import open_parquet, write_parquet
from sparkgenre.model import codec_blindness
from sparkgenre.model.analysis import AnalysisError, analysing
from sparkgenre.model.embedder import Describer
from sparkgenre.model.frames import Frames
from sparkgenre.training.selection import Membership, fair_shares, grouped, shuffled
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.work import Track, Work, by_shard, key, read_frames

_MEMORY_BUDGET = 1 << 30  # bytes of windows that the driver holds while fitting
_SCHEMA = pa.schema({"path": pa.string(), "rows": pa.binary(), "failure": pa.string()})


class Part(NamedTuple):
    """A Parquet file that has, for each of `tracks`, at most its quota of rows.

    For a classifier of windows these are a sample of them. For one of vectors, the first is the mean window, and a
    second is that of the track's transcoded copy.
    """

    location: str
    tracks: list[Track]
    quotas: list[int]


def encode(cluster: Cluster, work: Work, describer: Describer, tracks: Sequence[Track]) -> list[Part]:
    recipe = describer.recipe
    quotas = {t: 1 + t.has_copy for t in tracks} if recipe.reads_vector else _window_quotas(describer, tracks)
    settings = (recipe.embedder_settings(), recipe.reads_vector, arrays.digest(describer.learned))
    parts = []
    for _, members in by_shard(tracks):
        own = [quotas[track] for track in members]
        parts.append(Part(work.file("histograms", f"{key(settings, members, own)}.parquet"), members, own))
    written = {work.file("histograms", name) for name in locations.names(work.file("histograms"))}
    due = [part for part in parts if part.location not in written]
    with cluster.shared(describer) as shared:
        cluster.map("encode", lambda part: _write(shared.value, part), due, tracks=lambda part: len(part.tracks))
    return parts


def read_parts(
    parts: Sequence[Part], describer: Describer, summary: LabelSummary
) -> Iterator[tuple[Track, np.ndarray]]:
    """Each track that could be analysed, with its rows."""
    analysed, reason = 0, ""
    for part in parts:
        with open_parquet(part.location) as file:
            for track, row in zip(part.tracks, file.read().to_pylist(), strict=True):
                if not row["failure"]:
                    analysed += 1
                    yield track, np.frombuffer(row["rows"], _type(describer)).reshape(-1, sum(describer.widths))
                elif track.path not in summary.left_out.get(reason := f"unreadable: {row['failure']}", ()):
                    summary.leave_out(reason, [track.path])
    if not analysed:
        raise SparkgenreError(f"no track is left to learn from; the last was {reason}")


def _type(describer: Describer) -> str:
    return "<f4" if describer.recipe.reads_vector else "<f2"


def _copies(describer: Describer) -> int:
    return codec_blindness.COPIES if describer.recipe.codec_blind else 1


def _window_quotas(describer: Describer, tracks: Sequence[Track]) -> dict[Track, int]:
    """Every track gives one window. The rest of the budget is shared evenly among genres, then among their tracks."""
    recipe = describer.recipe
    budget = max(0, min(recipe.classifier.max_windows, _MEMORY_BUDGET // (2 * sum(describer.widths))) - len(tracks))
    # In random order, so that the remainder of a division does not go to the end of the alphabet.
    pairs = shuffled(zip(Membership.of(tracks).strata, tracks, strict=True), np.random.default_rng(recipe.seed))
    wanted = {
        genre: {t: _copies(describer) * max(1, round(2 * t.seconds / recipe.window_seconds)) - 1 for _, t in members}
        for genre, members in grouped(pairs, lambda pair: pair[0]).items()
    }
    shares = fair_shares({genre: sum(own.values()) for genre, own in wanted.items()}, budget)
    return {track: 1 + n for genre, own in wanted.items() for track, n in fair_shares(own, shares[genre]).items()}


def _write(describer: Describer, part: Part) -> None:
    rows = []
    for track, quota, blocks in zip(part.tracks, part.quotas, read_frames(part.tracks), strict=True):
        try:
            with analysing():
                if describer.recipe.reads_vector:
                    copies = read_frames([track._replace(row_group=track.row_group + 1)] if track.has_copy else [])
                    described = np.array([describer.mean(each) for each in (blocks, *copies)])
                else:
                    random = np.random.default_rng([describer.recipe.seed, int(track.digest, 16)])
                    described = _sampled_windows(describer, blocks, quota, random)
            rows.append({"path": track.path, "rows": described.astype(_type(describer)).tobytes()})
        except AnalysisError as error:
            rows.append({"path": track.path, "failure": str(error)})
    write_parquet(part.location, pa.Table.from_pylist(rows, _SCHEMA))


def _sampled_windows(describer: Describer, blocks: list[Frames], quota: int, random: np.random.Generator) -> np.ndarray:
    windows: list[np.ndarray] = []
    for block, copy in shuffled(product(blocks, range(_copies(describer))), random):
        if describer.recipe.codec_blind:
            block = codec_blindness.degraded(describer.framer, block, copy, random)
        windows.extend(describer.each_window(block))
        if len(windows) >= quota:
            break
    return np.array(shuffled(windows, random)[:quota])
