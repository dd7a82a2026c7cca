from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkgenre.errors import InputError
from sparkgenre.evaluation.splits import Label
from sparkgenre.training.labelling import ROW_SCHEMA
from sparkgenre.training.selection import Membership, choose, choose_tracks, fair_shares, hold_outs
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.usable import taught_contents, without_small_genres, without_stray_non_music

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def tracks(genre, count, artists=None):
    return [Label(f"/{genre}/{n:05}", (genre,), artists and f"{genre} {n % artists}") for n in range(count)]


@seeded
@given(st.lists(st.integers(0, 50), max_size=8), st.integers(0, 200))
def test_fair_shares_spend_the_budget_evenly(wanted, budget):
    shares = fair_shares(dict(enumerate(wanted)), budget)
    assert sum(shares.values()) == min(budget, sum(wanted))
    assert all(share <= wanted[key] for key, share in shares.items())
    assert all(share >= max(shares.values()) - 1 for key, share in shares.items() if share < wanted[key])


def test_a_large_genre_gives_way_to_a_small_one():
    chosen = choose_tracks(tracks("pop", 5000) + tracks("fado", 20), limit=100, seed=0)
    assert Counter(track.genres[0] for track in chosen) == {"pop": 80, "fado": 20}


def test_a_prolific_artist_gives_way_to_the_others():
    prolific = [Label(f"/one/{n}", ("pop",), "one") for n in range(500)]
    chosen = choose_tracks(prolific + tracks("pop", 30, artists=30), limit=40, seed=0)
    assert Counter(track.artist for track in chosen)["one"] == 10


@seeded
@given(st.lists(st.integers(3, 12), min_size=2, max_size=5), st.integers(0, 99))
def test_a_hold_out_keeps_artists_apart_and_every_genre_in_training(artists, seed):
    labels = [track for index, count in enumerate(artists) for track in tracks(f"g{index}", 24, count)]
    members = Membership.of(labels)
    masks = list(hold_outs(members, most=2000, seed=seed))
    assert (np.sum(masks, axis=0) == 1).all()
    assert members.counts(masks[0]).all()
    for held in masks:
        assert not set(members.performers[held]) & set(members.performers[~held])
        assert (members.counts(~held) >= 12).all()


def test_with_one_artist_a_genre_tracks_are_held_out():
    members = Membership.of(tracks("a", 10, artists=1) + tracks("b", 10, artists=1))
    assert members.counts(next(hold_outs(members, most=2000, seed=0))).tolist() == [2, 2]


def test_corrections_are_always_chosen_and_a_sample_knows_what_it_stands_for():
    members = Membership.of(tracks("pop", 1000) + tracks("fado", 10))
    chosen = choose(members, limit=30, seed=0, always=np.arange(1010) < 25)
    assert chosen.tolist() == [*range(25), *range(1000, 1010)]
    assert members.stands_for(chosen).tolist() == [40] * 25 + [1] * 10


def as_table(labels, contents=()):
    rows = [label._asdict() | {"content": dict(enumerate(contents)).get(i)} for i, label in enumerate(labels)]
    return pa.Table.from_pylist(rows, ROW_SCHEMA)


def test_too_many_genres_are_refused():
    with pytest.raises(InputError, match="limit is 500"):
        without_small_genres(as_table([track for n in range(501) for track in tracks(f"g{n}", 3)]), 3, LabelSummary())


def test_among_several_genres_a_small_one_is_an_example_of_none():
    summary, large = LabelSummary(), tracks("a", 3) + tracks("b", 3)
    rows = without_small_genres(as_table([Label("/1", ("a", "rare")), Label("/2", ("rare",)), *large]), 3, summary)
    assert rows["genres"].to_pylist() == [["a"], [], *[["a"]] * 3, *[["b"]] * 3]
    assert (summary.small_genres, summary.left_out) == ({"rare": 2}, {})


def test_a_few_tracks_with_several_genres_do_not_make_a_model_give_several():
    summary, odd = LabelSummary(), [("jazz", "rock"), ("oddity", "rock"), ("polka",)]
    labels = [*(Label(f"/{n}", genres) for n, genres in enumerate(odd)), *tracks("jazz", 20), *tracks("rock", 200)]
    rows = without_small_genres(as_table(labels), 3, summary)
    assert rows["genres"].to_pylist() == [["jazz"], ["rock"], *[["jazz"]] * 20, *[["rock"]] * 200]
    assert (summary.reduced_to_one_genre, list(summary.left_out.values())) == (2, [["/2"]])


@pytest.mark.parametrize(("genres", "count"), [(("jazz", "rock"), 5), (("punk", "rock"), 3)], ids=["many", "a child"])
def test_several_genres_are_kept_if_many_tracks_have_them_or_a_genre_needs_them(genres, count):
    rows = as_table([*(Label(f"/{n}", genres) for n in range(count)), *tracks("jazz", 200), *tracks("rock", 200)])
    assert without_small_genres(rows, 3, LabelSummary()) == rows


def test_speech_stays_in_a_spoken_genre_and_leaves_a_musical_one():
    summary = LabelSummary()
    rows = as_table(
        tracks("rock", 10) + tracks("spoken", 4), ["speech"] * 2 + ["music"] * 8 + ["speech"] * 3 + ["sound"]
    )
    assert taught_contents(Membership.of(rows), rows["content"]).tolist() == [[True] * 2, [False, True], [False] * 2]
    assert len(without_stray_non_music(rows, summary)) == 11
    assert list(summary.left_out.values()) == [["/rock/00000", "/rock/00001"], ["/spoken/00003"]]
