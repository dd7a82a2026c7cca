from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.files.locations import join
from sparkgenre.library.manifest import MANIFEST_SCHEMA, is_manifest, open_library, read_manifest

MOMENT = datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
SECONDS = 1_700_000_000


def save_text(folder, text):
    locations.write_bytes(join(str(folder), "all.csv"), text.encode())
    return join(str(folder), "all.csv")


def save_parquet(folder, name="all.parquet", **columns):
    with locations.publishing(join(str(folder), name)) as draft:
        pq.write_table(pa.table(columns), draft)
    return join(str(folder), name)


def read(manifest):
    tracks = pa.concat_tables(listed.tracks for listed in read_manifest(manifest))
    assert tracks.schema == MANIFEST_SCHEMA
    return tracks.to_pydict()


def opened(library):
    return pa.concat_tables(listed.tracks for listed in open_library(library)).sort_by("path")


def test_paths_start_from_the_manifests_folder_and_ids_stay_text(place):
    manifest = save_text(join(place, "lists"), "Track ID,path\n007,../a.mp3\nN1,s3a://b/c d.mp3\n,e.mp3\n,\n")
    assert read(manifest) == {
        "path": [join(place, "a.mp3"), "s3://b/c d.mp3", join(place, "lists/e.mp3")],
        "track_id": ["007", "N1", None],
        "size": [None] * 3,
        "modified_at": [None] * 3,
        "artist": [None] * 3,
        "album": [None] * 3,
    }


@pytest.mark.parametrize(
    "ids", [[7, None], [7.0, float("nan")], [Decimal(7), None], pa.array(["7", ""]).dictionary_encode()]
)
def test_parquet_ids_of_any_type_become_text(tmp_path, ids):
    assert read(save_parquet(tmp_path, path=["a", "b"], track_id=ids))["track_id"] == ["7", None]


def test_ids_that_lost_digits_as_floats_are_refused(tmp_path):
    with pytest.raises(InputError, match="track_id holds double"):
        read(save_parquet(tmp_path, path=["a"], track_id=[2.0**60]))


TIMES = [
    "2023-11-14T22:13:20Z",
    "2023-11-14 22:13:20.999999999",
    "2023-11-14T23:13:20.5+01:00",
    "2023-11-14 17:13:20-05",
    "2023-11-14 22:13:20 UTC",
    "2023-11-14 23:13:20.000000000 +0100",
    "2023/11/14 22:13:20",
    "1700000000",
    "1700000000.9999999999",
]


@pytest.mark.parametrize("times", [*([time] for time in TIMES), TIMES])
def test_written_times_are_read_as_whole_utc_seconds(tmp_path, times):
    manifest = save_text(tmp_path, "path,modified_at\nblank,\n" + "".join(f"a,{time}\n" for time in times))
    assert read(manifest)["modified_at"] == [None] + [MOMENT] * len(times)


@pytest.mark.parametrize(
    "times",
    [
        pa.array([SECONDS * 10**9 + 999_999_999], pa.timestamp("ns")),
        pa.array([SECONDS * 1000 + 999], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([SECONDS]),
        pa.array([SECONDS + 0.9]),
    ],
)
def test_parquet_times_of_any_unit_are_read_as_whole_utc_seconds(tmp_path, times):
    assert read(save_parquet(tmp_path, path=["a"], modified_at=times))["modified_at"] == [MOMENT]


def test_a_date_is_its_midnight(tmp_path):
    manifest = save_parquet(tmp_path, path=["a"], modified_at=[date(2023, 11, 14)])
    assert read(manifest)["modified_at"] == [datetime(2023, 11, 14, tzinfo=UTC)]


def test_sizes_may_be_grouped_or_blank(tmp_path):
    manifest = save_text(tmp_path, "path;size\na;1234567.0\na;1,234,567\na;1.234.567\na;1 234 567\na;NULL\na;\n")
    assert read(manifest)["size"] == [1234567] * 4 + [None] * 2


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("modified_at", time) for time in ["01/02/2024", "01.02.24", "45244.9", "20240102", "1700000000000"]),
        *(("size", size) for size in ["1.234", "1.2E+07", "3 MB", "-1", "9" * 30]),
    ],
)
def test_an_ambiguous_value_is_named_with_its_row(tmp_path, column, value):
    with pytest.raises(InputError) as refusal:
        read(save_text(tmp_path, f"path,{column}\na,\nb,{value}\n"))
    assert f"row 3: {column} is '{value}'" in str(refusal.value)


def test_a_database_s_decimals_are_sizes_and_times(tmp_path):
    numbers = pa.array([Decimal(SECONDS), Decimal(0), None], pa.decimal128(38, 10))
    found = read(save_parquet(tmp_path, path=["a", "b", "c"], size=numbers, modified_at=numbers))
    assert found["size"] == [SECONDS, 0, None]
    assert found["modified_at"] == [MOMENT, datetime(1970, 1, 1, tzinfo=UTC), None]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("size", pa.array([1, 2**63], pa.uint64())),
        ("size", [1, 2**62]),
        ("size", [1, 1.5]),
        ("size", [1, float("inf")]),
        ("modified_at", [1, 1e30]),
        ("modified_at", pa.array([1, SECONDS * 10**6], pa.timestamp("ms"))),
        ("modified_at", pa.array([1, SECONDS * 10**9], pa.timestamp("ms"))),
    ],
)
def test_an_impossible_number_in_parquet_is_named_with_its_row(tmp_path, column, values):
    with pytest.raises(InputError, match=f"row 2: {column} is "):
        read(save_parquet(tmp_path, path=["a", "b"], **{column: values}))


def test_a_row_with_credentials_is_named_but_not_repeated(tmp_path):
    with pytest.raises(InputError, match=r"row 2: .*credentials") as refusal:
        read(save_text(tmp_path, "path\ns3://KEY:hunter2@bucket/a.mp3\n"))
    assert "hunter2" not in str(refusal.value)


def test_an_id_without_a_path_is_reported_and_the_run_goes_on(tmp_path):
    manifest = save_text(tmp_path, "path,track_id\n,41\na.mp3,42\n")
    ((tracks, errors, _),) = open_library(manifest)
    assert tracks["track_id"].to_pylist() == ["42"]
    assert errors == [(f"{manifest}, row 2", "track_id '41' has no path")]


def test_words_for_nothing_are_not_ids(tmp_path):
    words = ["NULL", "\\N", "#N/A", "None", "nan", "<NA>", "NA", "0", "nancy"]
    manifest = save_text(tmp_path, "Path:,/music\npath,track_id\n" + "".join(f"a.mp3,{word}\n" for word in words))
    assert read(manifest)["track_id"] == [None] * 7 + ["0", "nancy"]


def test_ids_that_pandas_wrote_as_floats_are_whole_numbers(tmp_path):
    assert read(save_text(tmp_path, "path,track_id\na,7.0\nb,\n"))["track_id"] == ["7", None]
    assert read(save_text(tmp_path, "path,track_id\na,7.0\nb,7.1\n"))["track_id"] == ["7.0", "7.1"]


def test_ids_that_a_spreadsheet_rounded_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 3: track_id is 1\.23457E\+11"):
        read(save_text(tmp_path, "path,track_id\na,12e45\nb,1.23457E+11\n"))


def test_a_manifest_or_a_dataframe_has_its_own_headings_and_excluded_rows(tmp_path):
    rows = pa.table({"File": ["/m/a.mp3", "/m/stems/b.mp3"], "Act": ["Ann", "Bo"], "album": ["NULL", "x"]})
    for library in (save_parquet(tmp_path, **rows.to_pydict()), rows.to_reader(max_chunksize=1)):
        (listed,) = open_library(library, columns={"path": "File", "artist": "Act"}, exclude=["stems"])
        kept = listed.tracks.select(["path", "artist", "album"]).to_pylist()
        assert (kept, listed.skipped) == ([{"path": "/m/a.mp3", "artist": "Ann", "album": None}], {"excluded": 1})


def test_a_name_is_respelled_even_with_size_and_time_given(tmp_path):
    (tmp_path / "e\u0301.mp3").write_bytes(b"1")
    manifest = save_text(tmp_path, "path,size,modified_at\n\u00e9.mp3,1,2024-01-01\n")
    assert opened(manifest)["path"].to_pylist() == [f"{tmp_path}/e\u0301.mp3"]


def test_partitions_with_no_marker_are_not_an_empty_library(place):
    save_parquet(join(place, "export/day=1"), "0.parquet", path=["a.mp3"])
    assert opened(join(place, "export"))["path"].to_pylist() == [join(place, "a.mp3")]


def test_a_library_that_holds_a_sheet_is_still_a_library(tmp_path):
    save_text(tmp_path / "empty", "path\na.mp3\n")
    save_parquet(tmp_path / "full", path=["a.mp3"])
    locations.write_bytes(f"{tmp_path}/full/_new/a.mp3", b"")
    assert not is_manifest(f"{tmp_path}/empty")
    assert not is_manifest(f"{tmp_path}/full")


@pytest.mark.parametrize(("folder", "marker"), [("all.parquet", ".crc"), ("export", "_SUCCESS")])
def test_a_folder_of_parts_is_one_manifest(place, folder, marker):
    for name in "ab":
        save_parquet(join(place, folder), f"part-{name}.snappy.parquet", path=[f"{name}.mp3"])
    locations.write_bytes(join(place, folder, marker), b"")
    assert is_manifest(join(place, folder))
    assert not is_manifest(place)
    assert read(join(place, folder))["path"] == [join(place, "a.mp3"), join(place, "b.mp3")]


def test_a_manifest_and_a_listing_of_the_same_files_agree(place):
    for name in ("rock/a.mp3", "rock/AC\\DC.mp3", "cafe\u0301.mp3"):
        locations.write_bytes(join(place, name), b"abc")
    assert opened(save_text(place, "path\nrock\\a.mp3\nrock/AC\\DC.mp3\ncaf\u00e9.mp3\n")) == opened(place)


def test_windows_separators_are_resolved_even_when_size_and_time_are_given(tmp_path):
    locations.write_bytes(f"{tmp_path}/rock/a.mp3", b"abc")
    manifest = save_text(tmp_path, f"path,size,modified_at\nrock\\a.mp3,3,{SECONDS}\n")
    assert opened(manifest)["path"].to_pylist() == [f"{tmp_path}/rock/a.mp3"]


def test_a_missing_manifest_is_refused_before_reading(place):
    with pytest.raises(InputError, match="does not exist"):
        open_library(join(place, "gone.csv"))
