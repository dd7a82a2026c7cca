"""The `audit` command."""

from argparse import Namespace
from collections.abc import Sequence

import pyarrow as pa

from sparkgenre.cli import console, inputs
from sparkgenre.cli.training import accounted, chosen_recipe
from sparkgenre.evaluation.audit import Rows, folds_without_repeats, label_rows, repeat_rows, write_audit
from sparkgenre.evaluation.predictions import train_and_predict
from sparkgenre.evaluation.repeats import find_repeats
from sparkgenre.evaluation.splits import DEFAULT_FOLDS, Fold, Split, choose_split
from sparkgenre.recipe import Recipe
from sparkgenre.spark.cluster import Cluster
from sparkgenre.spark.fingerprint import passages, with_fingerprint_frames
from sparkgenre.spark.labelling import Account, as_label, choose_files, extract_usable, read_labels
from sparkgenre.spark.train import Trainer
from sparkgenre.spark.work import Track, Work, work_folder
from sparkgenre.storage.files import output_folder

_SHOWN = 10


def audit(options: Namespace) -> None:
    options.set = ["calibrate=false", *options.set]  # a ranking does not need it, and it doubles the training
    recipe = with_fingerprint_frames(chosen_recipe(options))
    library, report = inputs.library(options), output_folder(options.report)
    with Cluster(progress=console.progress) as cluster, work_folder(options.work, beside=report) as work:
        trainer, tracks, split = _extract(cluster, work, recipe, library, options)
        repeats = find_repeats([track.digest for track in tracks], passages(cluster, tracks))
        folds = folds_without_repeats(tracks, repeats, split, folds=options.folds or DEFAULT_FOLDS, seed=recipe.seed)
        repeated = repeat_rows(tracks, repeats)
        labels = label_rows(_predict(trainer, folds), folds, repeated)
        write_audit(report, labels, repeated)
    _print_labels(labels)
    _print_repeats(repeated)
    print(f"Wrote labels.csv and repeats.csv to {report}")


def _extract(
    cluster: Cluster, work: Work, recipe: Recipe, library: str, options: Namespace
) -> tuple[Trainer, list[Track], Split]:
    account = Account()
    with accounted(account):
        rows = choose_files(cluster, read_labels(cluster, library, options.labels), recipe, account)
        split = choose_split([as_label(row) for row in rows], options.split, options.folds or DEFAULT_FOLDS)
        if split == "column":
            account.leave_out("its split is blank", [row["path"] for row in rows if not row["split"]])
            rows = [row for row in rows if row["split"]]
        extraction = extract_usable(cluster, work, recipe, rows, account)
    return Trainer(cluster, work, recipe, extraction.framer), extraction.tracks, split


def _predict(trainer: Trainer, folds: Sequence[Fold]) -> pa.Table:
    tables = []
    for fold, (train, test) in enumerate(folds):
        console.note(f"Fold {fold + 1} of {len(folds)}: training on {len(train):,} tracks, testing {len(test):,}.")
        tables.append(train_and_predict(trainer, train, test, fold=fold)[1])
    return pa.concat_tables(tables)


def _print_labels(labels: Rows) -> None:
    judged = [row for row in labels if row["rank"]]
    disputed = [row for row in judged if row["predicted"] != row["genre"]]
    print(f"The model disagrees with {len(disputed):,} of {len(judged):,} labels. Some of those are its own mistakes.")
    if disputed:
        rows = [(row["rank"], row["genre"], row["predicted"], row["path"]) for row in disputed[:_SHOWN]]
        console.print_table([("rank", "label", "sounds like", "track"), *rows])
    if unjudged := len(labels) - len(judged):
        print(f"{unjudged:,} labels could not be judged, as all of their genre fell in one fold; try --split random.")


def _print_repeats(repeated: Rows) -> None:
    groups = {row["group"]: row["labels_differ"] for row in repeated}
    if not groups:
        print("No recording is repeated.")
        return
    print(
        f"Repeated recordings: {len(groups):,}, in {len(repeated):,} tracks. "
        f"The labels of {sum(groups.values()):,} of them differ."
    )
