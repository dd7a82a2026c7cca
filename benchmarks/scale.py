"""Whole jobs at a large size and at a tenth of it. Tracks are links to real clips, so only speed and memory count."""

import json
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.harness import LOCAL, Rows, catalogue_files, executors, linked_library, memory_rows, sources, trained
from sparkgenre import Model
from sparkgenre.files import locations


def many_clips(music: Path, work: Path) -> Rows:
    for count in (2_000, 20_000):
        library, title = linked_library(sources(music), work / "library", count), f"{count:,} clips"
        result, summary = harness.tag(executors(2), library, trained(music, work, "fast"), work / "tags")
        assert summary["by_status"] == {"ok": count}, summary
        rate, each = harness.commit_rates(work / "tags")
        yield f"{title}: seconds", result.seconds
        yield f"{title}: clips a second", rate
        for part, rates in zip(("first", "second"), np.array_split(each, 2), strict=True):
            yield f"{title}: clips a second, median commit of the {part} half", np.median(rates)
        yield from memory_rows(title, result)


def big_manifest(music: Path, work: Path) -> Rows:
    model, folder = trained(music, work, "fast"), work / "big"
    for rows in (1_000_000, 10_000_000):
        locations.remove(str(folder))
        line = ["-m", "benchmarks.big_table", rows, "--write", folder, "--model-id", Model.load(model).id]
        subprocess.run([sys.executable, *map(str, line)], check=True, capture_output=True)
        for path, clip in zip((folder / "work.txt").read_text().splitlines(), cycle(sources(music))):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).symlink_to(clip)
        before, title = _bytes(folder / "tags"), f"{rows:,} rows, 1,000 new and 1,000 changed"
        result, summary = harness.tag(LOCAL, folder / "manifest.parquet", model, folder / "tags", fresh=False)
        assert summary["by_status"] == {"ok": 2000}, summary
        yield f"{title}: seconds", result.seconds
        yield f"{title}: MB of table", before / 1e6
        yield f"{title}: MB written", (_bytes(folder / "tags") - before) / 1e6
        yield from memory_rows(title, result)


def big_training(music: Path, work: Path) -> Rows:
    """100 genres, each a tenth of a real one's clips, and 15 times as many labels as are used."""
    clips = sorted(music.glob("*/*"))
    library = linked_library(clips, work / "library", 150_000)
    for used in (1_000, 10_000):
        links = sorted(library.glob("*/*"))[: 15 * used]
        rows = (f"{link},genre {n % len(clips) * 100 // len(clips)},artist {n % 9973}" for n, link in enumerate(links))
        (work / "labels.csv").write_text("\n".join(["path,genre,artist", *rows]))
        options = ("--model", work / "big-model", "--overwrite", "--summary", work / "summary.json")
        result = harness.run(
            harness.submit(LOCAL, "train", work / "labels.csv", "--set", f"max_tracks={used}", *options)
        )
        summary, title = json.loads((work / "summary.json").read_text()), f"training on {used:,} tracks of 100 genres"
        assert (summary["used"], len(summary["by_genre"])) == (used, 100), summary
        yield f"{title}: seconds", result.seconds
        yield f"{title}: MB of model", _bytes(work / "big-model") / 1e6
        yield from memory_rows(title, result)


def long_files(music: Path, work: Path) -> Rows:
    """Three three-hour mixes, last by name among 1,000 clips, against as many hours of clips alone."""
    clips, model = catalogue_files(music, work, "mp3", count=60), trained(music, work, "default")
    mix = work / "audio" / "three hours.mp3"
    if not mix.exists():
        subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", "359", "-i", clips[0], "-c", "copy", mix], check=True)
    library = linked_library(clips, work / "library", 1000 + 3 * 360)
    even, _ = harness.tag(LOCAL, library, model, work / "tags")
    linked_library(clips, library, 1000)
    for index in range(3):
        (library / f"z{index}.mp3").symlink_to(mix)
    result, summary = harness.tag(LOCAL, library, model, work / "tags")
    assert summary["by_status"] == {"ok": 1003}, summary
    yield (
        "three 3-hour mixes among 1,000 clips: time / time for the same hours all in clips",
        result.seconds / even.seconds,
    )
    yield from memory_rows("three 3-hour mixes among 1,000 clips", result)


def s3_latency(music: Path, work: Path) -> Rows:
    clips, model = catalogue_files(music, work, "mp3", count=60), trained(music, work, "default")
    delay, rates = [0.0], []
    with harness.loopback_s3(delay) as bucket:
        for index, clip in zip(range(1000), cycle(clips)):
            locations.write_bytes(f"{bucket}/music/{index:04}.mp3", clip.read_bytes())
        for delay[0] in (0.0, 0.05):
            harness.tag(LOCAL, f"{bucket}/music", model, f"{bucket}/tags-{delay[0]}")
            rates.append(harness.commit_rates(f"{bucket}/tags-{delay[0]}")[0])
    yield "library and table on S3: clips a second", rates[0]
    yield "library and table on S3: rate with 50 ms added to each request / rate without", rates[1] / rates[0]


def _bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
