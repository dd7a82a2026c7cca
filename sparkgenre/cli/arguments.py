"""Every command's arguments. Imports nothing heavy, so that help is immediate."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from sparkgenre import __version__

_LIBRARY = "a folder, a URI such as s3://bucket/music, or a CSV or Parquet manifest with a `path` column"


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="sparkgenre",
        description="Learn genres from the labelled part of a music library, and tag the rest.",
        epilog="On a cluster: spark-submit [Spark options] jobs/COMMAND.py, with the same arguments.",
    )
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(module=module)
        return added

    command("demo", "demo", "train on a small synthetic library, and tag unseen tracks")
    _training_commands(command)
    _tagging_commands(command)
    _evaluation_commands(command)
    _table_commands(command)
    return root


def _training_commands(command: Any) -> None:
    train = command("train", "training", "learn a model from labelled tracks")
    _labelled_library(train)
    _recipe(train)
    _new_model(train)
    _summary(train)
    train.add_argument("--work", metavar="DIR", help="keep stages here (default: MODEL.work, removed after success)")

    extract = command("extract", "training", "train's first stage: decode labelled tracks and store their frames")
    _labelled_library(extract)
    _recipe(extract)
    learn = command("learn", "training", "train's second stage: learn the dictionary")
    encode = command("encode", "training", "train's third stage: encode frames and pool them into histograms")
    fit = command("fit", "training", "train's last stage: fit the classifier and write the model")
    _new_model(fit)
    for stage in (extract, learn, encode, fit):
        stage.add_argument("--work", metavar="DIR", required=True, help="the folder that the four stages share")


def _tagging_commands(command: Any) -> None:
    tag = command("tag", "tagging", "tag what is new or changed in a library")
    tag.add_argument("library", metavar="LIBRARY", help=_LIBRARY)
    tag.add_argument("--model", metavar="DIR", required=True, help="a trained model")
    tag.add_argument("--table", metavar="DIR", required=True, help="the tag table, created if absent")
    _summary(tag)
    tag.add_argument("--retag", action="store_true", help="also tag tracks whose row came from another model")
    tag.add_argument("--retry-failed", action="store_true", help="also try unreadable files again")
    tag.add_argument("--limit", metavar="N", type=_count, help="process at most N tracks, new ones first")
    tag.add_argument("--dry-run", action="store_true", help="print tracks and bytes by reason, and change nothing")
    tag.add_argument("--mark-missing", action="store_true", help="mark the rows of tracks gone from the library")
    tag.add_argument(
        "--max-missing", metavar="FRACTION", type=_fraction, default=0.1, help="refuse to mark more (default: 0.1)"
    )
    tag.add_argument("--timeline", action="store_true", help="store each window's genre too")
    tag.add_argument("--chunk-size", metavar="N", type=_positive, help="tracks per commit (default: 500 per core)")

    predict = command("predict", "predicting", "print the genres of a few files, without Spark or Java")
    predict.add_argument("files", metavar="FILE", nargs="+")
    predict.add_argument("--model", metavar="DIR", required=True, help="a trained model")
    predict.add_argument("--json", action="store_true", help="print one JSON object per file")
    predict.add_argument("--timeline", action="store_true", help="give each window's genre too")


def _evaluation_commands(command: Any) -> None:
    evaluate = command("evaluate", "evaluating", "measure a recipe by cross-validation, or a trained model")
    audit = command("audit", "auditing", "list doubtful labels and repeated recordings")
    compare = command("compare", "comparing", "measure a grid of recipes over shared folds")
    for each in (evaluate, audit, compare):
        _labelled_library(each)
        each.add_argument("--report", metavar="DIR", required=True, help="where to write the results")
        each.add_argument(
            "--work", metavar="DIR", help="keep stages here (default: REPORT.work, removed after success)"
        )
        each.add_argument("--split", choices=("artist", "random", "column"), help="default: artist, if any is known")
        each.add_argument("--folds", metavar="N", type=_positive, help="default: 5")
    _recipe(evaluate)
    _recipe(audit)
    evaluate.add_argument("--model", metavar="DIR", help="score this trained model, on tracks it was not trained on")
    compare.add_argument("--grid", metavar="NAME|FILE", default="recipes", help="recipes (default), papers, or a file")


def _table_commands(command: Any) -> None:
    export = command("export", "tables", "write the tags as .csv, .parquet or .jsonl")
    status = command("status", "tables", "show counts by status, genre and model, and the failures")
    compact = command("compact", "tables", "merge small files, and drop history older than 30 days")
    rollback = command("rollback", "tables", "put the table back as it was at an earlier version")
    for each in (export, status, compact, rollback):
        each.add_argument("table", metavar="TABLE", help="the tag table")
    export.add_argument("file", metavar="FILE", help="its suffix chooses the format")
    export.add_argument("--since", metavar="TIME|VERSION", help="only rows changed after an ISO time or table version")
    export.add_argument("--min-confidence", metavar="FRACTION", type=_fraction, help="leave more doubtful genres empty")
    status.add_argument("--json", action="store_true", help="print JSON")
    rollback.add_argument("version", metavar="VERSION", type=_count, help="the bad run's table_version_before")


def _labelled_library(command: ArgumentParser) -> None:
    command.add_argument("library", metavar="LIBRARY", help=_LIBRARY)
    command.add_argument(
        "--labels",
        metavar="folders|tags|FILE",
        help="the first folder below the library, the files' own tags, or a CSV, TSV or Parquet file of path and genre",
    )


def _recipe(command: ArgumentParser) -> None:
    command.add_argument("--recipe", metavar="NAME|FILE", help="default, fast, sdl-paper, src-paper or a TOML file")
    command.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="change one recipe setting")


def _new_model(command: ArgumentParser) -> None:
    command.add_argument("--model", metavar="DIR", required=True, help="where to write the model")
    command.add_argument("--overwrite", action="store_true", help="replace a model that is there")


def _summary(command: ArgumentParser) -> None:
    command.add_argument("--summary", metavar="FILE", help="write the run's counts here, as JSON")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _positive(text: str) -> int:
    if not _count(text):
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def _fraction(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a fraction from 0 to 1")
