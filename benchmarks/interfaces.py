"""Seconds for every command, job and Python call: python -m benchmarks.interfaces MUSIC WORK [--size S] [--through I]

MUSIC has a folder for each genre. Commands and jobs include their start-up. Python calls share one warm session.
The table has jittered vectors and no audio, so only time counts.
"""

import argparse
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

import sparkgenre
from benchmarks import harness, search
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import embedders


class Size(NamedTuple):
    clips: int
    rows: int


SIZES = {"small": Size(30, 1000), "large": Size(600, 200_000)}
_TRACK = search.path_of(7)
AUDIO_COMMANDS = {
    "train": "train labels.csv --model model",
    "extract": "extract labels.csv --work stages",
    "learn": "learn --work stages",
    "encode": "encode --work stages",
    "fit": "fit --work stages --model staged-model",
    "tag": "tag library --model model --table tags",
    "tag, nothing new": "tag library --model model --table tags",
    "predict, one file": "predict library/0000/000000.mp3 --model model",
    "evaluate --model --table": "evaluate tagged.csv --model model --table tags --report scores",
    "evaluate": "evaluate labels.csv --folds 2 --report report",
    "audit": "audit labels.csv --folds 2 --report audit",
    "compare": "compare labels.csv --grid grid.toml --folds 2 --report comparison",
}
TABLE_COMMANDS = {
    "train --base --table": "train table-labels.csv --base model --table table --model next-model",
    "tag --retag": "tag manifest.parquet --model next-model --table table --retag",
    "export": "export table all.parquet",
    "export --by album": "export table albums.csv --by album",
    "review": "review table review.csv",
    "correct": "correct table corrections.csv",
    "status": "status table",
    "status --report": "status table --report status",
    "compact": "compact table",
    "similar": f"similar table '{_TRACK}'",
    "similar --all": "similar table --all neighbours.parquet",
    "duplicates": "duplicates tags duplicates.csv",
    "rollback": "rollback table 1",
}
Timings = Iterator[tuple[str, float]]


def write_audio_inputs(music: Path, work: Path, clips: int) -> None:
    """Training reads MUSIC's own files, and tagging reads MP3s at 256 kb/s."""
    labelled = harness.sources(music)[:clips]
    _write_labels("labels.csv", labelled, [path.parent.name for path in labelled])
    library = harness.linked_library(
        harness.catalogue_files(music, work, "mp3", count=60), Path.cwd() / "library", clips
    )
    paths = sorted(library.glob("*/*"))
    _write_labels("tagged.csv", paths, [path.parent.name for path in labelled])
    pyarrow.csv.write_csv(pa.table({"path": list(map(str, paths))}), "paths.csv")
    Path("grid.toml").write_text('[tables.one]\ntitle = "One"\nrows = [{ name = "default", recipe = "default" }]\n')


def write_table_inputs(rows: int) -> None:
    """A table of the model's embedder, with its manifest, labels for a tenth of it, and 100 corrections."""
    table = TagTable.open_or_create("table")
    (embedder_id,) = embedders(TagTable.open("tags"))
    search.add_tracks(table, *search.real_tracks("tags"), range(rows), embedder_id)
    tracks = pa.concat_tables(table.scan(["path", "track_id", "size", "modified_at", "genre"]))
    pq.write_table(tracks.drop_columns("genre"), "manifest.parquet")
    _write_labels("table-labels.csv", tracks["path"].to_pylist()[::10], tracks["genre"].to_pylist()[::10])
    _write_labels("corrections.csv", tracks["path"].to_pylist()[:: rows // 100], [tracks["genre"][0].as_py()] * 100)


def through_programs(run: Callable[[list[str]], object], rows: int) -> Timings:
    for name, line in AUDIO_COMMANDS.items():
        if run is command or not line.startswith("predict"):  # which has no job
            yield name, _seconds(partial(run, shlex.split(line)))
    write_table_inputs(rows)
    for name, line in TABLE_COMMANDS.items():
        yield name, _seconds(partial(run, shlex.split(line)))


def command(arguments: list[str]) -> None:
    result = subprocess.run([harness.PROGRAMS / "sparkgenre", *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"{shlex.join(arguments)} failed:\n{result.stderr[-2000:]}")


def job(arguments: list[str]) -> None:
    harness.run(harness.submit(harness.LOCAL, *arguments))


def through_python(rows: int) -> Timings:
    with Cluster() as cluster:
        spark = cluster.start()
        cluster.map("start", abs, range(cluster.slots))
        yield from ((name, _seconds(call)) for name, call in _audio_calls(spark).items())
        write_table_inputs(rows)
        yield from ((name, _seconds(call)) for name, call in _table_calls(spark).items())


def _audio_calls(spark: SparkSession) -> dict[str, Callable[[], object]]:
    return {
        "train": lambda: sparkgenre.train(_read(spark, "labels.csv"), "model"),
        "tag": lambda: sparkgenre.tag_library("library", "model", "tags"),
        "tag, nothing new": lambda: sparkgenre.tag_library("library", "model", "tags"),
        "tag, a DataFrame": lambda: _consume(sparkgenre.tag(_read(spark, "paths.csv"), "model")),
        "GenreTagger": lambda: _consume(sparkgenre.GenreTagger("model").transform(_read(spark, "paths.csv"))),
        "predict, one file": lambda: sparkgenre.Model.load("model").predict("library/0000/000000.mp3"),
    }


def _table_calls(spark: SparkSession) -> dict[str, Callable[[], object]]:
    refit = partial(sparkgenre.train, model="next-model", base="model", table="table")
    return {
        "train --base --table": lambda: refit(_read(spark, "table-labels.csv")),
        "tag --retag": lambda: sparkgenre.tag_library("manifest.parquet", "next-model", "table", retag=True),
        "read_tags": lambda: _consume(sparkgenre.read_tags(spark, "table")),
        "read_vectors": lambda: _consume(sparkgenre.read_vectors(spark, "table")),
        "similar, with no index yet": lambda: sparkgenre.similar("table", _TRACK),
        "similar": lambda: sparkgenre.similar("table", _TRACK),
        "similar --all": lambda: sparkgenre.neighbours("table", "neighbours.parquet"),
        "duplicates": lambda: sparkgenre.duplicates("tags", "duplicates.csv"),
    }


def _read(spark: SparkSession, name: str) -> DataFrame:
    return spark.read.csv(os.path.abspath(name), header=True)


def _consume(frame: DataFrame) -> None:
    frame.write.format("noop").mode("overwrite").save()


def _write_labels(name: str, paths: list, genres: list[str]) -> None:
    pyarrow.csv.write_csv(pa.table({"path": list(map(str, paths)), "genre": genres}), name)


def _seconds(function: Callable[[], object]) -> float:
    started = time.monotonic()
    function()
    return time.monotonic() - started


def main() -> None:
    interfaces = {
        "command": partial(through_programs, command),
        "job": partial(through_programs, job),
        "python": through_python,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("music", type=lambda text: Path(text).resolve())
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--through", choices=interfaces, action="append")
    options = parser.parse_args()
    folder = options.work / "interfaces"
    for size in options.size or SIZES:
        for interface in options.through or interfaces:
            locations.remove(str(folder))
            folder.mkdir(parents=True)
            os.chdir(folder)
            write_audio_inputs(options.music, options.work, SIZES[size].clips)
            harness.show((f"{size}, {interface}: {name}", s) for name, s in interfaces[interface](SIZES[size].rows))


if __name__ == "__main__":
    main()
