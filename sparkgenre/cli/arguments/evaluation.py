"""The arguments of the evaluation commands."""

from typing import Any

from sparkgenre.cli.arguments.common import labelled_library, positive, recipe


def add(command: Any) -> None:
    evaluate = command("evaluate", "evaluating", "measure a recipe by cross-validation, or a trained model")
    audit = command("audit", "auditing", "list doubtful labels and repeated recordings")
    compare = command("compare", "comparing", "measure a grid of recipes over shared folds")
    for each in (evaluate, audit, compare):
        labelled_library(each)
        each.add_argument("--report", metavar="DIR", required=True, help="where to write the results")
        each.add_argument(
            "--work", metavar="DIR", help="keep intermediate files here (default: REPORT.work, removed after success)"
        )
        each.add_argument(
            "--split",
            choices=("artist", "random", "column"),
            help="folds by artist (the default, if any is known), random folds, or the labels' `split` column",
        )
        each.add_argument("--folds", metavar="N", type=positive, help="cross-validation folds (default: 5)")
    recipe(evaluate)
    recipe(audit)
    evaluate.add_argument("--model", metavar="DIR", help="score this trained model, on tracks it was not trained on")
    evaluate.add_argument("--against", metavar="DIR", help="with --model: score this older model on the same tracks")
    evaluate.add_argument("--require-no-worse", action="store_true", help="with --against: exit 1 if accuracy fell")
    evaluate.add_argument("--table", metavar="DIR", help="with --model: use this tag table's stored vectors")
    compare.add_argument("--grid", metavar="NAME|FILE", default="recipes", help="recipes (default), papers, or a file")
