"""The tag table inside a program's own Spark session: keeping it up to date, and reading it. Needs no jars."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from sparkgenre.errors import InputError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files.spelling import Location
from sparkgenre.spark.arrow import arrow_reader
from sparkgenre.table import data_files
from sparkgenre.table.schema import TAG_SCHEMA, schema_of
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import Piece, VectorStore, embedders
from sparkgenre.tagging import run
from sparkgenre.tagging.model import Model

T = TypeVar("T")
_VECTOR_SCHEMA = pa.schema(
    [*schema_of("path", "track_id", "status", "embedder_id"), ("content", pa.string()), ("vector", pa.list_(pa.int8()))]
)


def tag_library(
    library: Location | DataFrame,
    model: Model | Location,
    table: Location,
    *,
    spark: SparkSession | None = None,
    **options: Any,
) -> run.TagSummary:
    """Do what the command `tag` does, with its options as keywords. A DataFrame is taken as a manifest."""
    if unknown := options.keys() - vars(run.TagOptions()).keys():
        raise InputError(f"no such option: {', '.join(sorted(unknown))}; use {', '.join(vars(run.TagOptions()))}")
    tracks: Any = library
    if not isinstance(library, str | os.PathLike):
        spark, tracks = spark or library.sparkSession, arrow_reader(library)
    with Cluster(spark) as cluster:
        return run.tag_library(tracks, model, table, run.TagOptions(**options), cluster=cluster)


def read_tags(spark: SparkSession, table: Location, *, version: int | None = None) -> DataFrame:
    """The tag table as it is now, or at `version`."""
    opened = TagTable.open(table, version)
    location = opened.location
    return _read_each(spark, opened.log.files(), lambda file: data_files.read(location, file), TAG_SCHEMA)


def read_vectors(spark: SparkSession, table: Location, *, embedder_id: str | None = None) -> DataFrame:
    """Each track that has a stored vector of that embedder, which by default is the table's commonest."""
    opened = TagTable.open(table)
    chosen = embedder_id or next(iter(embedders(opened)), None)
    pieces = list(VectorStore(opened.location, chosen).pieces(opened, _VECTOR_SCHEMA.names[:4])) if chosen else []
    return _read_each(spark, pieces, _with_vectors, _VECTOR_SCHEMA)


def _with_vectors(piece: Piece) -> pa.Table:
    rows, matrix, contents = piece.read()
    vectors = pa.ListArray.from_arrays(np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1], matrix.ravel())
    return pa.table([*rows.columns, pa.array(contents, pa.string()), vectors], schema=_VECTOR_SCHEMA)


def _read_each(spark: SparkSession, parts: Sequence[T], read: Callable[[T], pa.Table], schema: pa.Schema) -> DataFrame:
    def read_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for index in batch["id"].to_pylist():
                yield from read(parts[index]).cast(schema).to_batches()

    tasks = max(1, min(len(parts), 4 * Cluster(spark).slots))
    return spark.range(len(parts), numPartitions=tasks).mapInArrow(read_batches, from_arrow_schema(schema))
