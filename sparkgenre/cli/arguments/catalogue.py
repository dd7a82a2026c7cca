"""The arguments of the commands that search a table's vectors."""

from typing import Any

from sparkgenre.cli.arguments.common import count, positive

_WORK = "a folder that executors can read, for a large table's search index (default: FILE's folder)"


def add(command: Any) -> None:
    similar = command("similar", "searching", "find the tracks that sound most like the given ones")
    similar.add_argument("table", metavar="TABLE", help="the tag table")
    similar.add_argument("tracks", metavar="TRACK", nargs="*", help="a path or track id in the table, or a new file")
    similar.add_argument("--top", metavar="N", type=positive, default=10, help="results for each track (default: 10)")
    similar.add_argument("--model", metavar="DIR", help="the model that tagged the table; needed for new files")
    similar.add_argument("--copies", action="store_true", help="keep copies of the track itself")
    similar.add_argument("--json", action="store_true", help="print one JSON object a line")
    similar.add_argument("--all", metavar="FILE", help="write every track's neighbours as .csv, .parquet or .jsonl")
    similar.add_argument("--work", metavar="DIR", help=f"with --all, {_WORK}")

    duplicates = command("duplicates", "searching", "group the copies of each recording")
    duplicates.add_argument("table", metavar="TABLE", help="the tag table")
    duplicates.add_argument("file", metavar="FILE", help="a .csv, .parquet or .jsonl file to write")
    duplicates.add_argument("--since", metavar="VERSION", type=count, help="check only tracks added after this version")
    duplicates.add_argument("--work", metavar="DIR", help=_WORK)
