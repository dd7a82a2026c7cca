import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.files.locations import join
from sparkgenre.library import labels, sorting
from sparkgenre.library.label_sources import labels_from_table, read_labels
from sparkgenre.library.labels import LABEL_SCHEMA, locate, respell
from sparkgenre.library.manifest import open_library


def cleaned(rows):
    """From `(path, genre, artist, split)` rows."""
    return labels_from_table(pa.table(list(map(list, zip(*rows, strict=True))), ["path", "genre", "artist", "split"]))


def rows_of(found, *columns):
    assert found.rows.schema == LABEL_SCHEMA
    return [tuple(row.values()) for row in found.rows.select(["path", "genres", *columns]).to_pylist()]


def artists_of(*artists):
    return cleaned((f"/{n:02}", "Rock", artist, None) for n, artist in enumerate(artists)).rows["artist"].to_pylist()


@pytest.mark.parametrize(
    "spellings",
    [
        ["Band", "Band feat. Guest", "BAND (Ft. Guest)", "The Band", "Band; Guest", '["band", "Guest"]', "Band, The"],
        ["A-Band's", "A-Band's", "A\u2010Band's", "A-Band\u2019s", "a bands"],
        ["Bj\u00f6rk & Co", "Bjo\u0308rk & Co", "Bjork and Co."],
    ],
)
def test_spellings_of_an_artist_take_the_commonest(spellings):
    assert artists_of(*spellings) == spellings[:1] * len(spellings)


def test_different_artists_stay_apart():
    names = ["Little Feat", "Little Feat Live", "Little", "!!!", "+/-", "The The", "Earth, Wind & Fire", "ガガ", "カカ"]
    assert artists_of(*names) == names


def test_words_for_nothing_are_neither_genres_nor_artists():
    words = [None, " ", "NULL", "\\N", "#N/A", "None", "nan", "NA", "<NA>", "[]", "Unknown", "<unknown>", "VA", "?"]
    found = cleaned((f"/{n}", word, "Band", None) for n, word in enumerate(words))
    assert (len(found.rows), found.left_out, found.unlabelled) == (0, {}, len(words))
    assert set(artists_of(*words, "Various Artists", "[Unknown Artist]", "V.A.")) == {None}


def test_a_tracks_rows_are_merged_and_neither_order_nor_repeats_matter():
    rows = [
        ("/same", "rock", "ABBA", None),
        ("/./same", "Rock", None, "TRAIN "),
        ("/other", "Rock", "abba", "Test"),
        ("/both", "Rock", "B", None),
        ("/both", "Pop", "A", "NULL"),
        ("/split", "Pop", None, "train"),
        ("/split", "Pop", None, "test"),
    ]
    for seed in range(5):
        repeated = rows + rows[:1] * seed * 3
        random.Random(seed).shuffle(repeated)
        found = cleaned(repeated)
        assert rows_of(found, "artist", "split") == [
            ("/both", ["Pop", "Rock"], "A", None),
            ("/other", ["Rock"], "ABBA", "test"),
            ("/same", ["Rock"], "ABBA", "train"),
        ]
        assert found.left_out == {labels.CONFLICTING: ["/split"]}
        assert list(found.genre_counts().items()) == [("Rock", 3), ("Pop", 1)]


@pytest.mark.parametrize("block_rows", [7, 64, 10_000])
def test_many_blocks_give_what_a_plain_loop_does(monkeypatch, block_rows):
    monkeypatch.setattr(sorting, "BLOCK_ROWS", block_rows)
    draw = random.Random(0)
    rows = [
        (
            f"/{draw.choice('aéZ')}{draw.randrange(90)}",
            ";".join(draw.sample("BCDEFG", draw.randrange(1, 3))),
            artist,
            None,
        )
        for artist in draw.choices([None, "X", "Y", "Z"], k=600)
    ]
    expected = [
        (
            path,
            sorted({genre for row in own for genre in row[1].split(";")}),
            min(filter(None, (row[2] for row in own)), default=None),
        )
        for path in sorted({row[0] for row in rows})
        for own in [[row for row in rows if row[0] == path]]
    ]
    assert rows_of(cleaned(rows), "artist") == expected


def test_a_spreadsheet_export_is_read_without_touching_the_library(place):
    file = join(place, "labels.csv")
    text = "\ufeffLabels;;\r\n\r\nPath;Genre ;ARTIST\r\nb.mp3;80s;U2\r\n/a.mp3;rock;\r\nc.mp3;;\r\n;pop;\r\nx/d;pop"
    locations.write_bytes(file, text.encode())
    found = read_labels("/no/such/library", file, exclude=["x"])
    assert rows_of(found, "artist") == [("/a.mp3", ["rock"], None), ("/no/such/library/b.mp3", ["80s"], "U2")]
    assert (found.left_out, found.unlabelled) == ({labels.NO_PATH: [f"{file}, row 7"]}, 1)
    assert found.skipped == {"excluded": 1}


def test_a_manifest_with_genres_labels_itself(tmp_path):
    pq.write_table(pa.table({"path": ["a.mp3"], "Genre": [["Ska", None, "Pop"]]}), tmp_path / "all.parquet")
    assert rows_of(read_labels(f"{tmp_path}/all.parquet", None)) == [(f"{tmp_path}/a.mp3", ["Pop", "Ska"])]
    (tmp_path / "plain.csv").write_text("path,style\na.mp3,Ska\n")
    with pytest.raises(InputError, match=r"Its columns are: path, style.*--labels folders"):
        read_labels(f"{tmp_path}/plain.csv", None)
    with pytest.raises(InputError, match="--labels folders"):
        read_labels(str(tmp_path), None)


def test_a_manifest_limits_the_labels_and_gives_the_artists_that_they_lack(tmp_path):
    (tmp_path / "part.csv").write_text("File,Act,album\nx\\e\u0301.mp3,Ann,First\nc.mp3,Cy,\n", "utf-8")
    (tmp_path / "labels.csv").write_text("path,genre,artist\nx/\u00e9.mp3,Ska,VA\nb.mp3,Pop,B\nc.mp3,Pop,C\n", "utf-8")
    found = read_labels(f"{tmp_path}/part.csv", f"{tmp_path}/labels.csv", columns={"path": "File", "artist": "Act"})
    assert rows_of(found, "artist", "album") == [
        (f"{tmp_path}/c.mp3", ["Pop"], "C", None),
        (f"{tmp_path}/x/\u00e9.mp3", ["Ska"], "Ann", "First"),
    ]
    assert found.left_out == {labels.NOT_IN_MANIFEST: [f"{tmp_path}/b.mp3"]}
    with pytest.raises(InputError, match="no column named Akt"):
        read_labels(f"{tmp_path}/part.csv", f"{tmp_path}/labels.csv", columns={"path": "File", "artist": "Akt"})


def test_the_first_folder_below_the_library_is_the_genre(tmp_path):
    for name in ["Rock/x/a.mp3", "rock/b.mp3", "loose.mp3", "p\udcf6p/d.mp3", "#recycle/Rock/e.mp3", "Unknown/f.mp3"]:
        locations.write_bytes(join(str(tmp_path), name), b"")
    found = read_labels(str(tmp_path), "folders")
    assert found.rows["genres"].to_pylist() == [["Rock"], ["Rock"], ["p\\xf6p"]]
    assert found.left_out == {labels.NO_GENRE_FOLDER: [f"{tmp_path}/loose.mp3"]}
    assert (found.skipped, found.unlabelled) == ({"system_folders": 1}, 1)


def test_an_empty_library_has_no_labels(tmp_path):
    for source in ("folders", "tags"):
        assert rows_of(read_labels(str(tmp_path), source)) == []


def test_labels_are_respelled_as_a_model_has_them():
    rows = pa.table({"genre": ["hip hop", None, "Ska"], "genres": [["Jazz", "hip hop"], [], ["Ska"]]})
    assert respell(rows, ["Hip-Hop", "Jazz"]).to_pydict() == {
        "genre": ["Hip-Hop", None, "Ska"],
        "genres": [["Hip-Hop", "Jazz"], [], ["Ska"]],
    }
    assert respell(rows, ["Hip-Hop", "hip hop"]) == rows


def test_locate_finds_other_spellings_and_merges_what_they_hide(place):
    stored = ["AC\\DC.mp3", "agree/a.mp3", "caf\u00e9/cafe\u0301.mp3", "clash/a.mp3"]
    for name in stored:
        locations.write_bytes(join(place, name), b"abc")
    written = [
        ("AC\\DC.mp3", "rock", None, None),
        ("agree/a.mp3", "pop", None, None),
        ("agree\\a.mp3", "ska", "Ann", None),
        ("cafe\u0301\\caf\u00e9.mp3", "jazz", None, None),
        ("clash/a.mp3", "pop", None, "train"),
        ("clash\\a.mp3", "pop", None, "test"),
        ("gone.mp3", "pop", None, None),
    ]
    found, left_out = locate(cleaned((join(place, name), *rest) for name, *rest in written).rows)
    assert found.column_names == [*LABEL_SCHEMA.names, "track_id", "size", "modified_at"]
    assert found.select(["path", "size", "genres", "artist"]).to_pydict() == {
        "path": [join(place, name) for name in stored[:3]],
        "size": [3, 3, 3],
        "genres": [["rock"], ["pop", "ska"], ["jazz"]],
        "artist": [None, "Ann", None],
    }
    assert left_out == {labels.NO_FILE: [join(place, "gone.mp3")], labels.CONFLICTING: [join(place, "clash/a.mp3")]}


def test_locate_asks_once_for_a_path_that_is_right(s3_place, s3_traffic):
    locations.write_bytes(join(s3_place, "caf\u00e9.mp3"), b"abc")
    s3_traffic.requests.clear()
    found, _ = locate(cleaned([(join(s3_place, "caf\u00e9.mp3"), "pop", None, None)]).rows)
    assert (len(found), len(s3_traffic.requests)) == (1, 1)


def test_no_labels_locate_no_tracks():
    found, left_out = locate(LABEL_SCHEMA.empty_table())
    assert (len(found), left_out) == (0, {})


@pytest.mark.parametrize("footer", ['Total,"1,234"', "Grand Total:,", "TOTAL (2 tracks),2", "(2 rows)"])
def test_a_reports_total_is_named_and_is_neither_a_label_nor_a_track(footer, tmp_path):
    file = tmp_path / "labels.csv"
    file.write_text(f"path,genre\nTotal.mp3,Rock\nTotal 2/a.mp3,Pop\n{footer}\n")
    found = read_labels(str(file), None)
    assert (found.genre_counts(), found.left_out) == ({"Pop": 1, "Rock": 1}, {labels.TOTAL: [f"{file}, row 4"]})
    ((tracks, errors, _),) = open_library(str(file))
    assert (len(tracks), errors) == (2, [(f"{file}, row 4", labels.TOTAL)])


def test_a_correction_replaces_a_label_that_spells_its_path_otherwise(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "1.mp3").touch()
    paths = [f"{tmp_path}/a\\1.mp3", f"{tmp_path}/a/1.mp3"]
    found, _ = locate(pa.table({"path": paths, "genres": [["Rock"], ["Jazz"]], "corrected": [False, True]}))
    assert found.select(["genres", "corrected"]).to_pylist() == [{"genres": ["Jazz"], "corrected": True}]


def test_tuples_are_lists_numbered_genres_stay_apart_and_objects_are_refused():
    written = ["('Rock', 'Pop')", "('Rock',)", 'c("Rock", "Pop")', "WrappedArray(Rock, Pop)", "1.12", "11.2"]
    found = cleaned((f"/{number}", label, None, None) for number, label in enumerate(written))
    assert found.genre_counts() == {"Rock": 4, "Pop": 3, "1.12": 1, "11.2": 1}
    with pytest.raises(InputError, match="row 1: genre holds an object"):
        cleaned([("/a", '[{"id": 1, "name": "Rock"}]', None, None)])
    with pytest.raises(InputError, match="row 2: genre holds HTML"):
        cleaned([("/a", "<unknown>", None, None), ("/b", "Rock<br>Pop", None, None)])
