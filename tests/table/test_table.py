import json
import time
from pathlib import Path

import polars
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sparkgenre.errors import InputError, SparkgenreError
from sparkgenre.files import locations
from sparkgenre.table import data_files, delta_log, upkeep
from sparkgenre.table.schema import FORMAT_VERSION, TAG_SCHEMA
from sparkgenre.table.scratch import Scratch
from sparkgenre.table.tag_table import TagTable
from tests.tags import commit, failed, rows, tagged

TAG = ("genre", "confidence", "top", "model_id", "duration_s", "timeline")
TIMELINE = [{"start_s": 0.0, "end_s": 5.0, "genre": "rock", "confidence": 0.5}]


@pytest.fixture
def table(tmp_path):
    return TagTable.open_or_create(tmp_path)


@pytest.mark.parametrize("name", ["tags", "50% a%20b #?é"])
def test_results_are_read_back_wherever_the_table_is(place, name):
    table = TagTable.open_or_create(locations.join(place, name))
    result = tagged("/it's; --", "007", timeline=TIMELINE)
    assert commit(table, result) == 1
    (row,) = TagTable.open(table.location).dataset().to_table().to_pylist()
    assert row == rows(table)[result["path"]]
    del result["crashed"], row["tagged_at"]
    run = {"model_id": "m1", "embedder_id": "e1", "run_id": "r1", "attempts": 0, "source": "model"}
    predicted = {"predicted_genre": "rock", "predicted_genres": ["rock"]}
    assert row == {**result, **run, **predicted, **dict.fromkeys(["reason", "artist", "album", "vector_id"])}
    assert locations.names(place) == [name]


def test_polars_reads_the_table_as_it_is(table):
    commit(table, tagged("/a", timeline=TIMELINE), tagged("/b"))
    commit(table, tagged("/b", genre="jazz"))
    assert polars.read_delta(table.location).sort("path").to_dicts() == [row for _, row in sorted(rows(table).items())]
    jazz = polars.scan_delta(table.location).filter(polars.col("genre") == "jazz", polars.col("path") > "/a")
    assert jazz.collect()["path"].to_list() == ["/b"]
    assert DeltaTable(table.location).protocol() == (1, 2, None, None)


@pytest.mark.parametrize("name", ["a[1]", "a]", "a|b", "a\tb"])
def test_names_that_delta_cannot_handle_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot hold"):
        TagTable.open_or_create(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_only_an_empty_place_becomes_a_table(place):
    with pytest.raises(InputError, match="no tag table"):
        TagTable.open(place)
    locations.write_bytes(locations.join(place, "song.mp3"), b"x")
    with pytest.raises(InputError, match="holds other files"):
        TagTable.open_or_create(place)
    with pytest.raises(InputError, match="is a file"):
        TagTable.open_or_create(locations.join(place, "song.mp3"))


def test_a_creation_that_was_killed_is_finished(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    assert TagTable.open_or_create(tmp_path).version == 0


def test_foreign_and_newer_tables_are_refused(tmp_path):
    write_deltalake(tmp_path / "sales", pa.table({"path": ["/a"]}))
    with pytest.raises(InputError, match="not a tag table"):
        TagTable.open_or_create(tmp_path / "sales")
    newer = {delta_log.FORMAT_KEY: str(FORMAT_VERSION + 1)}
    DeltaTable.create(tmp_path / "newer", TAG_SCHEMA, configuration=newer, raise_if_key_not_exists=False)
    with pytest.raises(InputError, match="Upgrade"):
        TagTable.open(tmp_path / "newer")


@pytest.mark.parametrize("way_out", ["rollback", "compact"])
@pytest.mark.parametrize("damage", ["deleted", "cut"])
def test_a_lost_file_is_named_with_ways_out_that_work(table, damage, way_out):
    for path in ("/a", "/b", "/c"):
        commit(table, tagged(path))
    file = Path(table.location, table.log.files()[1].name)
    file.unlink() if damage == "deleted" else file.write_bytes(file.read_bytes()[:500])
    ways_out = f"{file} is [^`]*`[^`]*--drop-damaged`[^`]*`tag`[^`]*`sparkgenre rollback {table.location} 1`[^`]*$"
    with pytest.raises(SparkgenreError, match=ways_out), delta_log.table_errors(table.location):  # said once if nested
        commit(TagTable.open(table.location), tagged("/b", genre="jazz"))
    if way_out == "rollback":
        upkeep.rollback(table.location, 1)
    else:
        assert upkeep.compact(table.location, drop_damaged=True).rows_dropped == 1
    commit(table, tagged("/b", genre="jazz"))
    assert sorted(rows(table)) == (["/a", "/b"] if way_out == "rollback" else ["/a", "/b", "/c"])


@pytest.mark.parametrize("opening", [TagTable.open, TagTable.open_if_there, TagTable.open_or_create])
def test_no_table_is_made_among_the_files_of_one_that_lost_its_log(table, opening):
    commit(table, tagged("/a"))
    for entry in Path(table.location, "_delta_log").iterdir():
        entry.unlink()
    with pytest.raises(InputError, match="_delta_log is empty or gone"):
        opening(table.location)


def test_a_models_folder_does_not_become_a_table(tmp_path):
    (tmp_path / "model.json").touch()
    with pytest.raises(InputError, match="holds other files"):
        TagTable.open_if_there(tmp_path)


def test_long_timelines_never_enter_sql_and_make_more_files(table, monkeypatch):
    monkeypatch.setattr(data_files, "FILE_BYTES", 200_000)
    results = [tagged(f"/{n}", timeline=[{**TIMELINE[0], "end_s": n + 0.1}] * 1500) for n in range(10)]
    loaded, insert = [], Scratch.transform
    monkeypatch.setattr(Scratch, "transform", lambda *args: loaded.append(args[2].nbytes) or insert(*args))
    commit(table, *results)
    assert commit(table, *results) == 0
    commit(table, *results[::2], model_id="m2")
    upkeep.compact(table.location)
    upkeep.rollback(table.location, 1)
    assert max(loaded) < 10_000
    assert max(len(part) for part in TagTable.open(table.location).scan()) <= 4
    assert {path: row["timeline"] for path, row in rows(table).items()} == {r["path"]: r["timeline"] for r in results}


@pytest.mark.parametrize("status", ["unavailable", "missing"])
def test_a_fault_keeps_the_tag_and_the_id(table, status):
    commit(table, tagged("/a", "1", timeline=TIMELINE))
    before = rows(table)["/a"]
    commit(table, failed("/a", size=None, status=status), model_id="m2", run_id="r2")
    after = rows(table)["/a"]
    assert (after["status"], after["reason"], after["run_id"]) == (status, "timed out", "r2")
    assert all(after[name] == before[name] for name in (*TAG, "track_id", "size"))
    assert after["tagged_at"] > before["tagged_at"]


def test_a_file_that_is_no_longer_music_loses_its_tag(table):
    commit(table, tagged("/a"))
    commit(table, failed("/a", size=5, status="unreadable"))
    assert rows(table)["/a"]["genre"] is None


def test_an_unchanged_file_that_becomes_unreadable_keeps_its_tag(table):
    commit(table, tagged("/a"))
    commit(table, failed("/a", status="unreadable", reason="archived"), model_id="m2")
    assert [rows(table)["/a"][name] for name in ("status", "genre", "model_id")] == ["unreadable", "rock", "m1"]


def test_a_result_that_changes_nothing_makes_no_version(table):
    results = tagged("/a", timeline=TIMELINE), failed("/b")
    commit(table, *results)
    assert commit(table, *results, run_id="r2") == commit(table) == 0
    assert table.version == 1


def test_three_runs_that_kill_the_decoder_make_a_file_unreadable(table):
    def die(run_id, size=100):
        commit(table, failed("/a", size=size, crashed=True), run_id=run_id)
        row = rows(table)["/a"]
        return row["status"], row["attempts"]

    commit(table, tagged("/a"))
    assert [die("r2"), die("r2"), die("r3")] == [("unavailable", 1), ("unavailable", 1), ("unavailable", 2)]
    assert die("r4") == ("unreadable", 3)
    assert rows(table)["/a"]["genre"] == "rock"
    assert die("r5", size=101) == ("unavailable", 1)
    commit(table, failed("/a", size=101), run_id="r6")
    assert die("r7", size=101) == ("unavailable", 1)


def test_repeats_within_a_chunk_give_one_row_for_each_path_and_id(table):
    commit(table, tagged("/c", "1"))
    commit(table, failed("/a"), tagged("/a"), tagged("/b", "1"), tagged("/c", "1"))
    assert {path: (row["status"], row["track_id"]) for path, row in rows(table).items()} == {
        "/a": ("ok", None),
        "/b": ("ok", None),
        "/c": ("ok", "1"),
    }


def test_a_result_never_takes_an_id_from_a_row(table):
    commit(table, tagged("/a", "1"), tagged("/c", "2"))
    commit(table, tagged("/b", "1"), tagged("/c", "3", genre="jazz"), tagged("/d", "4"), tagged("/e", "4"))
    found = rows(table)
    assert [row["track_id"] for _, row in sorted(found.items())] == ["1", None, "2", "4", None]
    assert found["/c"]["genre"] == "rock"


def test_stamps_rise_even_if_the_clock_goes_back(table, monkeypatch):
    commit(table, tagged("/a"))
    monkeypatch.setattr(time, "time_ns", lambda: 10**18)
    commit(table, tagged("/b"))
    assert rows(table)["/b"]["tagged_at"] > rows(table)["/a"]["tagged_at"]


@pytest.mark.parametrize("nightly_files", [False, True])
def test_chunks_in_path_order_cost_no_more_than_a_few_passes(table, monkeypatch, nightly_files):
    monkeypatch.setattr(data_files, "FILE_ROWS", 10)
    paths = [f"/{'long/' * 20}{number:03}" for number in range(200)]
    in_order = [paths[start : start + 10] for start in range(0, 200, 10)]
    read, rows_read = data_files.read, []
    monkeypatch.setattr(data_files, "read", lambda *args: rows_read.append(args[1].rows) or read(*args))
    for chunk in [paths[start::20] for start in range(20)] if nightly_files else in_order:
        commit(table, *(tagged(path, str(hash(path))) for path in chunk))
    assert sum(rows_read) <= 200
    for chunk in in_order:
        commit(table, *(tagged(path, str(hash(path))) for path in chunk), model_id="m2")
    assert sum(rows_read) <= (12 if nightly_files else 4) * 200  # a pass per chunk would read 20 or more
    assert {row["model_id"] for row in rows(table).values()} == {"m2"}
    last_commit = Path(table.location, "_delta_log", f"{table.version:020}.json").read_text().splitlines()
    (added,) = [action["add"] for action in map(json.loads, last_commit) if "add" in action]
    assert json.loads(added["stats"])["minValues"] == {"path": paths[190]}


def test_an_update_rewrites_only_its_own_file_and_only_once(table, monkeypatch):
    monkeypatch.setattr(data_files, "FILE_ROWS", 10)
    commit(table, *(tagged(f"/{number:02}") for number in range(50)))

    def rows_written(*results):
        before = set(table.log.files())
        commit(table, *results)
        return sum(file.rows for file in set(table.log.files()) - before)

    assert rows_written(tagged("/05x"), tagged("/45x")) == 2
    assert rows_written(failed("/25")) == 10
    assert rows_written(tagged("/25")) == 1
