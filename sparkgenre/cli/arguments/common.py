"""Arguments and value types that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError

LIBRARY = "a folder, a URI such as s3://bucket/music, or a manifest (CSV, Parquet, Delta...) with a `path` column"


def labelled_library(command: ArgumentParser) -> None:
    command.add_argument("library", metavar="LIBRARY", help=LIBRARY)
    command.add_argument(
        "--labels",
        metavar="folders|tags|FILE",
        help="take genres from top-level folders, the files' own tags, or a file of path and genre "
        "(default: the manifest's genre column)",
    )
    command.add_argument(
        "--column", metavar="NAME=HEADING", action="append", default=[], help="your heading for path, genre, artist..."
    )
    command.add_argument("--genres", metavar="FILE", help="synonyms, as columns `name` and `genre` (blank: ignore)")
    command.add_argument("--exclude", metavar="GLOB", action="append", default=[], help="skip these paths; repeatable")


def recipe(command: ArgumentParser) -> None:
    command.add_argument(
        "--recipe", metavar="NAME|FILE", help="default, fast, pretrained, sdl-paper, src-paper or a TOML file"
    )
    command.add_argument("--network", metavar="FILE", help="the ONNX network that the recipe `pretrained` runs")
    command.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="change one recipe setting")


def summary_file(command: ArgumentParser) -> None:
    command.add_argument("--summary", metavar="FILE", help="write the run's counts here, as JSON")


def count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if not count(text):
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def fraction(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a fraction from 0 to 1")
