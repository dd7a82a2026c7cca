import random
import shutil
import tempfile
from datetime import timedelta

import pytest

from sparkgenre.errors import InputError, SparkgenreError
from sparkgenre.table import scratch
from sparkgenre.table.tag_table import TagTable
from sparkgenre.tagging.options import TagOptions
from sparkgenre.tagging.plan import WORK_SCHEMA
from sparkgenre.tagging.run import tag_library
from tests.conftest import ROOT
from tests.editors import corrected
from tests.tags import NOON, commit, commit_vectors, failed, plan, rows, run, tagged, track


@pytest.fixture
def table(tmp_path):
    return TagTable.open_or_create(tmp_path / "tags")


def identities(table):
    return {path: (row["track_id"], row["genre"]) for path, row in rows(table).items()}


def test_a_second_run_does_nothing(place):
    table, tracks = TagTable.open_or_create(place), [track("/a", "1"), track("/b")]
    assert run(table, *tracks) == ["/a", "/b"]
    assert run(table, *tracks) == run(table, track("/a"), track("/b", "")) == []
    assert table.version == 1


def test_work_has_reasons_and_an_order(table):
    commit(table, *map(tagged, ["/same", "/size", "/time", "/unseen"]), failed("/fault"))
    commit(
        table, failed("/bad", status="unreadable"), failed("/back", status="missing"), tagged("/cut", status="partial")
    )
    tracks = [*map(track, ["/same", "/fault", "/bad", "/cut", "/back", "/z", "/y"]), track("/size", size=7)]
    tracks += [track("/time", modified_at=NOON + timedelta(seconds=1)), track("/unseen", size=None)]
    with plan(table, *tracks, retry_failed=True) as work:
        assert (work.listed, work.unchanged, work.deferred) == (10, 1, 0)
        assert work.by_reason == {
            "new": (2, 200),
            "changed": (2, 107),
            "returned": (1, 100),
            "unverified": (1, 0),
            "unavailable": (1, 100),
            "retry": (2, 200),
        }
        chunks = list(work.chunks(3))
    assert [chunk["path"].to_pylist() for chunk in chunks] == [
        ["/y", "/z", "/back"],
        ["/size", "/time", "/unseen"],
        ["/bad", "/cut", "/fault"],
    ]
    assert chunks[0].schema == WORK_SCHEMA
    with plan(table, *tracks, limit=2) as work:
        assert (work.by_reason, work.deferred, work.unchanged) == ({"new": (2, 200)}, 5, 3)


def test_a_new_model_waits_for_retag_which_resumes(table):
    tracks = [track("/a"), track("/b"), track("/c")]
    run(table, *tracks)
    with plan(table, *tracks, model_id="m2") as work:
        assert (work.by_reason, work.unchanged, work.older_model) == ({}, 3, 3)
    with plan(table, *tracks, model_id="m2", retag=True, limit=1) as work:
        assert (work.by_reason, work.deferred, work.older_model) == ({"retag": (1, 100)}, 2, 2)
    assert run(table, *tracks, model_id="m2", retag=True, limit=1) == ["/a"]
    assert run(table, *tracks, model_id="m2", retag=True) == ["/b", "/c"]


def test_a_retag_decodes_only_tracks_whose_vector_is_not_in_the_store(table):
    commit_vectors(table, {"/stored": [1], "/edited": [2]})
    commit_vectors(table, {"/other embedder": [1]}, "e0")
    commit(table, tagged("/lost", vector_id="0" * 24), failed("/silent", status="silent"))
    tracks = [*map(track, ["/stored", "/other embedder", "/lost", "/silent"]), track("/edited", size=7)]
    with plan(table, *tracks, model_id="m2", retag=True) as work:
        assert (work.by_reason, work.from_store) == ({"changed": (1, 7), "retag": (4, 200)}, 2)
        assert next(work.chunks(9))["path"].to_pylist() == ["/edited", "/lost", "/other embedder"]
    with plan(table, *tracks, model_id="m2", retag=True, timeline=True) as work:
        assert work.to_decode == 5
    with plan(table, *tracks, add_vectors=True, limit=2) as work:
        assert (work.by_reason, work.deferred) == ({"changed": (1, 7), "no_vector": (1, 100)}, 1)


def test_a_manifests_artists_and_albums_are_taken_without_decoding(table):
    commit(table, tagged("/a", artist="From tags", album="Old"), tagged("/b", artist="Kept"))
    tracks = track("/a", album="New"), track("/b")
    assert run(table, *tracks) == run(table, *tracks) == []
    assert [(row["artist"], row["album"]) for _, row in sorted(rows(table).items())] == [
        ("From tags", "New"),
        ("Kept", None),
    ]
    assert table.version == 2


def test_a_plan_needs_no_table_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with plan(None, *(track(f"/{number:04}") for number in range(5000)), root="/") as work:
        assert [len(chunk) for chunk in work.chunks(2200)] == [2200, 2200, 600]
        assert work.find_missing() == work.mark_missing("r") == 0
    with plan(None) as work:
        assert (work.listed, list(work.chunks(10))) == (0, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("tracks", "decoded", "expected"),
    [
        pytest.param([("/c", "x", 1)], ["/c"], {"/b": ("y", "g2"), "/c": ("x", "g1")}, id="moved"),
        pytest.param([("/c", "x", None)], ["/c"], {"/b": ("y", "g2"), "/c": ("x", "g1")}, id="moved, with a fault"),
        pytest.param([("/b", "x", 1)], ["/b"], {"/b": ("x", "g1")}, id="moved onto a row"),
        pytest.param([("/a", "z", 1)], [], {"/a": ("z", "g1"), "/b": ("y", "g2")}, id="new id"),
        pytest.param([("/a", "y", 1), ("/b", "x", 2)], [], {"/a": ("y", "g1"), "/b": ("x", "g2")}, id="ids swapped"),
        pytest.param(
            [("/b", "x", 1), ("/c", "y", 2)], ["/b", "/c"], {"/b": ("x", "g1"), "/c": ("y", "g2")}, id="chain"
        ),
    ],
)
def test_rows_follow_their_ids_and_a_new_path_is_decoded(table, tracks, decoded, expected):
    commit(table, tagged("/a", "x", 1, "g1"), tagged("/b", "y", 2, "g2"))
    tracks = [track(*each) for each in tracks]
    before = rows(table)
    assert run(table, *tracks) == decoded
    assert identities(table) == expected
    assert all(rows(table)[each["path"]]["tagged_at"] > before["/a"]["tagged_at"] for each in tracks)
    version = table.version
    run(table, *tracks)
    assert table.version == version


def test_a_moved_track_is_still_decoded_after_a_kill(table):
    commit_vectors(table, {"/a": [1]}, track_id="x")
    assert run(table, track("/b", "x"), limit=0) == []
    assert rows(table)["/b"]["vector_id"] is None
    assert run(table, track("/b", "x")) == ["/b"]


def test_an_id_that_returns_to_a_missing_rows_path_is_decoded_at_once(table):
    commit(table, failed("/a", status="missing"), tagged("/b", "x", 7, "g7"))
    assert run(table, track("/a", "x")) == ["/a"]
    assert identities(table) == {"/a": ("x", "g100")}


def test_a_listing_that_finds_no_room_says_what_to_do(monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_MB", 1)
    with pytest.raises(SparkgenreError, match="Point TMPDIR at a larger disk"):
        plan(None, track("/" + "a" * 2_000_000))


def files(folder, count):
    folder.mkdir()
    for number in range(count):
        (folder / str(number)).write_bytes(bytes(100))
    return [track(str(folder / str(number)), str(number)) for number in range(count)]


def test_an_id_leaves_the_row_of_a_file_that_exists_and_many_stop_the_run(table, tmp_path):
    first, second = files(tmp_path / "first", 4), files(tmp_path / "second", 4)
    run(table, *first)
    with pytest.raises(SparkgenreError, match="4 of the 4 listed ids belong to other files that still exist"):
        run(table, *second)
    assert table.version == 1
    run(table, second[0])
    assert (identities(table)[first[0]["path"]], len(rows(table))) == ((None, "g100"), 5)
    run(table, *second, max_moved=1)
    assert len(rows(table)) == 8


def test_a_correction_outlasts_runs_and_follows_its_id(table):
    run(table, track("/a", "x", 1), track("/b", "y", 2), track("/c", "z", 3), track("/d", "w", 4))
    corrected(table, "path,genre", "/a,Jazz", "/c,Folk")
    table.refresh()
    run(table, track("/a", "y", 2), track("/b", "x", 1), track("/c", "w", 4), model_id="m2")
    found = {path: (row["genres"], row["source"], row["predicted_genre"]) for path, row in rows(table).items()}
    assert [found[path] for path in ("/a", "/b", "/c")] == [
        (["g2"], "model", "g2"),
        (["Jazz"], "editor", "g1"),
        (["g4"], "model", "g4"),
    ]
    commit(table, failed("/b", size=9, status="unreadable"))
    assert (rows(table)["/b"]["genre"], rows(table)["/b"]["predicted_genre"]) == ("Jazz", None)


@pytest.mark.parametrize("newcomer", ["moved", "corrected", "new"])
def test_a_track_on_a_taken_down_tracks_path_neither_takes_its_correction_nor_erases_it(table, newcomer):
    def editors():
        return {
            row["track_id"]: (row["genre"], row["status"]) for row in rows(table).values() if row["source"] == "editor"
        }

    tracks = {"moved": track("/a", "moved", 1), "corrected": track("/b", "corrected", 2)}
    run(table, *tracks.values(), track("/c", "down", 3))
    corrected(table, "track_id,genre", "corrected,Jazz", "down,Folk")
    run(table, *tracks.values(), complete=True, max_missing=1)
    tracks[newcomer] = track("/c", newcomer, 4)
    run(table, *tracks.values(), complete=True)
    assert editors() == {"corrected": ("Jazz", "ok"), "down": ("Folk", "missing")}
    run(table, *tracks.values(), track("/d", "down", 3), complete=True)
    assert (editors(), missing(table)) == ({"corrected": ("Jazz", "ok"), "down": ("Folk", "ok")}, [])


def test_overlapping_runs_move_a_row_only_once(table):
    run(table, track("/a", "x", 1), track("/b", "y", 2))
    swapped = track("/a", "y", 2), track("/b", "x", 1)
    with plan(table, *swapped) as slower:
        run(TagTable.open(table.location), *swapped)
        slower.update_rows("slower")
    assert identities(table) == {"/a": ("y", "g2"), "/b": ("x", "g1")}


def test_a_slow_run_does_not_part_a_moved_track_from_its_correction(table):
    run(table, track("/a", "x"))
    corrected(table, "track_id,genre", "x,Jazz")
    run(table, track("/b", "x"))
    commit(table, tagged("/a", "x", 7), run_id="slow")
    run(table, track("/c", "x"))
    assert identities(table)["/c"] == ("x", "Jazz")


@pytest.mark.parametrize("root", ["/new", None])
def test_a_moved_library_keeps_its_rows_and_vectors(table, root):
    commit_vectors(table, {"/old/a/1": [1], "/old/b/1": [2], "/old/edited": [3], "/old/left": [4], "/older/a/1": [5]})
    before, later = rows(table), NOON + timedelta(days=1)
    tracks = [track(f"/new/{name}", modified_at=later) for name in ("a/1", "b/1")]
    tracks += [track("/new/added"), track("/new/edited", size=7)]
    with pytest.raises(InputError, match="No listed track has a row below /typo"):
        run(table, *tracks, root=root, moved_from="/typo")
    assert run(table, *tracks, root=root, moved_from="/old") == ["/new/added", "/new/edited"]
    assert run(table, *tracks, root=root, moved_from="/old") == []
    after = rows(table)
    assert after.keys() == {"/old/left", "/older/a/1", *(each["path"] for each in tracks)}
    assert after["/new/b/1"]["vector_id"] == before["/old/b/1"]["vector_id"]


def test_contradictory_ids_are_reported_and_the_table_has_the_last_word(table):
    commit(table, tagged("/b", "x"), tagged("/c", "z"))
    tracks = [track("/a", "x"), track("/b", "x"), track("/b", "x"), track("/c", "y"), track("/c", "z")]
    with plan(table, *tracks) as work:
        assert (work.listed, work.id_conflicts, work.id_changes) == (3, 2, 0)
        assert work.id_conflict_examples == [
            "The id 'x' is listed for /b and for /a; the first has it.",
            "/c is listed with the ids 'z' and 'y'; the first is used.",
        ]


def test_any_manifest_settles_in_one_run(table):
    rng = random.Random(0)
    for _ in range(10):
        sizes = {f"/{name}": rng.randint(1, 3) for name in "abcdef"}
        tracks = [track(path, rng.choice([None, *"vwxyz"]), sizes[path]) for path in rng.choices(list(sizes), k=6)]
        run(table, *tracks)
        found, version = rows(table), table.version
        assert all(found[each["path"]]["genre"] == f"g{each['size']}" for each in tracks)
        rng.shuffle(tracks)
        assert (run(table, *tracks), table.version) == ([], version)


def missing(table):
    return sorted(path for path, row in rows(table).items() if row["status"] == "missing")


def test_tracks_gone_from_a_folder_become_missing_and_can_return(table):
    tracks = [track(f"/m_%/{number}", str(number)) for number in range(10)]
    run(table, *tracks, track("/m_%2/other"), track("/mxy/other"))
    run(table, *tracks[2:], track("/m_%/moved", "1"), root="/m_%", mark_missing=True)
    assert (missing(table), rows(table)["/m_%/0"]["genre"]) == (["/m_%/0"], "g100")
    assert run(table, tracks[0]) == ["/m_%/0"]
    assert rows(table)["/m_%/0"]["status"] == "ok"


def test_files_that_a_listing_passes_over_are_neither_marked_nor_counted_as_gone(table, tmp_path):
    not_utf8 = f"file://{tmp_path}/caf%E9.wav"
    run(table, *files(tmp_path / "excluded", 9), track(not_utf8))
    run(table, root=str(tmp_path), mark_missing=True)
    assert missing(table) == [not_utf8]


@pytest.mark.parametrize("marking", ["mark_missing", "complete"])
def test_rows_in_a_recycle_bin_become_missing_however_many_they_are(table, tmp_path, marking):
    (library := tmp_path / ".snapshot").mkdir()
    kept, binned = files(library / "rock", 2), files(library / "#Recycle", 3)
    run(table, *(track(each["path"]) for each in kept + binned))
    run(table, *kept, root=str(library), **{marking: True})
    assert missing(table) == [each["path"] for each in binned]


def test_a_manifests_row_that_has_lost_its_path_is_a_takedown(table, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "format-2.zip", stored := tmp_path / "stored")
    commit(table, tagged("/a", "1"), tagged("/b", "2"))
    (tmp_path / "tracks.csv").write_text(f"path,track_id,size,modified_at\n/a,1,100,{NOON}\nNULL,2,,\n")
    options = TagOptions(complete=True, max_missing=1)
    summary = tag_library(tmp_path / "tracks.csv", stored / "model", table.location, options)
    assert (missing(table), len(summary.warnings)) == (["/b"], 1)


def test_an_empty_mount_marks_nothing_unless_allowed(table):
    run(table, track("/m/a"), track("/m/b"))
    with pytest.raises(SparkgenreError, match="2 of the 2 tracks under /m are gone"):
        run(table, root="/m", mark_missing=True)
    assert table.version == 1
    run(table, root="/m", mark_missing=True, max_missing=1)
    assert missing(table) == ["/m/a", "/m/b"]


def test_a_manifest_loses_only_its_absent_tracks(table):
    run(table, track("/a"), track("/b"), track("/c"), track("/not named"))
    tracks = track("/a", size=None, absent=True), track("/b", size=None), track("/c")
    run(table, *tracks, mark_missing=True, max_missing=0.5)
    commit(table, failed("/a", size=None), run_id="r2")
    assert missing(table) == ["/a"]
    assert run(table, *tracks) == ["/b"]


def test_a_complete_library_loses_every_other_row_even_if_its_file_exists(table, tmp_path):
    tracks = files(tmp_path / "music", 10)
    run(table, *tracks)
    with pytest.raises(SparkgenreError, match="2 of the 10 tracks in the table are gone"):
        run(table, *tracks[2:], complete=True)
    run(table, *tracks[1:], complete=True)
    assert missing(table) == [tracks[0]["path"]]


def test_a_track_that_another_run_has_just_found_is_not_marked(table):
    run(table, track("/m/a"))
    with plan(table, root="/m", max_missing=1) as work:
        commit(TagTable.open(table.location), tagged("/m/a", size=7), run_id="other")
        assert work.mark_missing("r2") == 0
