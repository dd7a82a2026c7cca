"""What a tag table holds: its genres and confidence, its failures, its editors' corrections and its recent versions."""

from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.files.spelling import Location
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.schema import schema_of
from sparkgenre.table.scratch import Scratch
from sparkgenre.table.tag_table import TagTable

CONFIDENCE_BINS = 10
_COLUMNS = ["path", "status", "reason", "genre", "genres", "source", "predicted_genre", "confidence", "model_id"]


@dataclass(frozen=True)
class Status:
    """Plain data, which `dataclasses.asdict` makes ready for JSON. Counts come largest first.

    Genres, confidence and corrections are those of the tracks that are not missing.
    """

    version: int
    tracks: int
    files: int
    bytes: int
    by_status: dict[str, int]
    by_genre: dict[str, int]  # of the column `genre`
    by_listed_genre: dict[str, int]  # of the column `genres`, so a track may count several times
    by_model: dict[str, int]
    by_confidence: list[int]  # the model's tags that no editor overrules, in equal bins from 0 to 1
    mean_confidence: dict[str, float]  # of those tags, by genre
    corrected: int
    agreed: int  # corrected tracks whose predicted genre is among the editor's
    disagreed: int  # the others that have a predicted genre
    disagreements: list[dict[str, Any]]  # predicted_genre, genre, tracks; the commonest
    failed: int  # every `unreadable` or `unavailable` track
    failure_reasons: list[dict[str, Any]]  # status, reason, tracks; the commonest
    failures: list[dict[str, Any]]  # path, status, reason; the first by path
    versions: list[dict[str, Any]]  # version, time, action, run_id, rows; the newest


def status(table: TagTable | Location, *, max_rows: int = 20, max_versions: int = 10) -> Status:
    table = table if isinstance(table, TagTable) else TagTable.open(table)
    with table_errors(table.location), closing(Scratch()) as db:
        db.load("tags", schema_of(*_COLUMNS), map(_with_paths_of_failures, table.scan(_COLUMNS)))
        db.run("""
            CREATE VIEW failed AS FROM tags WHERE path NOTNULL;
            CREATE VIEW live AS FROM tags WHERE status <> 'missing';
            CREATE VIEW predicted AS FROM live WHERE source = 'model' AND genre NOTNULL;
            CREATE TABLE corrected AS SELECT genre, predicted_genre, list_contains(genres, predicted_genre) AS agrees
            FROM live WHERE source = 'editor'
        """)

        def counts(value: str, rows: str) -> dict[Any, int]:
            values = f"SELECT {value} AS value FROM {rows}"
            return dict(
                db.rows(f"SELECT value, count(*) FROM ({values}) WHERE value NOTNULL GROUP BY 1 ORDER BY 2 DESC, 1")
            )

        def first(query: str) -> list[dict[str, Any]]:
            return [row for part in db.stream(f"{query} LIMIT {max_rows:d}") for row in part.to_pylist()]

        def commonest(columns: str, rows: str) -> list[dict[str, Any]]:
            return first(
                f"SELECT {columns}, count(*) AS tracks FROM {rows} GROUP BY ALL ORDER BY tracks DESC, {columns}"
            )

        files = table.log.files()
        bins = counts(f"least(floor(confidence * {CONFIDENCE_BINS}), {CONFIDENCE_BINS - 1})::INTEGER", "predicted")
        agreement = counts("agrees", "corrected")
        return Status(
            version=table.version,
            tracks=db.value("SELECT count(*) FROM tags"),
            files=len(files),
            bytes=sum(file.size for file in files),
            by_status=counts("status", "tags"),
            by_genre=counts("genre", "live"),
            by_listed_genre=counts("unnest(genres)", "live"),
            by_model=counts("model_id", "tags"),
            by_confidence=[bins.get(number, 0) for number in range(CONFIDENCE_BINS)],
            mean_confidence=dict(
                db.rows("SELECT genre, round(avg(confidence), 4) FROM predicted GROUP BY 1 ORDER BY 1")
            ),
            corrected=db.value("SELECT count(*) FROM corrected"),
            agreed=agreement.get(True, 0),
            disagreed=agreement.get(False, 0),
            disagreements=commonest("predicted_genre, genre", "corrected WHERE NOT agrees"),
            failed=db.value("SELECT count(*) FROM failed"),
            failure_reasons=commonest("status, reason", "failed"),
            failures=first("SELECT path, status, reason FROM failed ORDER BY path"),
            versions=recent_versions(table, max_versions),
        )


def _with_paths_of_failures(rows: pa.Table) -> pa.Table:
    """Paths are most of a table's bytes, and only those of failures are shown."""
    has_failed = pc.is_in(rows["status"], pa.array(["unreadable", "unavailable"]))
    return rows.set_column(0, "path", pc.if_else(has_failed, rows["path"], None))


def recent_versions(table: TagTable, count: int) -> list[dict[str, Any]]:
    return [
        {
            "version": commit.version,
            "time": datetime.fromtimestamp(commit.time_ms / 1000, UTC).isoformat(timespec="seconds"),
            "action": commit.action,
            "run_id": commit.run_id,
            "rows": commit.rows,
        }
        for commit in table.log.commits(count)
    ]
