import numpy as np
import pytest

from sparkgenre.catalogue.review import review
from sparkgenre.errors import InputError
from sparkgenre.table.corrections import correct
from sparkgenre.table.tag_table import TagTable
from tests.editors import READERS, corrected, fill_in, scored
from tests.tags import commit, commit_vectors, failed, rows


@pytest.fixture
def table(tmp_path):
    return TagTable.open_or_create(tmp_path / "tags")


def doubted(path, margin, **more):
    return scored(path, {"rock": (1 + margin) / 2, "jazz": (1 - margin) / 2}, **more)


def reviewed(table, file, count=100):
    written = review(table.location, file, count=count)
    found = READERS[file.suffix](file.read_bytes())
    assert written == len(found)
    return [row["path"] for row in found]


def test_doubtful_music_comes_first_and_closed_tracks_never(table, tmp_path):
    assert reviewed(table, tmp_path / "review.csv") == []
    sure_child = scored("/house", {"dance": 0.9, "house": 0.9, "jazz": 0.1}, genre="house", genres=["dance", "house"])
    commit(table, doubted("/a", 0.5), doubted("/b", 0.1), doubted("/fixed", 0), doubted("/gone", 0), sure_child)
    commit(table, failed("/gone", status="missing"), failed("/talk", status="not_music"), failed("/late"))
    corrected(table, "path,genre", "/fixed,pop")
    assert reviewed(table, tmp_path / "review.parquet") == ["/b", "/a", "/house"]
    assert reviewed(table, tmp_path / "review.jsonl", 1) == ["/b"]
    with pytest.raises(InputError, match="10,000"):
        review(table.location, tmp_path / "review.csv", count=10_001)


def test_one_artist_does_not_fill_the_review(table, tmp_path):
    prolific = [doubted(f"/band/{number}", 0, artist="Band") for number in range(1500)]
    commit(table, *prolific, *(doubted(f"/others/{number}", 0.2, artist=f"Act {number}") for number in range(9)))
    assert sum(path.startswith("/band") for path in reviewed(table, tmp_path / "review.csv", 10)) == 1


def test_tracks_that_sound_alike_or_are_not_music_give_way(table, tmp_path):
    random = np.random.default_rng(0)
    songs = random.normal(0, 32, (12, 64))
    copies = {f"/copy/{number}": songs[0] + random.normal(0, 2, 64) for number in range(8)}
    others = {f"/song/{number}": song for number, song in enumerate(songs[2:])}
    for group, margin in ((copies, 0), (others, 0.3), ({"/talk": songs[1]}, 0)):
        fields = {name: doubted("", margin)[name] for name in ("confidence", "top")}
        vectors = {path: vector.clip(-127, 127) for path, vector in group.items()}
        commit_vectors(table, vectors, contents={"/talk": "speech"}, **fields)
    assert sorted(path[:5] for path in reviewed(table, tmp_path / "review.csv", 6)) == ["/copy"] + ["/song"] * 5


def test_editors_can_share_a_review_and_each_hand_in_a_part(table, tmp_path):
    commit(table, *(doubted(f"/{number}", 0.1, track_id=f"-{number}") for number in range(3)))
    review(table.location, tmp_path / "review.csv")
    assert correct(table.location, tmp_path / "review.csv").changed == 0
    blank = (tmp_path / "review.csv").read_bytes()
    for answers in ({"/0": "Jazz"}, {"/1": "rock"}):
        (tmp_path / "review.csv").write_bytes(blank)
        fill_in(tmp_path / "review.csv", answers)
        with pytest.raises(InputError, match="holds genres for 1 tracks"):
            review(table.location, tmp_path / "review.csv")
        done = correct(table.location, tmp_path / "review.csv")
        assert (done.corrected, done.withdrawn, done.not_filled_in, done.left_out) == (1, 0, 2, {})
    found = [(row["genre"], row["source"]) for _, row in sorted(rows(table).items())]
    assert found == [("jazz", "editor"), ("rock", "editor"), ("rock", "model")]
    assert reviewed(table, tmp_path / "review.csv") == ["/2"]


@pytest.mark.parametrize("text", ["path,genre,review_rank\n/a,Vari\xe9t\xe9,1\n", "path,genre\nrock/01.mp3,Rock\n"])
def test_answers_that_cannot_be_read_and_label_files_are_not_overwritten(table, tmp_path, text):
    (file := tmp_path / "review.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match="hoose another name"):
        review(table.location, file)
    assert file.read_bytes() == text.encode("cp1252")
