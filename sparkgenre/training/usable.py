"""Which labelled tracks a model can learn from: those of large enough genres, and music unless taught otherwise."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.model.content import CONTENTS
from sparkgenre.training.selection import Membership
from sparkgenre.training.summary import LabelSummary

MAX_GENRES = 500
_EXCEPTIONS = 0.01  # the share of tracks that may have several genres, in a library of one genre a track
_TAUGHT_SHARE = 0.25
_TAUGHT_TRACKS = 2


def without_small_genres(rows: pa.Table, min_tracks: int, summary: LabelSummary) -> pa.Table:
    """Where tracks have several genres, one that loses all of its own stays, as an example of none of the others."""
    members = Membership.of(rows)
    if exceptions := _exceptions(members, min_tracks):
        summary.reduced_to_one_genre += exceptions
        rows = _keeping(rows, members, _rarest_learnable(members, min_tracks))
        members = Membership.of(rows)
    counts = members.counts()
    small = counts < min_tracks
    if (large := np.count_nonzero(~small)) < 2:
        commonest = np.argsort(-counts, kind="stable")[:5]
        found = ", ".join(f"{members.genres[index]} ({counts[index]})" for index in commonest) or "none"
        raise InputError(f"training needs at least two genres of {min_tracks} or more usable tracks; found: {found}")
    if large > MAX_GENRES:
        raise InputError(f"the labels name {large} genres and the limit is {MAX_GENRES}; are they artists?")
    if not small.any():
        return rows
    if members.exclusive:
        dropped = members.having(small)
        for path, number in zip(rows["path"].filter(dropped).to_pylist(), members.numbers[dropped], strict=True):
            summary.leave_out(f"genre {members.genres[number]} has fewer than {min_tracks} usable tracks", [path])
        return rows.filter(~dropped)
    summary.small_genres |= {members.genres[index]: int(counts[index]) for index in np.flatnonzero(small)}
    return _keeping(rows, members, ~small[members.numbers])


def _exceptions(members: Membership, min_tracks: int) -> int:
    """How many tracks have several genres, if that is too few to make the whole model give several; otherwise 0.

    A genre that mostly comes with another, as a child comes with its parent, always needs such a model.
    """
    lengths, counts = np.bincount(members.tracks, minlength=len(members)), members.counts()
    several = lengths > 1
    accompanied = (counts >= min_tracks) & (2 * members.counts(several) > counts)
    are_few = several.sum() <= _EXCEPTIONS * len(members)
    return int(several.sum()) if are_few and lengths.all() and not accompanied.any() else 0


def _rarest_learnable(members: Membership, min_tracks: int) -> np.ndarray:
    """For each track, the index in `members.numbers` of its rarest genre, a large enough one if it has any."""
    sizes = members.counts()[members.numbers]
    order = np.lexsort((sizes, sizes < min_tracks, members.tracks))
    return order[np.searchsorted(members.tracks, np.arange(len(members)))]


def _keeping(rows: pa.Table, members: Membership, kept: np.ndarray) -> pa.Table:
    """`rows` with only the genres `members.numbers[kept]`."""
    offsets = np.searchsorted(members.tracks[kept], np.arange(len(rows) + 1)).astype(np.int32)
    genres = pa.ListArray.from_arrays(offsets, pa.array(members.genres).take(members.numbers[kept]))
    return rows.set_column(rows.schema.get_field_index("genres"), "genres", genres)


def taught_contents(members: Membership, contents: pa.ChunkedArray) -> np.ndarray:
    """(CONTENTS, genres): a genre teaches speech or sounds if a good share of its tracks were heard to be that."""
    counts = np.array([members.counts(_are(contents, content)) for content in CONTENTS])
    taught = (counts >= _TAUGHT_TRACKS) & (counts >= _TAUGHT_SHARE * counts.sum(axis=0))
    taught[CONTENTS.index("music")] = True
    return taught


def without_stray_non_music(rows: pa.Table, summary: LabelSummary) -> pa.Table:
    """Drops, say, an interview that is labelled Rock. An editor's correction stays, as does a row not yet heard."""
    members = Membership.of(rows)
    stray = np.zeros(len(rows), bool)
    for content, genres in zip(CONTENTS, taught_contents(members, rows["content"]), strict=True):
        if content != "music":
            own = (
                _are(rows["content"], content)
                & ~members.having(genres)
                & ~rows["corrected"].fill_null(False).to_numpy()
            )
            summary.leave_out(f"not_music: {content}, unlike most of its genre", rows["path"].filter(own).to_pylist())
            stray |= own
    return rows.filter(~stray)


def _are(contents: pa.ChunkedArray, content: str) -> np.ndarray:
    return pc.equal(contents, content).fill_null(False).to_numpy()
