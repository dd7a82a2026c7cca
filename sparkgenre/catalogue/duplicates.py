"""The copies of each recording in a tag table."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.catalogue.copies import Copies, find_copies
from sparkgenre.catalogue.index import PRESENT, Index, open_indexes
from sparkgenre.catalogue.shared_cells import work_beside
from sparkgenre.execution.cluster import Cluster, Progress, no_progress
from sparkgenre.files.spelling import Location
from sparkgenre.table import data_files
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.row_files import rows_file, write_rows
from sparkgenre.table.schema import schema_of
from sparkgenre.table.scratch import Scratch
from sparkgenre.table.tag_table import TagTable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_FILE_VERSION = schema_of("path", "size", "modified_at", "vector_id")
# A file that was only moved or touched keeps its vector, and no more tracks have that vector than before.
_ARRIVED = """
    WITH changed AS (SELECT path, size, modified_at FROM later EXCEPT SELECT path, size, modified_at FROM earlier),
    gained AS (SELECT vector_id FROM later EXCEPT ALL SELECT vector_id FROM earlier)
    SELECT path FROM later SEMI JOIN changed USING (path) SEMI JOIN gained USING (vector_id)
"""
_SCHEMA = pa.schema(
    {
        "group": pa.int64(),
        **dict.fromkeys(("path", "track_id", "genre", "artist", "same_as", "match"), pa.string()),
        "similarity": pa.float64(),
        "offset_s": pa.float64(),
    }
)


@dataclass
class DuplicateSummary:
    groups: int = 0
    tracks: int = 0  # in those groups
    searched: int = 0  # the tracks whose copies were looked for
    compared: int = 0  # the tracks whose audio was read
    unread: dict[str, list[str]] = field(default_factory=dict)  # the paths of candidates that gave no audio, by reason


def duplicates(
    table: Location,
    file: Location,
    *,
    since: int | None = None,
    work: Location | None = None,
    spark: "SparkSession | None" = None,
    progress: Progress = no_progress,
) -> DuplicateSummary:
    """Write a row for each track that has a copy to `file`, a .csv, .parquet or .jsonl file.

    With `since`, a version of the table, only the groups of tracks that arrived or changed after it.
    """
    opened = TagTable.open(table)
    destination = rows_file(file)
    folder = work_beside(destination, work)
    arrived = None if since is None else _arrived(opened, TagTable.open(table, since))
    summary = DuplicateSummary()
    groups: list[list[dict[str, Any]]] = []
    with Cluster(spark, progress=progress) as cluster:
        for index in open_indexes(opened):
            paths = index.rows["path"]
            is_new = np.ones(len(paths), bool) if arrived is None else pc.is_in(paths, arrived).to_numpy()
            summary.searched += int(is_new.sum())
            if is_new.any():
                copies = find_copies(cluster, folder, paths, index.blocks, np.flatnonzero(is_new))
                groups += _described(index, copies, is_new)
                summary.compared += copies.compared
                for reason, unread in copies.unread.items():
                    summary.unread.setdefault(reason, []).extend(unread)
    groups.sort(key=lambda group: group[0]["path"])
    rows = [row | {"group": number} for number, group in enumerate(groups, 1) for row in group]
    schema = _SCHEMA if since is None else _SCHEMA.append(pa.field("new", pa.bool_()))
    summary.groups, summary.tracks = len(groups), write_rows(destination, schema, [pa.Table.from_pylist(rows, schema)])
    return summary


def _arrived(table: TagTable, earlier: TagTable) -> pa.ChunkedArray:
    """The paths whose audio `earlier` did not have. A retag, a correction or a move brings nothing new."""
    decoded = PRESENT & pc.field("duration_s").is_valid()
    with table_errors(table.location), closing(Scratch()) as db:
        now, before = set(table.log.files()), set(earlier.log.files())
        for name, files, where in (("later", now - before, PRESENT), ("earlier", before - now, decoded)):
            parts = (data_files.read(table.location, file, _FILE_VERSION.names, where) for file in files)
            db.load(name, _FILE_VERSION, parts)
        arrived = db.stream(_ARRIVED)
        return pa.chunked_array([chunk for part in arrived for chunk in part["path"].chunks], pa.string())


def _described(index: Index, copies: Copies, is_new: np.ndarray) -> list[list[dict[str, Any]]]:
    """Each group's rows, by path."""
    members = sorted(copies.closest)
    tracks = dict(zip(members, index.rows.take(pa.array(members, pa.int64())).to_pylist(), strict=True))
    for row, track in tracks.items():
        match = copies.closest[row]
        track |= {"same_as": tracks[match.second]["path"], "new": bool(is_new[row]), **match.columns()}
    return [sorted((tracks[row] for row in group), key=lambda track: track["path"]) for group in copies.groups]
