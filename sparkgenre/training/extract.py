"""Stage 1: listen to labelled tracks on executors, and store their frames."""

import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparkgenre.audio.results import Outcome
from sparkgenre.audio.transcode import POOR_CODECS, transcoded
from sparkgenre.errors import SparkgenreError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import arrays, locations
from sparkgenre.files.outputs import open_parquet
from sparkgenre.files.read_ahead import open_each
from sparkgenre.files.tracks import file_digest
from sparkgenre.model import codec_blindness
from sparkgenre.model.analysis import AnalysisError, analysing
from sparkgenre.model.frames import Framer, Frames
from sparkgenre.model.recipe import Recipe
from sparkgenre.tagging.listening import Hearing
from sparkgenre.training.selection import Membership, choose
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.work import FRAME_SCHEMA, Track, Work, frames_table, key

_TRACKS_PER_SHARD = 16
_TRANSCODED_TRACKS = 128
_MOST_SECONDS = 900  # of frames kept for a track; only `listen_seconds = 0` can hear more
_LABEL_COLUMNS = ("path", "artist", "split", "stands_for", "corrected")


def frames_key(recipe: Recipe, snr_db: float | None = None) -> str:
    """Two recipes with the same key extract the same frames from a file."""
    by_window = recipe.window_seconds if recipe.listen_seconds or recipe.music_only else None
    excerpt = None if recipe.listen_seconds or recipe.reads_vector else recipe.excerpt_seconds
    heard = (recipe.listen_seconds, excerpt, recipe.music_only, by_window)
    return key(recipe.frames, heard, recipe.reads_vector, _transcodes(recipe), snr_db)


def extract(
    cluster: Cluster,
    work: Work,
    recipe: Recipe,
    framer: Framer,
    rows: pa.Table,
    summary: LabelSummary,
    *,
    snr_db: float | None = None,
) -> list[Track]:
    """The usable tracks among `rows`. Give `snr_db` to add white noise first."""
    work.require_shared(cluster)
    settings, labels = (frames_key(recipe, snr_db), arrays.digest(framer.banks)), rows.to_pylist()
    if _transcodes(recipe) and labels:
        count = min(_TRANSCODED_TRACKS, -(-len(labels) // 4))
        for turn, index in enumerate(choose(Membership.of(rows), limit=count, seed=0)):
            labels[index]["codec"] = turn % len(POOR_CODECS)
    groups = [labels[start : start + _TRACKS_PER_SHARD] for start in range(0, len(labels), _TRACKS_PER_SHARD)]
    shards = []
    for group in groups:
        files = [(row["path"], row["size"], str(row["modified_at"]), row.get("codec")) for row in group]
        shards.append((work.file("frames", key(settings, files)), [(row["path"], row.get("codec")) for row in group]))
    with cluster.shared(_Extractor(recipe, framer, snr_db)) as shared:
        reports = cluster.map("extract", lambda shard: shared.value.shard(*shard), shards, tracks=lambda s: len(s[1]))

    tracks, failures = [], []
    for group, (shard, report) in zip(groups, reports, strict=True):
        for row, entry in zip(group, report, strict=True):
            if "row_group" in entry:
                label = {name: row[name] for name in _LABEL_COLUMNS}
                tracks.append(Track(**label, genres=tuple(row["genres"]), shard=shard, **entry))
            else:
                failures.append((row["path"], entry["status"], entry["reason"]))
    leave_out_failures(failures, len(rows), summary)
    return tracks


def leave_out_failures(failures: Sequence[tuple[str, str, str]], tried: int, summary: LabelSummary) -> None:
    """Record each (path, status, reason), and stop if storage has failed for most of the tracks `tried`."""
    for path, status, reason in failures:
        summary.leave_out(f"{status}: {reason}", [path])
    for reason in {reason for _, status, reason in failures if status == "unavailable"}:
        if 2 * (count := len(summary.left_out[f"unavailable: {reason}"])) > tried:
            raise SparkgenreError(f"stopped, as {count:,} of {tried:,} tracks are unavailable: {reason}")


def _transcodes(recipe: Recipe) -> bool:
    return recipe.codec_blind and recipe.reads_vector


def _thinned(blocks: Iterable[Frames]) -> tuple[list[Frames], bool]:
    """Every block, or of a long track every second, fourth and so on; and whether any was dropped."""
    kept: list[Frames] = []
    step = 1
    for number, block in enumerate(blocks):
        if number % step == 0:
            kept.append(block)
        if sum(each.seconds for each in kept) > _MOST_SECONDS:
            kept, step = kept[::2], 2 * step
    return kept, step > 1


@dataclass(frozen=True)
class _Extractor:
    recipe: Recipe
    framer: Framer
    snr_db: float | None

    def shard(self, stem: str, files: list[tuple[str, int | None]]) -> tuple[str, list[dict[str, Any]]]:
        """Write the shard unless it is there. Gives its location, and each track's place in it or why it has none."""
        if locations.exists(location := f"{stem}.parquet"):
            with open_parquet(location) as file:
                return location, json.loads(file.metadata.metadata[b"tracks"])
        report: list[dict[str, Any]] = []
        tables: list[pa.Table] = []
        for track, (_, codec) in zip(open_each(path for path, _ in files), files, strict=True):
            heard = track if isinstance(track, Outcome) else self._listen(track, codec)
            if isinstance(heard, Outcome):
                report.append({"status": heard.status, "reason": heard.reason})
            else:
                report.append({"row_group": len(tables), **heard[1]})
                tables += [frames_table(blocks, exact=self.recipe.reads_vector) for blocks in heard[0]]
        if any(entry.get("status") == "unavailable" for entry in report):
            # It will be tried again, with other row groups, while an earlier extraction may still refer to these.
            location = f"{stem}-{key(report)}.parquet"
        with ExitStack() as stack:
            draft = stack.enter_context(locations.publishing(location))
            writer = stack.enter_context(pq.ParquetWriter(draft, FRAME_SCHEMA, compression=None, use_dictionary=False))
            for table in tables:
                writer.write_table(table)
            writer.add_key_value_metadata({"tracks": json.dumps(report)})
        return location, report

    def _listen(self, file: BinaryIO, codec: int | None) -> tuple[list[list[Frames]], dict[str, Any]] | Outcome:
        """The track's frames, then those of its copy through `codec` if there is one, and the facts of its `Track`."""
        try:
            digest = file_digest(file)[:32]
        except OSError as error:
            return Outcome("unavailable", locations.describe(error))
        hearing = Hearing(
            file,
            self.framer,
            self.recipe,
            training=not self.recipe.reads_vector,
            alter=lambda samples: self._with_noise(samples, digest),
        )
        try:
            with analysing():
                blocks, thinned = _thinned(hearing)
                if hearing.outcome.status not in ("ok", "partial"):
                    return hearing.outcome
                if not all(np.isfinite(values).all() for block in blocks for values in block.values.values()):
                    raise FloatingPointError("its frames hold NaN or infinity")
                hertz = codec_blindness.cut_off(self.framer, blocks)
                copy = [] if codec is None or hearing.content != "music" else self._transcoded(file, codec, blocks)
        except AnalysisError as error:
            return Outcome("unreadable", str(error))
        seconds = sum(block.seconds for block in blocks)
        facts = {"content": hearing.content, "seconds": seconds, "cut_off_hz": hertz, "digest": digest}
        return [blocks, copy] if copy else [blocks], facts | {"has_copy": bool(copy), "thinned": thinned}

    def _transcoded(self, file: BinaryIO, codec: int, blocks: list[Frames]) -> list[Frames]:
        """Empty unless the very same parts are heard, since only the codec may differ."""
        copy, _ = _thinned(Hearing(file, self.framer, self.recipe, alter=lambda samples: transcoded(samples, codec)))
        if [(each.start_s, each.seconds) for each in copy] != [(each.start_s, each.seconds) for each in blocks]:
            return []
        return [each._replace(audible=block.audible) for each, block in zip(copy, blocks, strict=True)]

    def _with_noise(self, samples: np.ndarray, digest: str) -> np.ndarray:
        if self.snr_db is None:
            return samples
        noise = np.random.default_rng(int(digest, 16)).standard_normal(len(samples), np.float32)
        return samples + noise * np.float32(samples.std() * 10 ** (-self.snr_db / 20))
