"""Tagging and training on DataFrames, inside a program's own Spark session."""

import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StringType, StructType

from sparkgenre.errors import InputError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.execution.worker import Shared, task_threads
from sparkgenre.files.spelling import Location
from sparkgenre.spark.arrow import arrow_reader, plainly_named
from sparkgenre.table.schema import TAG_SCHEMA
from sparkgenre.tagging.model import Model

_TAG_COLUMNS = ("status", "reason", "genre", "genres", "confidence", "top", "duration_s", "model_id")


def tag(
    tracks: DataFrame, model: Model | Location, *, path_column: str = "path", prefix: str = "", timeline: bool = False
) -> DataFrame:
    """`tracks` with all its rows and columns, and the tag columns added under `prefix`.

    Nothing is decoded until an action asks. A bad file is a row with a status and a reason.
    """
    loaded = model if isinstance(model, Model) else Model.load(model)
    names = [*_TAG_COLUMNS, *(["timeline"] if timeline else [])]
    path_index = _text_column(tracks, path_column)
    if clashes := sorted({name.lower() for name in tracks.columns} & {(prefix + name).lower() for name in names}):
        raise InputError(f"the DataFrame already has {', '.join(clashes)}; pass prefix='predicted_' or rename")
    added = pa.schema(TAG_SCHEMA.field(name).with_name(prefix + name) for name in names)
    shared = Shared(loaded)

    def add_tags(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            with task_threads():
                predictions = shared.value.predict_each(batch.column(path_index).to_pylist(), timeline=timeline)
                rows = [vars(each) | {"model_id": shared.value.id} for each in predictions]
            tags = (pa.array([row[name] for row in rows], each.type) for name, each in zip(names, added, strict=True))
            columns = [*batch.columns, *tags]
            yield pa.RecordBatch.from_arrays(columns, [*batch.schema.names, *added.names])

    plain = Cluster(tracks.sparkSession).for_every_slot(plainly_named(tracks), f"_{path_index}")
    tagged = plain.mapInArrow(add_tags, StructType([*plain.schema, *from_arrow_schema(added)]))
    return tagged.toDF(*tracks.columns, *added.names)


def train(
    labelled: DataFrame,
    model: Location,
    *,
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    network: Location | None = None,
    base: Location | None = None,
    table: Location | None = None,
    columns: Mapping[str, str] | None = None,
    genres: Location | None = None,
    work: Location | None = None,
    overwrite: bool = False,
) -> Model:
    """Learn from the columns `path`, `genre` and, if it is there, `artist`; write the model, and return it.

    The options are the command's, with `settings` for `--set`. Tracks left out are logged as warnings, with the reason.
    """
    from sparkgenre.training import train as training
    from sparkgenre.training.labelling import LabelSource
    from sparkgenre.training.summary import LabelSummary

    headings = {name: (columns or {}).get(name, name) for name in ("path", "genre", "artist")}
    _text_column(labelled, headings["path"])
    if "artist" not in (columns or {}) and "artist" not in (name.lower() for name in labelled.columns):
        del headings["artist"]
    plain = plainly_named(labelled)
    wanted = plain.select(*(sql.col(f"_{_column_index(labelled, each)}").alias(n) for n, each in headings.items()))
    rows = arrow_reader(wanted.where(sql.col("genre").isNotNull())).read_all()
    source, summary = LabelSource(rows, genres=os.fspath(genres) if genres else None), LabelSummary()
    choice, log = training.RecipeChoice(recipe, settings or {}, network), logging.getLogger("sparkgenre")

    def announce(line: str) -> None:
        log.log(logging.WARNING if line.startswith("Left out") else logging.INFO, line)

    with Cluster(labelled.sparkSession) as cluster:
        places = {"base": base, "table": table, "work": work}
        return training.train(cluster, source, model, choice, summary, **places, overwrite=overwrite, announce=announce)


def _column_index(frame: DataFrame, name: str) -> int:
    names = [each.lower() for each in frame.columns]
    if name.lower() not in names:
        raise InputError(f"the DataFrame has no column {name}; it has: {', '.join(frame.columns)}")
    return names.index(name.lower())


def _text_column(frame: DataFrame, name: str) -> int:
    index = _column_index(frame, name)
    if not isinstance(frame.schema[index].dataType, StringType):
        raise InputError(f"the column {name} must hold text, not {frame.schema[index].dataType.simpleString()}")
    return index
