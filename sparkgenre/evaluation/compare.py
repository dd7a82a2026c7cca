"""Measuring a grid of recipes over shared folds, and writing its report."""

from collections.abc import Callable

import pyarrow as pa

from sparkgenre.evaluation.comparison import Comparison
from sparkgenre.evaluation.folds import files_for_folds, most_tracks
from sparkgenre.evaluation.grid import Grid
from sparkgenre.evaluation.grid_results import TableResult, markdown, summarise
from sparkgenre.evaluation.plots import plot
from sparkgenre.evaluation.splits import Split, as_labels, choose_split
from sparkgenre.evaluation.stopwatch import TimedCluster
from sparkgenre.files import locations
from sparkgenre.files.outputs import output_folder, write_json, write_parquet
from sparkgenre.files.spelling import Location
from sparkgenre.training.labelling import LabelSource
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.train import Announce, reporting
from sparkgenre.training.work import work_folder

SPLIT_NOTES = {
    "artist": "Folds keep each known artist on one side.",
    "random": "Folds are random, so an artist may be on both sides: expect lower accuracy on new artists.",
    "column": "The labels' own split was used.",
}


def compare(
    cluster: TimedCluster,
    source: LabelSource,
    report: Location,
    grid: Grid,
    *,
    work: Location | None = None,
    announce: Announce = lambda line: None,
    show: Callable[[TableResult], None] = lambda table: None,
) -> Split:
    """The report grows table by table, so that a long run can be read before it ends. Returns the split used."""
    files = ["comparison.md", "comparison.json", "predictions.parquet", *(f"{each.name}.png" for each in grid.tables)]
    folder, summary = output_folder(report, files=files, inputs=source.inputs), LabelSummary()
    chooser = min((row.recipe for row in grid.rows), key=most_tracks)  # all share its tracks
    with work_folder(work, beside=folder) as stages, reporting(summary, announce):
        labels = source.read(cluster, summary)
        fewest, most = (extreme(row.folds for row in grid.rows) for extreme in (min, max))
        rows, split = files_for_folds(cluster, labels.rows, chooser, summary, grid.split, most)
        choose_split(as_labels(rows), split, fewest)
        comparison = Comparison(
            cluster, stages, rows, grid.rows, labels.genre_map, summary, split=split, seed=chooser.seed, keep=bool(work)
        )
        tables, predictions = [], []
        for table in grid.tables:
            results = [comparison.measure(row, announce=announce) for row in table.rows]
            tables.append(summarise(table, results))
            for row, (own, _) in zip(table.rows, results, strict=True):
                names = [pa.repeat(name, len(own)) for name in (table.name, row.label)]
                predictions.append(pa.table([*names, *own.columns], ["table", "row", *own.column_names]))
            unfinished = [each.name for each in grid.tables[len(tables) :]]
            notes = [grid.note, f"{summary.used:,} tracks in {len(summary.by_genre)} genres. {SPLIT_NOTES[split]}"]
            notes += [f"Not finished: {', '.join(unfinished)}."] if unfinished else []
            content = {"split": split, "unfinished": unfinished, "tables": tables, "labels": vars(summary)}
            locations.write_bytes(locations.join(folder, f"{table.name}.png"), plot(tables[-1]))
            locations.write_bytes(locations.join(folder, "comparison.md"), markdown(tables, notes).encode())
            write_json(locations.join(folder, "comparison.json"), content)
            write_parquet(locations.join(folder, "predictions.parquet"), pa.concat_tables(predictions))
            show(tables[-1])
    return split
