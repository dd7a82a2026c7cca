import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sparkgenre.catalogue import index
from sparkgenre.catalogue.index import open_index, open_indexes, refresh_indexes
from sparkgenre.catalogue.similar import similar
from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.table import data_files, rules, upkeep
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import Piece
from tests.catalogue.songs import near, vectors
from tests.tags import commit, commit_vectors, failed, rows, tagged

STORED = vectors(60)


def between(first, second):
    """Like `first`, but no copy of it."""
    return (0.6 * first + 0.8 * second).clip(-127, 127).astype(np.int8)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Several data files, and more tracks than the projection learns from."""
    patch = pytest.MonkeyPatch()
    patch.setattr(data_files, "FILE_ROWS", 20)
    patch.setattr(index, "SAMPLE_TRACKS", 50)
    table = TagTable.open_or_create(tmp_path_factory.mktemp("tags"))
    commit_vectors(table, {f"/m/{number:02}": vector for number, vector in enumerate(STORED)})
    commit_vectors(table, {"/m/alike": between(STORED[0], vectors(1, seed=1)[0])}, track_id="17")
    commit_vectors(table, {"/m/copy": near(STORED[0])})
    yield table.location
    patch.undo()


@pytest.fixture
def table(original, tmp_path):
    return TagTable.open(shutil.copytree(original, tmp_path / "tags"))


@pytest.fixture
def vectors_read(monkeypatch):
    counts, read = [], Piece.read
    monkeypatch.setattr(Piece, "read", lambda piece: counts.append(len(piece)) or read(piece))
    return counts


def paths(table, track, **options):
    return [row["path"] for row in similar(table.location, track, **options)]


def mark_missing(table, path):
    keys, rule = [pa.table({"path": [path], "track_id": [None]})], rules.MARK_MISSING
    table.change(rules.MARK_MISSING_SCHEMA, keys, rule, action="mark missing", run_id="r2", seen_until=table.log.stamp)


def test_copies_are_left_out_unless_asked_for(table):
    assert paths(table, "/m/00", top=1) == ["/m/alike"]
    assert paths(table, Path("/m/00"), top=2, copies=True) == ["/m/copy", "/m/alike"]
    assert len(paths(table, "/m/00", top=1000, copies=True)) == 61


def test_a_track_is_named_by_its_path_or_its_id(table):
    by_id, by_path = (similar(table.location, track, top=3) for track in ("17", "/m/../m/alike"))
    assert [row | {"query": "17"} for row in by_path] == by_id
    assert {row["path"] for row in by_id[:2]} == {"/m/00", "/m/copy"}
    assert [row["rank"] for row in by_id] == [1, 2, 3]


def test_answers_follow_every_change_and_only_new_vectors_are_read(table, vectors_read):
    before, version = similar(table.location, "/m/00"), table.version
    vectors_read.clear()
    assert similar(table.location, "/m/00") == before
    mark_missing(table, "/m/alike")
    assert "/m/alike" not in paths(table, "/m/00", top=100)
    assert not vectors_read
    commit_vectors(table, {"/m/30": near(STORED[0], spread=1)}, size=7)
    assert paths(table, "/m/00", top=1, copies=True) == ["/m/30"]
    assert sum(vectors_read) == 1
    assert paths(table, "17", top=1)[0] in ("/m/00", "/m/30", "/m/copy")  # a missing track can still be the query
    upkeep.rollback(table.location, version)
    assert similar(table.location, "/m/00") == before
    table.refresh()
    assert len(list(Path(table.location).glob("_index/*/*.arrow"))) == len(table.log.files())


def test_the_projection_is_learned_again_once_the_table_has_doubled(table):
    first = open_index(table, "e1").projection.mean
    commit_vectors(table, {f"/n/{number}": vector for number, vector in enumerate(vectors(30, seed=2))})
    assert np.array_equal(open_index(table, "e1").projection.mean, first)
    commit_vectors(table, {f"/o/{number}": vector for number, vector in enumerate(vectors(40, seed=3))})
    assert not np.array_equal(open_index(table, "e1").projection.mean, first)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-900] + bytes(500) + data[-400:]])
@pytest.mark.parametrize("files", ["*.arrow", "projection"])
def test_a_damaged_index_is_made_again(table, damage, files):
    before = similar(table.location, "/m/00", top=100)
    for file in Path(table.location).glob(f"_index/e1/{files}"):
        file.write_bytes(damage(file.read_bytes()))
    assert similar(table.location, "/m/00", top=100) == before


def test_a_table_that_cannot_be_written_is_searched_all_the_same(table, monkeypatch):
    def refuse(*_):
        raise PermissionError

    refresh_indexes(table.location)
    saved = sorted(Path(table.location).glob("_index/*/*"))
    mark_missing(table, "/m/alike")
    monkeypatch.setattr(locations, "write_bytes", refuse)
    found = paths(table, "/m/00", top=100)
    assert len(found) == 59
    assert sorted(Path(table.location).glob("_index/*/*")) == saved
    shutil.rmtree(Path(table.location, "_index"))
    assert sorted(paths(table, "/m/00", top=100)) == sorted(found)


def test_a_lost_vector_is_counted_and_is_searched_once_it_is_back(table, tmp_path, caplog):
    parts = Path(table.location, "_vectors", "e1")
    earlier = set(parts.iterdir())
    commit_vectors(table, {"/m/late": between(STORED[5], STORED[6])})
    (part,) = set(parts.iterdir()) - earlier
    part.rename(tmp_path / "away")
    assert "/m/late" not in paths(table, "/m/05", top=100)
    assert "1 tagged tracks were not searched" in caplog.text
    with pytest.raises(InputError, match="lost"):
        paths(table, "/m/late")
    (tmp_path / "away").rename(part)
    assert paths(table, "/m/05", top=1) == ["/m/late"]


def test_tracks_are_compared_within_their_embedder(table, caplog):
    commit_vectors(table, dict(zip(("/m/01", "/m/02"), vectors(2, width=90), strict=True)), embedder_id="e2", size=7)
    assert paths(table, "/m/01", copies=True) == ["/m/02"]
    assert "60 tagged tracks were not searched" in caplog.text
    assert not {"/m/01", "/m/02"} & set(paths(table, "/m/00", top=100))
    upkeep.rollback(table.location, table.version - 1)
    refresh_indexes(table.location)
    assert locations.names(f"{table.location}/_index") == ["e1"]


def test_the_lost_vectors_of_one_embedder_do_not_stop_a_search_of_the_others(table, caplog):
    commit_vectors(table, {"/m/other": vectors(1, width=90)[0]}, embedder_id="e2")
    locations.remove(f"{table.location}/_vectors/e2")
    (only,) = open_indexes(table)
    assert len(only.rows) == len(rows(table)) - 1
    assert "1 tagged tracks were not searched" in caplog.text


def test_what_cannot_be_searched_for_is_refused_with_its_cause(table, tmp_path):
    commit(table, failed("/m/bad", status="unreadable", reason="not audio"))
    released = TagTable.open_or_create(tmp_path / "released")
    commit(released, tagged("/m/00"))
    for searched, track, message in (
        (table, "https://example.com/id", "neither a path nor a track id"),
        (table, "/m/bad", "unreadable: not audio"),
        (released, "/m/00", "has no vectors; `tag --add-vectors`"),
    ):
        with pytest.raises(InputError, match=message):
            paths(searched, track)
    with pytest.raises(InputError, match="from 1 to 1,000"):
        paths(table, "/m/00", top=10**9)


def test_the_index_is_kept_on_an_object_store(s3_place, vectors_read):
    table = TagTable.open_or_create(f"{s3_place}/tags")
    commit_vectors(table, {f"/m/{number}": vector for number, vector in enumerate(STORED[:9])})
    before = paths(table, "/m/0")
    vectors_read.clear()
    assert paths(table, "/m/0") == before
    assert not vectors_read


def test_the_command_prints_json_and_loads_neither_spark_nor_numba(table):
    refresh_indexes(table.location)
    program = (
        "import sys, sparkgenre.cli as c; c.main(sys.argv[1:]); assert not {'pyspark', 'numba'} & set(sys.modules)"
    )
    line = [sys.executable, "-c", program, "similar", table.location, "/m/00", "--top", "2", "--json"]
    printed = subprocess.run(line, check=True, capture_output=True, text=True).stdout
    assert list(map(json.loads, printed.splitlines())) == similar(table.location, "/m/00", top=2)
