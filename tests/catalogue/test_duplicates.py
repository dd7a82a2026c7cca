import csv
import json
import shutil

import pyarrow.parquet as pq
import pytest

from sparkgenre.audio import isolation
from sparkgenre.audio.results import SAMPLE_RATE
from sparkgenre.catalogue import shared_cells
from sparkgenre.catalogue.duplicates import duplicates
from sparkgenre.catalogue.neighbours import neighbours
from sparkgenre.catalogue.similar import similar
from sparkgenre.execution import cluster
from sparkgenre.table.tag_table import TagTable
from tests.catalogue.songs import near, song, vectors
from tests.messy import write_audio
from tests.tags import commit, commit_vectors, failed


def read_groups(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        groups = {}
        for row in csv.DictReader(file):
            groups.setdefault(row["group"], {})[row["path"].rpartition("/")[2]] = row
    return list(groups.values())


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    """A table, and its version before a delivery. The 40 tracks that are like no other have no file to read."""
    folder, stored = tmp_path_factory.mktemp("catalogue"), vectors(44)
    first, table = song(0, 12), TagTable.open_or_create(folder / "tags")
    tracks = {folder / f"other-{number}.wav": vector for number, vector in enumerate(stored[4:])}
    tracks[write_audio(folder / "a.wav", first)] = stored[0]
    tracks[write_audio(folder / "lookalike.wav", song(1, 12))] = near(stored[0], 1)
    tracks[folder / "gone.wav"] = near(stored[0], 2)
    # Each of these is nearest to the five with the same bytes.
    for suffix, vector in ((".wav", stored[1]), (".flac", near(stored[1]))):
        original = write_audio(folder / f"b0{suffix}", song(2, 4))
        tracks |= dict.fromkeys(
            [original, *(shutil.copy(original, folder / f"b{n}{suffix}") for n in range(1, 6))], vector
        )
    commit_vectors(table, {str(path): vector for path, vector in tracks.items()}, artist="=1+1")
    version = table.version
    trimmed = write_audio(folder / "a.mp3", first[3 * SAMPLE_RATE :] / 10, bit_rate=32_000, file_rate=44_100)
    commit_vectors(table, {str(trimmed): near(stored[0], 3), str(folder / "new.wav"): stored[2]})
    commit_vectors(table, {str(folder / "b0.wav"): stored[1]}, genre="jazz", artist="=1+1")
    return table, version


def test_copies_are_grouped_and_only_candidates_are_read(cli, catalogue, tmp_path):
    printed = cli("duplicates", catalogue[0].location, tmp_path / "copies.csv")
    pair, many = read_groups(tmp_path / "copies.csv")
    assert list(pair) == ["a.mp3", "a.wav"]
    assert pair["a.mp3"]["same_as"] == pair["a.wav"]["path"]
    assert [float(row["offset_s"]) for row in pair.values()] == pytest.approx([3, -3], abs=0.11)
    assert (pair["a.wav"]["match"], pair["a.wav"]["artist"]) == ("audio", "'=1+1")
    assert [row["match"] for row in many.values()] == ["bytes"] * 12
    assert "copies of 57 tracks, and compared the audio of 16" in printed
    assert "Could not compare 1 likely copies (unavailable: no such file or directory)" in printed
    assert "gone.wav" in printed


def test_since_a_version_only_the_delivery_is_looked_for(spark, catalogue, tmp_path):
    table, version = catalogue
    summary = duplicates(table.location, tmp_path / "new.csv", since=version)
    (group,) = read_groups(tmp_path / "new.csv")
    assert {name: row["new"] for name, row in group.items()} == {"a.mp3": "true", "a.wav": "false"}
    assert (summary.searched, summary.compared) == (2, 4)
    assert duplicates(table.location, tmp_path / "new.csv", since=table.version).searched == 0
    assert read_groups(tmp_path / "new.csv") == []


def test_a_moved_or_touched_file_is_no_delivery_and_a_second_copy_is(spark, tmp_path):
    table, (moved, touched, copied) = TagTable.open_or_create(tmp_path / "tags"), vectors(3)
    commit_vectors(table, {"/old": moved, "/touched": touched, "/original": copied})
    version = table.version
    commit(table, failed("/old", status="missing"))
    commit_vectors(table, {"/new": moved, "/touched": touched, "/copy": copied}, size=101)
    summary = duplicates(table.location, tmp_path / "new.csv", since=version)
    assert summary.searched == 1
    assert [*summary.unread.values()] == [["/copy", "/original"]]


def test_a_brief_search_needs_no_spark_however_large_the_index(catalogue, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "would_start_locally", lambda: True)
    monkeypatch.delattr(cluster.Cluster, "start")
    monkeypatch.setattr(shared_cells, "_MAX_CARRIED_BYTES", 0)
    table, version = catalogue
    duplicates(table.location, tmp_path / "new.csv", since=version)
    assert [list(group) for group in read_groups(tmp_path / "new.csv")] == [["a.mp3", "a.wav"]]
    assert neighbours(table.location, tmp_path / "all.csv", top=2) == 2 * 57


def test_nothing_is_written_into_the_table(cli, catalogue):
    table = catalogue[0].location
    assert "choose another" in cli("duplicates", table, f"{table}/copies.parquet", code=2)
    assert "choose another" in cli("similar", table, "--all", f"{table}/all.parquet", code=2)


def test_every_tracks_neighbours_are_those_of_a_single_search(cli, catalogue, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_cells, "_MAX_CARRIED_BYTES", 0)  # as for a large table
    cli("similar", catalogue[0].location, "--all", tmp_path / "all.parquet", "--top", 3)
    rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
    expected = similar(catalogue[0].location, [row["query"] for row in rows], top=3)
    assert len(rows) == 57 * 3
    assert [row["similarity"] for row in rows] == pytest.approx([row["similarity"] for row in expected], abs=2e-4)
    assert [file.name for file in tmp_path.iterdir()] == ["all.parquet"]


def test_from_audio_to_copies_and_to_the_neighbours_of_a_new_file(cli, model, unseen, tmp_path):
    library, table = shutil.copytree(unseen, tmp_path / "library"), tmp_path / "tags"
    original, new = library / "piano" / "06.wav", (library / "metal" / "06.wav").rename(tmp_path / "new.wav")
    with original.open("rb") as file:
        copy = write_audio(library / "copy.mp3", next(iter(isolation.decode(file))).samples[SAMPLE_RATE:] / 4)
    cli("tag", library, "--model", model, "--table", table)
    cli("duplicates", table, tmp_path / "copies.csv")
    assert [set(group) for group in read_groups(tmp_path / "copies.csv")] == [{copy.name, original.name}]
    found = json.loads(cli("similar", table, new, "--model", model, "--top", 1, "--json", "--copies"))
    assert found["path"] == str(library / "metal" / "07.wav")
    assert "--model" in cli("similar", table, new, code=2)
    assert "no such file" in cli("similar", table, tmp_path / "absent.wav", "--model", model, code=2)


def test_a_library_that_is_out_of_reach_fails_the_command(cli, tmp_path):
    table = TagTable.open_or_create(tmp_path / "tags")
    commit_vectors(table, dict.fromkeys(("/gone/a.wav", "/gone/b.wav"), vectors(1)[0]))
    assert "none of the likely copies" in cli("duplicates", table.location, tmp_path / "copies.csv", code=1)
