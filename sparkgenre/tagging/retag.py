"""Retagging from stored vectors. Executors classify each distinct vector once, and no audio is opened."""

from collections.abc import Generator, Iterable
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.execution.cluster import Cluster
from sparkgenre.library.batches import gathered
from sparkgenre.table import rules, vector_parts
from sparkgenre.table.schema import VERDICT_SCHEMA, schema_of
from sparkgenre.table.vector_store import Piece, VectorStore
from sparkgenre.tagging.model import Model
from sparkgenre.tagging.plan import Plan
from sparkgenre.tagging.tasks import one_ahead

COMMIT_ROWS = 100_000
ON_DRIVER_TRACKS = 20_000  # fewer are done before Spark would have started
_WAVE_VECTORS = 200_000
_ID_SCHEMA = schema_of("vector_id")
_VERDICTS_SCHEMA = pa.schema([*_ID_SCHEMA, *VERDICT_SCHEMA])


def retag_chunks(
    cluster: Cluster, model: Model, store: VectorStore, plan: Plan, size: int
) -> Generator[pa.Table, None, None]:
    """New verdicts (RETAG_SCHEMA) for the plan's `from_store` tracks, in chunks of neighbouring paths.

    Tracks whose vector proves to be lost are left in the plan, to be decoded.
    """
    db = plan.db
    db.run("""
        CREATE TABLE wanted AS SELECT DISTINCT vector_id FROM work WHERE from_store AND vector_id IS NOT NULL;
        CREATE TABLE judged (vector_id TEXT)
    """)
    count = db.value("SELECT count(*) FROM wanted")
    waves = gathered(store.located_pieces(db, "wanted", _ID_SCHEMA), _WAVE_VECTORS, len)
    cluster = cluster.for_folder(store.table, is_small=count <= ON_DRIVER_TRACKS)
    with closing(_classified(cluster, model, waves, count)) as classified:
        for verdicts in classified:
            db.load("verdicts", _VERDICTS_SCHEMA, verdicts)
            db.run("INSERT INTO judged SELECT vector_id FROM verdicts")
            db.run("""CREATE OR REPLACE TABLE verdicts AS
                SELECT path, verdicts.* FROM work JOIN verdicts USING (vector_id) WHERE from_store""")
            yield from map(_as_given, db.stream("FROM verdicts ORDER BY path", size))
    # The same embedder would again find these silent or too short.
    unheard = "SELECT path, status FROM work JOIN pairs USING (path) WHERE from_store AND work.vector_id IS NULL"
    yield from map(_as_given, db.stream(f"{unheard} ORDER BY path", size))
    db.run("""
        UPDATE work SET from_store = false
        WHERE from_store AND vector_id IN (FROM wanted ANTI JOIN judged USING (vector_id))
    """)


def verdicts_of(model: Model, piece: Piece) -> pa.Table:
    """For each vector of `piece` that can be read, what a run from audio would find."""
    _, stored = piece.read_stored()
    tags = model.tag_vectors(vector_parts.matrix(stored), stored["content"].to_pylist())
    columns = {
        "vector_id": stored["vector_id"],
        "status": pc.if_else(tags["refusal"].is_valid(), "not_music", stored["status"]),
        "reason": pc.coalesce(tags["refusal"], stored["reason"]),
    }
    return pa.table(
        [columns[name] if name in columns else tags[name] for name in _VERDICTS_SCHEMA.names], _VERDICTS_SCHEMA.names
    )


def _classified(
    cluster: Cluster, model: Model, waves: Iterable[list[Piece]], count: int
) -> Generator[list[pa.Table], None, None]:
    with cluster.shared(model) as shared, cluster.stage("retag", count) as stage:

        def task(piece: Piece) -> pa.Table:
            return verdicts_of(shared.value, piece)

        yield from one_ahead(stage, (stage.submit(task, wave, tracks=len, tasks=2 * cluster.slots) for wave in waves))


def _as_given(rows: pa.Table) -> pa.Table:
    for field in rules.RETAG_SCHEMA:
        if field.name not in rows.column_names:
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
    return rows
