import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkgenre.cli.synthetic import compose
from sparkgenre.files import locations
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import VectorStore
from sparkgenre.tagging import retag, store_upkeep
from sparkgenre.tagging.model import Model
from sparkgenre.tagging.options import TagOptions
from sparkgenre.tagging.run import tag_library
from sparkgenre.tagging.tasks import tag_tracks
from tests.conftest import SMALL_RECIPE
from tests.messy import write_audio, write_messy_library


def rows(table, library):
    found = TagTable.open(table).dataset().to_table().to_pylist()
    by_name = {locations.relative(row["path"], str(library)): row for row in found}
    assert len(by_name) == len(found)
    return by_name


@pytest.fixture
def tag(cli, model, tmp_path):
    """Tag into tmp_path/tags, and give the summary."""

    def run(library, *more, model=model, code=0):
        summary = tmp_path / "summary.json"
        cli("tag", library, "--model", model, "--table", tmp_path / "tags", "--summary", summary, *more, code=code)
        return json.loads(summary.read_text())

    return run


@pytest.fixture
def music(unseen, tmp_path):
    return shutil.copytree(unseen, tmp_path / "music")


def test_every_messy_file_gets_its_row(tag, tmp_path):
    library = tmp_path / "messy"
    expected = write_messy_library(compose("metal", 20), library)
    assert tag(library)["processed"] == len(expected)
    found = rows(tmp_path / "tags", library)
    assert found.keys() == expected.keys()
    for name, (statuses, same_genre) in expected.items():
        assert found[name]["status"] in statuses, name
        assert found[name]["genre"] == "metal" or not same_genre, name
    assert tag(library)["processed"] == 0
    assert tag(library, "--retry-failed")["by_status"].keys() == {"unreadable", "partial"}


def test_a_run_processes_exactly_what_changed(tag, music, tmp_path, monkeypatch):
    monkeypatch.setattr(store_upkeep, "_PARTS_WORTH_MERGING", 3)
    first = tag(music, "--chunk-size", 3)
    assert (first["by_status"], first["table_version_before"], first["table_version_after"]) == ({"ok": 8}, 0, 3)
    (part,) = (tmp_path / "tags" / "_vectors").glob("*/*")
    assert pq.read_metadata(part).num_rows == 8
    (tmp_path / "manifest.csv").write_text("\n".join(["path", *map(str, music.glob("*/*.wav"))]))
    assert tag(tmp_path / "manifest.csv")["unchanged"] == 8

    write_audio(music / "piano/06.wav", compose("techno", 30, seconds=6), 22050)
    os.utime(music / "metal/06.wav", (0, 1_000_000))
    shutil.copy(music / "metal/07.wav", music / "new.wav")
    planned = tag(music, "--dry-run")
    assert {reason: due["tracks"] for reason, due in planned["by_reason"].items()} == {"changed": 2, "new": 1}
    assert planned["table_version_after"] == 3
    assert tag(music, "--limit", 1)["by_reason"].keys() == {"new"}
    last = tag(music)
    found = rows(tmp_path / "tags", music)
    assert {name for name, row in found.items() if row["run_id"] == last["run_id"]} == {"piano/06.wav", "metal/06.wav"}
    assert found["piano/06.wav"]["genre"] == "techno"


def test_a_run_with_nothing_to_do_loads_neither_spark_nor_the_models_code(model, tmp_path):
    (tmp_path / "music").mkdir()
    code = "import sys, sparkgenre.cli; print(sparkgenre.cli.main(), {'pyspark', 'numba'} & set(sys.modules))"
    line = [sys.executable, "-c", code, "tag", tmp_path / "music", "--model", model, "--table", tmp_path / "tags"]
    assert subprocess.run(line, capture_output=True, text=True).stdout.splitlines()[-1] == "0 set()"


def test_a_small_delivery_needs_no_java_and_gets_the_tags_that_spark_gives(cli, model, unseen, tmp_path):
    cli("tag", unseen, "--model", model, "--table", tmp_path / "spark")
    line = [sys.executable, "-m", "sparkgenre", "tag", unseen, "--model", model, "--table", tmp_path / "alone"]
    subprocess.run(line, env=os.environ | {"JAVA_HOME": os.devnull}, check=True)
    on_spark, alone = (
        {name: (row["genre"], row["top"], row["vector_id"]) for name, row in rows(tmp_path / table, unseen).items()}
        for table in ("spark", "alone")
    )
    assert alone == on_spark
    assert len(alone) == 8


def test_a_new_model_waits_for_retag_and_can_be_rolled_back(cli, tag, library, music, tmp_path):
    old = tag(music)["model_id"]
    cli("train", library, "--labels", "folders", "--recipe", SMALL_RECIPE, "--model", tmp_path / "new")
    waiting = tag(music, model=tmp_path / "new")
    assert (waiting["processed"], waiting["older_model"]) == (0, 8)
    retagged = tag(music, "--retag", "--timeline", model=tmp_path / "new")
    assert all(row["model_id"] != old and row["timeline"] for row in rows(tmp_path / "tags", music).values())
    assert "Exported 8" in cli(
        "export", tmp_path / "tags", tmp_path / "a.csv", "--since", waiting["table_version_after"]
    )
    cli("rollback", tmp_path / "tags", retagged["table_version_before"])
    cli("compact", tmp_path / "tags")
    assert json.loads(cli("status", tmp_path / "tags", "--json"))["by_model"] == {old: 8}
    assert "techno" in cli("status", tmp_path / "tags")


def verdicts(table, library):
    return {name: {**row, "run_id": None, "tagged_at": None} for name, row in rows(table, library).items()}


def test_a_retag_from_the_store_equals_a_run_from_audio(cli, tag, model, library, music, tmp_path, monkeypatch):
    write_audio(music / "silent.wav", np.zeros(99_000, np.float32), 22050)
    write_audio(music / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 199_000).astype(np.float32), 22050)
    (music / "cut.wav").write_bytes((music / "metal/06.wav").read_bytes()[:300_000])
    labels = [
        f"{path},{'calm' if path.parent.name in ('piano', 'ambient') else 'loud'}"
        for path in library.glob("*/0[0-2].wav")
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["path,genre", *labels]))
    cli("train", tmp_path / "labels.csv", "--base", model, "--model", new := tmp_path / "new")
    from_audio = tag_library(music, new, tmp_path / "from-audio")
    assert from_audio.by_status == {"ok": 8, "silent": 1, "not_music": 1, "partial": 1}
    first = tag(music)

    monkeypatch.setattr(retag, "ON_DRIVER_TRACKS", 0)
    assert tag(music, "--retag", "--dry-run", model=new)["decoded"] == 0
    from_store = tag(music, "--retag", model=new)
    assert (from_store["processed"], from_store["decoded"], from_store["by_genre"]) == (11, 0, from_audio.by_genre)
    assert from_store["mean_confidence"] == pytest.approx(from_audio.mean_confidence)
    assert verdicts(tmp_path / "tags", music) == verdicts(tmp_path / "from-audio", music)

    monkeypatch.undo()
    part = next((tmp_path / "tags" / "_vectors").glob("*/*"))
    part.write_bytes(part.read_bytes()[:1500] + b"damage" + part.read_bytes()[1506:])
    back = tag(music, "--retag")
    assert 0 < back["decoded"] < back["processed"] == 11
    assert back["by_genre"] == first["by_genre"]
    shutil.rmtree(tmp_path / "tags" / "_vectors")
    assert tag(music)["processed"] == 0
    assert [tag(music, "--add-vectors", "--limit", 6)["decoded"] for _ in range(3)] == [6, 4, 0]


def test_a_stream_of_rows_is_a_library_and_its_credits_outrank_the_files(spark, model, unseen, tmp_path):
    given = pa.table({"File": [str(path) for path in sorted(unseen.glob("piano/*"))], "artist": ["Ada", None]})
    options = TagOptions(columns={"path": "File"})
    assert tag_library(given.to_reader(), model, tmp_path, options).by_genre == {"piano": 2}
    assert [row["artist"] for _, row in sorted(rows(tmp_path, unseen).items())] == ["Ada", None]


def test_a_file_read_in_mid_upload_is_mended_by_the_next_run(tag, music, tmp_path):
    path = music / "metal/06.wav"
    whole = path.read_bytes()
    (manifest := tmp_path / "manifest.csv").write_text(f"path,size,modified_at\n{path},{len(whole)},1700000000")
    path.write_bytes(whole[: len(whole) // 2])
    assert tag(manifest)["by_status"] == {"partial": 1}
    assert tag(manifest)["processed"] == 0
    path.write_bytes(whole)
    assert tag(manifest)["by_status"] == {"ok": 1}
    assert tag(manifest)["processed"] == 0


def test_an_executor_that_cannot_see_the_table_hands_its_vectors_back(model, unseen, tmp_path):
    track = dict.fromkeys(["size", "modified_at", "artist", "album"]) | {"path": str(unseen / "piano/06.wav")}
    tagged = tag_tracks(Model.load(model), VectorStore(str(tmp_path / "tags"), "e1"), [track], timeline=False)
    assert [heard.id for heard in tagged.unstored] == tagged.results["vector_id"].to_pylist() != [None]
    assert not list(tmp_path.iterdir())


def test_a_failed_analysis_is_counted_like_a_crash(model, unseen, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "judge", lambda *_: 1 / 0)
    table, loaded = TagTable.open_or_create(tmp_path), Model.load(model)
    track = dict.fromkeys(["size", "modified_at", "artist", "album"]) | {"path": str(unseen / "piano/06.wav")}
    statuses = []
    for run_id in "abc":
        tagged = tag_tracks(loaded, VectorStore(table.location, "e1"), [track], timeline=False)
        table.commit(tagged.results, model_id="m1", embedder_id="e1", run_id=run_id)
        statuses.append(rows(tmp_path, unseen)["piano/06.wav"]["status"])
    assert statuses == ["unavailable", "unavailable", "unreadable"]


def test_missing_tracks_keep_their_genre_and_too_many_are_refused(tag, music, tmp_path):
    tag(music)
    shutil.rmtree(music / "piano")
    for more in ((), ("--dry-run",)):
        assert "none was marked missing" in tag(music, "--mark-missing", *more, code=1)["error"]
    assert tag(music, "--mark-missing", "--max-missing", 0.5)["missing"] == 2
    row = rows(tmp_path / "tags", music)["piano/06.wav"]
    assert (row["status"], row["genre"]) == ("missing", "piano")
    shutil.rmtree(music)
    music.mkdir()
    assert "Is it mounted?" in tag(music, code=1)["error"]


def test_files_deleted_from_a_manifest_are_not_an_outage(tag, music, tmp_path):
    paths = [music / f"{n}.wav" for n in range(50)]
    for path in paths:
        path.touch()
    plain, sized = tmp_path / "plain.csv", tmp_path / "sized.csv"
    plain.write_text("\n".join(["path", *map(str, paths)]))
    sized.write_text("\n".join(["path,size,modified_at", *(f"{p},0,{p.stat().st_mtime_ns // 10**9}" for p in paths)]))
    tag(plain)
    for path in paths[:5]:
        path.unlink()
    assert tag(plain)["by_status"] == {"unavailable": 5}
    marked = tag(sized, "--mark-missing")
    assert (marked["missing"], marked["processed"]) == (5, 0)
    assert tag(sized)["table_version_after"] == marked["table_version_after"]


def test_a_summary_never_replaces_an_input(cli, model, tmp_path):
    (manifest := tmp_path / "manifest.csv").write_text("path")
    assert "overwrite" in cli(
        "tag", manifest, "--model", model, "--table", tmp_path / "t", "--summary", manifest, code=2
    )
    assert manifest.read_text() == "path"


def test_an_outage_stops_the_run_early_and_erases_nothing(tag, music, tmp_path):
    paths = [*music.glob("*/*.wav"), *(music / f"{n}.wav" for n in range(400))]
    (tmp_path / "manifest.csv").write_text("\n".join(["path", *map(str, paths)]))
    tag(music)
    shutil.rmtree(music)
    summary = tag(tmp_path / "manifest.csv", code=1)
    assert "failed alike: no such file" in summary["error"]
    assert 0 < summary["processed"] < 100
    assert sum(row["genre"] is not None for row in rows(tmp_path / "tags", music).values()) == 8


def test_a_few_lost_files_never_fail_the_nightly_run(tag, music, tmp_path):
    paths = [*music.glob("*/*.wav"), *(music / f"{n}.wav" for n in range(6))]
    (tmp_path / "manifest.csv").write_text("\n".join(["path", *map(str, paths)]))
    assert tag(tmp_path / "manifest.csv")["by_status"] == {"ok": 8, "unavailable": 6}
    assert tag(tmp_path / "manifest.csv")["by_status"] == {"unavailable": 6}


def kill_decoders_of(path, stop):
    while not stop.wait(0.02):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                is_decoder = "sparkgenre.audio.child" in " ".join(process.cmdline())
                if is_decoder and any(file.path == str(path) for file in process.open_files()):
                    process.kill()


def test_a_file_that_kills_its_decoder_costs_one_track_for_three_runs(tag, music, tmp_path):
    poison = write_audio(music / "poison.wav", np.tile(compose("metal", 9, seconds=30), 60), 22050)
    stop = Event()
    with ThreadPoolExecutor(1) as background:
        background.submit(kill_decoders_of, poison, stop)
        try:
            runs = [tag(music)["by_status"] for _ in range(4)]
        finally:
            stop.set()
    assert runs[0] == {"ok": 8, "unavailable": 1}
    assert [sum(run.values()) for run in runs[1:]] == [1, 1, 0]
    row = rows(tmp_path / "tags", music)["poison.wav"]
    assert (row["status"], row["attempts"]) == ("unreadable", 3)
    assert "crashed" in row["reason"]


def test_a_summary_is_written_when_the_model_is_damaged(tag, music, tmp_path):
    assert "no model" in tag(music, model=tmp_path, code=2)["error"]
    assert not (tmp_path / "tags").exists()


def test_everything_works_on_s3(cli, library, s3_place):
    names = [f"{path.parent.name}/{path.name}" for path in sorted(library.glob("*/0[0-3].wav"))]
    for name in names:
        locations.write_bytes(f"{s3_place}/music/{name}", (library / name).read_bytes())
    manifest = ["path,genre", *(f"{s3_place.replace('s3:', 's3a:')}/music/{n},{n.partition('/')[0]}" for n in names)]
    locations.write_bytes(f"{s3_place}/manifest.csv", "\n".join(manifest).encode())
    model, small = ("--model", f"{s3_place}/model"), ("--recipe", SMALL_RECIPE)
    cli("train", f"{s3_place}/music", "--labels", f"{s3_place}/manifest.csv", *small, *model)

    def processed(source):
        cli("tag", source, *model, "--table", f"{s3_place}/tags", "--summary", f"{s3_place}/summary.json")
        return json.loads(locations.read_bytes(f"{s3_place}/summary.json"))["processed"]

    assert processed(f"{s3_place}/music") == 16
    assert processed(f"{s3_place}/manifest.csv") == 0
    locations.write_bytes(f"{s3_place}/music/piano/00.wav", b"overwritten")
    assert processed(f"{s3_place.replace('s3:', 's3a:')}/music") == 1
    assert rows(f"{s3_place}/tags", f"{s3_place}/music")["metal/01.wav"]["genre"] == "metal"
    cli("evaluate", f"{s3_place}/manifest.csv", *small, "--folds", 2, "--report", f"{s3_place}/report")
    assert "metrics.json" in locations.names(f"{s3_place}/report")
    assert locations.names(s3_place) == ["manifest.csv", "model", "music", "report", "summary.json", "tags"]
