"""The arguments of the tagging commands."""

from typing import Any

from sparkgenre.cli.arguments.common import LIBRARY, count, fraction, positive, summary_file


def add(command: Any) -> None:
    tag = command("tag", "tagging", "tag what is new or changed in a library")
    tag.add_argument("library", metavar="LIBRARY", help=LIBRARY)
    tag.add_argument("--model", metavar="DIR", required=True, help="a trained model")
    tag.add_argument("--table", metavar="DIR", required=True, help="the tag table, created if absent")
    summary_file(tag)
    tag.add_argument("--column", metavar="NAME=HEADING", action="append", help="your heading for path, track_id...")
    tag.add_argument("--exclude", metavar="GLOB", action="append", help="skip these paths; repeatable")
    tag.add_argument("--retag", action="store_true", help="also tag tracks whose row came from another model")
    tag.add_argument("--retry-failed", action="store_true", help="also try unreadable and partial files again")
    tag.add_argument("--add-vectors", action="store_true", help="also decode tracks that have no stored vector")
    tag.add_argument("--limit", metavar="N", type=count, help="process at most N tracks, new ones first")
    tag.add_argument("--dry-run", action="store_true", help="print tracks and bytes by reason, and change nothing")
    tag.add_argument("--moved-from", metavar="OLD", help="the library's former folder: move its rows, without decoding")
    tag.add_argument("--mark-missing", action="store_true", help="mark the rows of tracks gone from the library")
    tag.add_argument("--complete", action="store_true", help="this is the whole catalogue: mark all other rows missing")
    tag.add_argument("--max-missing", metavar="FRACTION", type=fraction, help="fail if more go missing (default: 0.1)")
    tag.add_argument(
        "--max-moved",
        metavar="FRACTION",
        type=fraction,
        help="fail if more track ids move away from files that still exist (default: 0.1)",
    )
    tag.add_argument(
        "--max-unavailable", metavar="N", type=count, help="fail if more tracks cannot be fetched (default: 4)"
    )
    tag.add_argument("--timeline", action="store_true", help="also store genres over time, as for mixes")
    tag.add_argument("--chunk-size", metavar="N", type=positive, help="tracks per commit (default: 500 per core)")

    predict = command("predict", "predicting", "print the genres of a few files, without Spark or Java")
    predict.add_argument("files", metavar="FILE", nargs="+", help="an audio file")
    predict.add_argument("--model", metavar="DIR", required=True, help="a trained model")
    predict.add_argument("--json", action="store_true", help="print one JSON object per file")
    predict.add_argument("--timeline", action="store_true", help="also print genres over time, as for mixes")
