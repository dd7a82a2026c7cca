import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.library import batches, sheets, text_sheets


def read(file, required=("path", "genre")):
    parts = sheets.read_sheet(str(file), required)
    return [tuple(row[name] for name in required) for b in parts for row in b.rows.to_pylist() if row["path"]]


@pytest.mark.parametrize(
    "text",
    [
        'path,genre\n"a, b.mp3",NA\né.mp3,80s',
        "\ufeffPath;GENRE\r\na, b.mp3;NA\r\né.mp3;80s\r\n",
        "genre\tnotes, if any\tpath\rNA\t\ta, b.mp3\r80s\t\té.mp3\r",
        'sep=;\nMy labels, by path;;\n;;\n\n path ; Genre ;\n"a, b.mp3"; NA\u00a0\n;;\n  \né.mp3;80s;;;\n',
        'path,genre\n"a, b.mp3",NA,\n\né.mp3,80s,\n',
        'path,genre,artist\n"a, b.mp3",NA, Band\né.mp3,80s,Band\n',
        'path, genre, artist\n"a, b.mp3", NA, 80s\né.mp3, 80s\n',
        'path,genre,artist\n"a, b.mp3",NA," Band"\né.mp3,80s\n',
        '"path", "genre", "notes"\n"a, b.mp3", "NA", "two\nlines"\n"é.mp3", "80s"\n',
        'path,genre,lyrics\n"a, b.mp3",NA,"one, two, three\nfour, five, six"\né.mp3,80s,\n',
        'path,genre\n"a, b.mp3",NA\n\ufeffpath,genre\né.mp3,80s\n',
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert read(tmp_path / "labels.csv") == [("a, b.mp3", "NA"), ("é.mp3", "80s")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,genre\né,a".encode("cp1252"), "Save it as 'CSV UTF-8'"),
        ("path,genre\na,a".encode("utf-16"), "Save it as 'CSV UTF-8'"),
        (b"path,genre\n" + b"a,b\n" * 9000 + b"\xe9,b", "Save it as 'CSV UTF-8'"),
        (b'path\tgenre\ttitle\na\tb\t"Heroes\nc\td\te\nf\tg\t12"\n', "row 2: a quotation mark opens"),
        (b'title,path,genre\nx,a.mp3,b\n"Heroes,c.mp3,d\ny,e.mp3,f\n12",g.mp3,h\n', "row 3: a quotation mark opens"),
        (b'title,path,genre\n"Heroes,c.mp3,d\n12",g.mp3,h\n', "row 2: a quotation mark opens"),
        (b'path,genre,title\na.mp3,b,"Heroes\nc.mp3,d,12"\n', "row 2: a quotation mark opens"),
        (b"path,genre\n" + b"x" * 2**21, "a line of over 1,048,576 characters"),
        (b"Labels\nfile;style\na;b\n", "no column named path. Its columns are: file, style"),
        (b"", "no header row naming path and genre"),
        (b"path,style\na,b", "no column named genre. Its columns are: path, style"),
        (b"path,genre,Genre\na,b,c", "more than one column named genre"),
        (b"Title\npath,genre\n\na, b.mp3,rock", "row 4 has 3 cells"),
        (b"path,genre,artist\na.mp3,Pop,Dance,\nb.mp3,Rock,Band\n", "row 2 has 4 cells"),
        (b"path,genre,artist\na.mp3,Rock\nb.mp3,Pop, Dance\n", "row 3: 'Pop, Dance' may be one cell or two"),
        (b'path;genre;artist\n"a\n.mp3";Dance;Band\nb.mp3;Pop; Dance\n', "row 3: 'Pop; Dance' may be one cell"),
        (b'path,genre\na,b\n"c,d\ne,f\n', "row 3: a quotation mark"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_for_sure_is_explained(tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"path": "a", "genre": "b"}]', "row 1 is not a whole JSON object"),
        ('{"path": "a", "genre": "b"}\n{"path": "c", "gen', "row 2 is not a whole JSON object"),
        ('{"path": "a", "genre": [{"name": "b"}]}', "row 1: genre is an object"),
    ],
)
def test_what_is_not_json_lines_is_explained(tmp_path, content, message):
    (tmp_path / "labels.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "labels.json")


def test_a_missing_or_damaged_file_is_an_input_error(place):
    locations.write_bytes(locations.join(place, "bad.parquet"), b"path,genre\na,b\n")
    with pytest.raises(InputError, match="damaged"):
        read(locations.join(place, "bad.parquet"))
    with pytest.raises(InputError, match="does not exist"):
        read(locations.join(place, "gone.csv"))


def test_a_compressed_list_of_bare_paths_keeps_its_commas(place):
    file = locations.join(place, "all.csv.gz")
    locations.write_bytes(file, gzip.compress(b'path\na, b; c.mp3\n"d, e.mp3"\n'))
    assert read(file, ["path"]) == [("a, b; c.mp3",), ("d, e.mp3",)]


def test_rows_keep_their_numbers_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(text_sheets, "BATCH_ROWS", 1024)
    (tmp_path / "a.csv").write_text("Title\npath,genre\n" + "".join(f"{row},x\n" for row in range(3, 3000)))
    parts = list(sheets.read_sheet(f"{tmp_path}/a.csv", ["path"]))
    assert len(parts) == 3
    assert all(batch.text("path") == batch.text("row") for batch in parts)


def test_a_folder_with_other_things_is_refused_rather_than_read_in_part(tmp_path):
    (tmp_path / "older").mkdir()
    pq.write_table(pa.table({"path": ["a"], "genre": ["b"]}), tmp_path / "part-0.parquet")
    with pytest.raises(InputError, match="older"):
        read(tmp_path)


PIECES = ["/", "/", ".", "..", "../", "./", "a", "é", "%41", " ", "\\", "\n", "~", ":"]
STARTS = [
    "",
    "",
    "/",
    "../",
    "./",
    "~/",
    "s3://b/",
    "s3a://b/",
    "S3://b/",
    "file:///",
    "file:/a",
    "gs://b/",
    "abfss://c@a.b/",
    "Live:/a",
]
PATHS = st.builds(
    lambda start, rest: start + "".join(rest),
    st.sampled_from(STARTS),
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=6),
).filter(str.strip)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(PATHS, max_size=5), st.sampled_from(["/", "/music/lists", "s3://b", "s3://b/c", "file:///caf%E9"]))
def test_paths_made_canonical_in_bulk_match_those_made_one_by_one(paths, folder):
    batch = batches.Batch("sheet", pa.table({"path": pa.array(paths, pa.string())}))
    expected = [locations.canonical(p) if locations.is_absolute(p) else locations.join(folder, p) for p in paths]
    assert batch.paths(folder).to_pylist() == expected
