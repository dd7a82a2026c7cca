"""The arguments of the table commands."""

from typing import Any

from sparkgenre.cli.arguments.common import count, fraction, positive, summary_file


def add(command: Any) -> None:
    export = command("export", "upkeep", "write the tags, or what changed, as .csv, .parquet or .jsonl")
    review = command("review", "upkeep", "write the tracks most worth labelling, for editors to fill in")
    correct = command("correct", "upkeep", "store editors' genres, which overrule the model's")
    status = command("status", "upkeep", "show counts by status, genre and model, and the failures")
    compact = command("compact", "upkeep", "merge small files, and drop history older than 30 days")
    rollback = command("rollback", "upkeep", "put the table back as it was at an earlier version")
    for each in (export, review, correct, status, compact, rollback):
        each.add_argument("table", metavar="TABLE", help="the tag table")

    export.add_argument("file", metavar="FILE", help="its suffix chooses the format")
    rows = export.add_mutually_exclusive_group()
    rows.add_argument(
        "--since", metavar="VERSION|TIME", help="only rows changed or removed after a table version or an ISO time"
    )
    rows.add_argument("--by", choices=("album", "artist"), help="one row per album or artist, from its mean scores")
    export.add_argument(
        "--min-confidence", metavar="FRACTION", type=fraction, help="blank the model's genres that score below this"
    )
    summary_file(export)

    review.add_argument("file", metavar="FILE", help=".csv, .parquet or .jsonl")
    review.add_argument("--count", metavar="N", type=positive, default=100, help="how many tracks (default: 100)")

    correct.add_argument("file", metavar="FILE", help="path or track_id, and genre; a blank genre undoes a correction")
    correct.add_argument(
        "--column", metavar="NAME=HEADING", action="append", default=[], help="the file's own heading for a column"
    )
    correct.add_argument("--genres", metavar="FILE", help="synonyms, as columns `name` and `genre`")
    summary_file(correct)

    status.add_argument("--json", action="store_true", help="print JSON")
    status.add_argument("--report", metavar="DIR", help="also write status.html here, with a map of the catalogue")
    compact.add_argument(
        "--drop-damaged",
        action="store_true",
        help="drop the rows and corrections of lost or damaged data files; the next tag run makes the rows again",
    )
    rollback.add_argument("version", metavar="VERSION", type=count, help="the bad run's table_version_before")
