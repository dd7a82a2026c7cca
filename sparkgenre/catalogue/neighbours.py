"""Every track's nearest tracks, found on executors."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sparkgenre.catalogue.index import Index, open_indexes
from sparkgenre.catalogue.search import BRIEF_QUERIES, Found, nearest
from sparkgenre.catalogue.shared_cells import shared_cells, work_beside
from sparkgenre.catalogue.similar import check_top
from sparkgenre.execution.cluster import Cluster, Progress, no_progress
from sparkgenre.files.spelling import Location
from sparkgenre.table.row_files import rows_file, write_rows
from sparkgenre.table.tag_table import TagTable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SCHEMA = pa.schema(
    {
        "query": pa.string(),
        "query_id": pa.string(),
        "rank": pa.int32(),
        "similarity": pa.float64(),
        "path": pa.string(),
        "track_id": pa.string(),
    }
)
_RESULTS_PER_BATCH = 40_000
_BATCHES_AT_ONCE = 256  # the driver holds their results


def neighbours(
    table: Location,
    file: Location,
    *,
    top: int = 10,
    copies: bool = False,
    work: Location | None = None,
    spark: "SparkSession | None" = None,
    progress: Progress = no_progress,
) -> int:
    """Write each track's `top` nearest to `file`, a .csv, .parquet or .jsonl file, and count the rows.

    Missing tracks are left out, and so are a track's own copies unless `copies`.
    """
    check_top(top)
    opened = TagTable.open(table)
    destination = rows_file(file)
    folder, indexes = work_beside(destination, work), open_indexes(opened)
    with Cluster(spark, progress=progress) as cluster:
        parts = (part for index in indexes for part in _search(cluster, folder, index, top, copies))
        return write_rows(destination, _SCHEMA, parts)


def _search(cluster: Cluster, work: str, index: Index, top: int, copies: bool) -> Iterator[pa.Table]:
    names = index.rows.select(["path", "track_id"]).combine_chunks()
    cluster = cluster.for_work(is_brief=len(names) * max(top, 10) <= 10 * BRIEF_QUERIES)
    with shared_cells(cluster, work, index.blocks) as (cells, shared):

        def search(rows: np.ndarray) -> Found:
            return nearest(shared.value, shared.value.points(rows), rows, top=top, copies=copies)

        batches = cells.batches(np.arange(len(names)), _RESULTS_PER_BATCH // max(top, 10))
        for start in range(0, len(batches), _BATCHES_AT_ONCE):
            some = batches[start : start + _BATCHES_AT_ONCE]
            for rows, found in zip(some, cluster.map("search", search, some, tracks=len), strict=True):
                queries, others = names.take(rows[found.queries]), names.take(found.rows)
                columns = [*queries, found.ranks, found.similarities.astype(float).round(4), *others]
                yield pa.table(columns, _SCHEMA.names).cast(_SCHEMA)
