import shutil
import unicodedata

import pytest

from sparkgenre.cli import main
from sparkgenre.errors import InputError
from sparkgenre.table import corrections
from sparkgenre.table.corrections import AMBIGUOUS, OUTDATED, UNKNOWN, correct, stored_corrections
from sparkgenre.table.export import export
from sparkgenre.table.tag_table import TagTable
from tests.conftest import ROOT
from tests.editors import READERS, corrected, fill_in, move, scored
from tests.tags import commit, failed, rows, tagged


@pytest.fixture
def table(tmp_path):
    table = TagTable.open_or_create(tmp_path / "tags")
    commit(
        table, tagged("/lib/a", "1", artist="X", album="Y"), tagged("/lib/b", "2", genre="Hip-Hop"), failed("/lib/c")
    )
    return table


def editors(table):
    return {path: (row["genre"], row["genres"]) for path, row in rows(table).items() if row["source"] == "editor"}


def test_a_correction_overrules_the_model_until_a_blank_withdraws_it(table):
    before = rows(table)
    done = corrected(table, "path,genre", "/lib/a,Jazz", "/lib/b,", "/lib/c,rock")
    assert (done.corrected, done.withdrawn, done.changed, done.new_genres) == (2, 0, 2, ["Jazz"])
    assert editors(table) == {"/lib/a": ("Jazz", ["Jazz"]), "/lib/c": ("rock", ["rock"])}
    assert (rows(table)["/lib/a"]["predicted_genre"], rows(table)["/lib/b"]) == ("rock", before["/lib/b"])
    assert stored_corrections(table).to_pylist()[0] == {
        "path": "/lib/a",
        "genre": "Jazz",
        "genres": ["Jazz"],
        "artist": "X",
        "album": "Y",
    }
    assert corrected(table, "track_id,genre", "1,jazz").table_version_after == done.table_version_after

    commit(table, tagged("/lib/a", "1", size=7, genre="pop"), model_id="m2")  # a replaced file, and a new model
    assert editors(table)["/lib/a"] == ("Jazz", ["Jazz"])
    assert corrected(table, "path,genre", "/lib/a,", "/lib/c,").withdrawn == 2
    assert [(row["genre"], row["genres"], row["source"]) for _, row in sorted(rows(table).items())] == [
        ("pop", ["pop"], "model"),
        ("Hip-Hop", ["Hip-Hop"], "model"),
        (None, None, "model"),
    ]
    assert len(stored_corrections(table)) == 0


def test_genres_are_spelled_as_the_table_s_and_bring_their_parents(table):
    scores = {"Electronic": 0.9, "Pop": 0.8, "House": 0.7}
    commit(table, scored("/lib/d", scores, genre="House", genres=["Electronic", "House", "Pop"]))
    lines = ["/lib/a,,ROCK; hip hop", "/lib/b,,", ",2,electronic > Techno", "/lib/c,,house", "/lib/d,,pop"]
    assert corrected(table, "path,track_id,genre", *lines).new_genres == ["Techno"]
    assert editors(table) == {
        "/lib/a": ("rock", ["rock", "Hip-Hop"]),
        "/lib/b": ("Techno", ["Electronic", "Techno"]),
        "/lib/c": ("House", ["Electronic", "House"]),
        "/lib/d": ("Pop", ["Pop"]),
    }


def test_an_editors_parents_reach_later_corrections(table):
    corrected(table, "path,genre", "/lib/a,Techno > Acid; Ambient", "/lib/b,Rap")
    corrected(table, "path,genre", "/lib/c,acid")
    assert editors(table)["/lib/c"] == ("Acid", ["Techno", "Acid"])


def test_names_that_a_label_would_split_are_neither_edits_nor_new_genres(table, tmp_path):
    shared = ["Rock", "Rock > Alternative"]
    commit(table, scored("/lib/d", dict.fromkeys(shared, 0.9), genre=shared[1], genres=shared))
    commit(table, tagged("/lib/e", genre="Pop, Dance"), tagged("/lib/f", genre="hip hop"))
    corrected(table, "path,genre", "/lib/b,jazz; funk")
    export(table.location, tmp_path / "all.csv")
    fill_in(tmp_path / "all.csv", {"/lib/a": shared[1], "/lib/b": "jazz; soul"})
    assert correct(table.location, tmp_path / "all.csv").new_genres == ["soul"]
    assert editors(table) == {"/lib/a": (shared[1], shared), "/lib/b": ("jazz", ["jazz", "soul"])}


def test_ids_that_a_spreadsheet_rounded_matter_only_without_paths(table):
    assert corrected(table, "path,track_id,genre", "/lib/a,1.23457E+11,Jazz", "/lib/b,2E+11,Jazz").corrected == 2
    with pytest.raises(InputError, match="digits"):
        corrected(table, "track_id,genre", "1.23457E+11,Jazz")


def test_tracks_are_found_by_the_end_of_a_path_or_named_as_left_out(table):
    decomposed = unicodedata.normalize("NFD", "/lib/x/Björk.mp3")
    commit(table, tagged(decomposed), tagged("/lib/x/01.mp3"), tagged("/lib/y/01.mp3"), tagged("/lib/ax/02.mp3"))
    lines = ["/lib/x/Björk.mp3,", "./y/01.mp3,", "01.mp3,", "x/02.mp3,", "/x/01.mp3,", ",9", "/old/place,1", "/lib/c,2"]
    done = corrected(table, "path,track_id,genre", *(f"{line},jazz" for line in lines))
    assert set(editors(table)) == {decomposed, "/lib/y/01.mp3", "/lib/a"}
    assert done.left_out == {UNKNOWN: ["/x/01.mp3", "9", "x/02.mp3"], AMBIGUOUS: ["/lib/c", "01.mp3"]}
    with pytest.raises(InputError, match=r"nothing was corrected.*/elsewhere/a"):
        corrected(table, "path,genre", "/elsewhere/a,jazz")


def test_only_the_edited_rows_of_an_export_count_and_its_apostrophes_come_off(table, tmp_path):
    commit(table, tagged("/lib/d", "-7"), tagged("/lib/e", "=1", genre="=fx"), tagged("/lib/f", "'=1"))
    corrected(table, "path,genre", "/lib/b,jazz; funk")
    export(table.location, tmp_path / "all.csv")
    fill_in(tmp_path / "all.csv", {"/lib/d": "'=fx"})
    assert correct(table.location, tmp_path / "all.csv").changed == 1
    assert editors(table) == {"/lib/b": ("jazz", ["jazz", "funk"]), "/lib/d": ("=fx", ["=fx"])}
    corrected(table, "track_id,genre", "'-7,pop", "'=1,pop")
    assert [path for path, (genre, _) in sorted(editors(table).items()) if genre == "pop"] == ["/lib/d", "/lib/f"]


def test_an_old_export_undoes_nothing_and_its_edits_still_count(table, tmp_path):
    commit(table, tagged("/lib/d"), tagged("/lib/e"))
    corrected(table, "path,genre", "/lib/a,jazz; funk", '/lib/b,12" Disco', "/lib/c,Dance > House", "/lib/d,soul")
    for suffix in READERS:
        export(table.location, tmp_path / f"old{suffix}")
    corrected(table, "path,genre", "/lib/a,folk", "/lib/b,", "/lib/e,folk")
    commit(table, *map(tagged, ("/lib/b", "/lib/c", "/lib/d", "/lib/e")), model_id="m2")
    for suffix in READERS:
        done = correct(table.location, tmp_path / f"old{suffix}")
        assert (done.changed, done.not_filled_in, done.left_out) == (0, 3, {OUTDATED: ["/lib/a", "/lib/b"]})
    fill_in(tmp_path / "old.csv", {"/lib/a": "blues", "/lib/c": "Dance", "/lib/d": ""})
    correct(table.location, tmp_path / "old.csv")
    assert {path: genres for path, (_, genres) in editors(table).items()} == {
        "/lib/a": ["blues"],
        "/lib/c": ["Dance"],
        "/lib/e": ["folk"],
    }


def test_a_removed_row_of_the_feed_withdraws_nothing(table, tmp_path):
    move(table, "/lib/a", "/new/a", "1")
    export(table.location, tmp_path / "changes.csv", since=1)
    commit(table, tagged("/lib/a"))
    corrected(table, "path,genre", "/lib/a,jazz")
    assert correct(table.location, tmp_path / "changes.csv").changed == 0


def test_an_export_that_cannot_show_its_edits_is_refused(table, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "format-1.zip", released := tmp_path / "released")
    with pytest.raises(InputError, match="lacks source, predicted_genre, genres"):
        correct(released / "tags", released / "rows.jsonl")
    with pytest.raises(InputError, match="lacks predicted_genre, genres"):
        corrected(table, "path,genre,source", "/lib/a,rock,model")
    export(table.location, tmp_path / "all.csv")
    with pytest.raises(InputError, match="genre, not in album"):
        correct(table.location, tmp_path / "all.csv", columns={"genre": "album"})
    assert corrected(table, "path,genres,source", "/lib/a,jazz,editor", columns={"genre": "genres"}).changed == 1


def test_a_correction_follows_a_track_that_a_run_moves_meanwhile(table, monkeypatch):
    match, moves = corrections._match, [("/lib/a", "/new/a", "1")]

    def overtaken(*arguments):
        found = match(*arguments)
        if moves:
            move(table, *moves.pop())
        return found

    monkeypatch.setattr(corrections, "_match", overtaken)
    corrected(table, "track_id,genre", "1,jazz", "2,jazz")
    assert set(editors(table)) == {"/new/a", "/lib/b"}


def test_the_command_takes_headings_and_synonyms_and_names_unknown_tracks(table, tmp_path, capsys):
    (tmp_path / "fixes.csv").write_text("ISRC;Style\n1;Rap\nGB-404;Rap\n")
    (tmp_path / "genres.csv").write_text("name,genre\nRap,Hip Hop\n")
    options = ["--column", "track_id=ISRC", "--column", "genre=Style", "--genres", str(tmp_path / "genres.csv")]
    assert main(["correct", table.location, str(tmp_path / "fixes.csv"), *options]) == 0
    assert "GB-404" in capsys.readouterr().err
    assert editors(table) == {"/lib/a": ("Hip-Hop", ["Hip-Hop"])}
