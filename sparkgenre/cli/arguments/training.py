"""The arguments of the training commands."""

from argparse import ArgumentParser
from typing import Any

from sparkgenre.cli.arguments.common import labelled_library, recipe, summary_file


def add(command: Any) -> None:
    train = command("train", "training", "learn a model from labelled tracks")
    labelled_library(train)
    recipe(train)
    _new_model(train)
    summary_file(train)
    train.add_argument("--base", metavar="MODEL", help="keep this model's features, and fit only a new classifier")
    train.add_argument(
        "--table", metavar="DIR", help="add this tag table's corrections to the labels; with --base, use its vectors"
    )
    train.add_argument(
        "--work", metavar="DIR", help="keep intermediate files here (default: MODEL.work, removed after success)"
    )

    extract = command("extract", "training", "train's first stage: decode labelled tracks and store their frames")
    labelled_library(extract)
    recipe(extract)
    learn = command("learn", "training", "train's second stage: learn the dictionary")
    encode = command("encode", "training", "train's third stage: encode frames and pool them into histograms")
    fit = command("fit", "training", "train's last stage: fit the classifier and write the model")
    _new_model(fit)
    for stage in (extract, learn, encode, fit):
        stage.add_argument("--work", metavar="DIR", required=True, help="the folder that the four stages share")


def _new_model(command: ArgumentParser) -> None:
    command.add_argument("--model", metavar="DIR", required=True, help="where to write the model")
    command.add_argument("--overwrite", action="store_true", help="replace a model that is there")
