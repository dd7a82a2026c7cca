"""The work folder. Each file is named by a hash of all that went into it, so a stale one is never found again."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre import __version__
from sparkgenre.errors import InputError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.files.outputs import open_parquet, output_folder
from sparkgenre.files.spelling import Location
from sparkgenre.model.frames import Frames
from sparkgenre.training.labelling import ROW_SCHEMA

_VALUES = pa.struct({"name": pa.string(), "columns": pa.int32(), "type": pa.string(), "data": pa.binary()})
FRAME_SCHEMA = pa.schema({"start_s": pa.float64(), "values": pa.list_(_VALUES), "audible": pa.binary()})
_FOLDERS = ("frames", "dictionaries", "histograms", "vectors", "labels", "results")


class Track(NamedTuple):
    """A labelled track whose frames are one row group of the Parquet file `shard`, a row for each block."""

    path: str
    genres: tuple[str, ...]
    artist: str | None
    split: str | None
    stands_for: float
    corrected: bool
    content: str
    shard: str
    row_group: int
    seconds: float
    cut_off_hz: float
    digest: str  # of the file's bytes
    has_copy: bool = False  # the next row group holds the same audio after a poor codec
    thinned: bool = False  # so much was heard that only an even sample of its blocks is stored


def as_rows(tracks: Sequence[Track]) -> pa.Table:
    return pa.Table.from_pylist([track._asdict() for track in tracks], ROW_SCHEMA)


def among(tracks: Sequence[Track], rows: pa.Table) -> list[Track]:
    """The tracks that `rows` has, with the genres that it gives them."""
    rows = rows.filter(pc.is_in(rows["path"], pa.array([track.path for track in tracks], pa.string())))
    genres = dict(zip(rows["path"].to_pylist(), rows["genres"].to_pylist(), strict=True))
    return [track._replace(genres=tuple(genres[track.path])) for track in tracks if track.path in genres]


def key(*inputs: object) -> str:
    """A name for what is made from `inputs`, whose reprs must show all their content."""
    return hashlib.sha256(repr((__version__, inputs)).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Work:
    location: str

    def file(self, *names: str) -> str:
        return locations.join(self.location, *names)

    def require_shared(self, cluster: Cluster) -> None:
        """Refuse a folder in which executors do not find what the driver writes."""
        if not cluster.shares(self.location):
            raise InputError(f"executors cannot see {self.location}; give --work a shared mount or a URI such as s3://")

    def remove(self) -> None:
        """Delete what the stages wrote, and the folder if nothing else is in it."""
        for name in _FOLDERS:
            locations.remove(self.file(name))
        if not locations.names(self.location):
            locations.remove(self.location)


@contextmanager
def work_folder(given: Location | None, *, beside: str) -> Iterator[Work]:
    """The user's folder, which is kept; or one beside the output, kept after a failure so that the next run resumes."""
    work = Work(output_folder(given or f"{beside}.work"))
    yield work
    if not given:
        work.remove()


def frames_table(blocks: Sequence[Frames], *, exact: bool) -> pa.Table:
    """Half floats halve the storage. `exact` frames give the very vector that tagging would."""
    kind = "<f4" if exact else "<f2"
    columns = {
        "start_s": [block.start_s for block in blocks],
        "values": [
            [(name, v.shape[1], kind, v.astype(kind).tobytes()) for name, v in b.values.items()] for b in blocks
        ],
        "audible": [block.audible.tobytes() for block in blocks],
    }
    return pa.table(columns, schema=FRAME_SCHEMA)


def read_frames(tracks: Sequence[Track]) -> Iterator[list[Frames]]:
    """Each track's blocks, in the order of `tracks`."""
    for shard, members in by_shard(tracks):
        with open_parquet(shard) as file:
            for track in members:
                yield [_block(**row) for row in file.read_row_group(track.row_group, use_threads=False).to_pylist()]


def by_shard(tracks: Sequence[Track]) -> list[tuple[str, list[Track]]]:
    return [(shard, list(members)) for shard, members in groupby(tracks, lambda track: track.shard)]


def _block(start_s: float, values: list[dict[str, Any]], audible: bytes) -> Frames:
    matrices = {each["name"]: _widened(each["data"], each["type"]).reshape(-1, each["columns"]) for each in values}
    return Frames(start_s, matrices, np.frombuffer(audible, bool))


def _widened(data: bytes, kind: str) -> np.ndarray:
    return np.frombuffer(data, kind).astype(np.float32)
