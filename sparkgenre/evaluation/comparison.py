"""Measuring a grid's rows over shared folds. Each finished fold is stored, and found again without reading audio."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from sparkgenre.errors import InputError
from sparkgenre.evaluation.folds import extract_usable
from sparkgenre.evaluation.grid import GridRow
from sparkgenre.evaluation.predictions import train_and_predict
from sparkgenre.evaluation.splits import Label, Split, as_labels, make_folds, representative
from sparkgenre.evaluation.stopwatch import TimedCluster
from sparkgenre.files import locations
from sparkgenre.files.outputs import open_parquet, write_parquet
from sparkgenre.library.genres import GenreMap
from sparkgenre.model.frames import Framer
from sparkgenre.training.extract import extract, frames_key
from sparkgenre.training.selection import by_genre, choose_tracks
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.trainer import Trainer
from sparkgenre.training.work import Track, Work, key


class Result(NamedTuple):
    """One row: the predictions of all its folds, and each fold's CPU seconds by stage."""

    predictions: pa.Table
    seconds: list[dict[str, float]]


class Comparison:
    """Folds are made from the labels, so they are the same for every row whichever tracks turn out to be usable."""

    def __init__(
        self,
        cluster: TimedCluster,
        work: Work,
        files: pa.Table,
        rows: Sequence[GridRow],
        genre_map: GenreMap,
        summary: LabelSummary,
        *,
        split: Split,
        seed: int,
        keep: bool,
    ) -> None:
        self._cluster, self._work, self._files, self._seed = cluster, work, files, seed
        self._genre_map, self._summary, self._keep_frames = genre_map, summary, keep
        labels = as_labels(files)
        self._usable = {label.path for label in labels}
        counts = {row.folds for row in rows}
        self._folds = {count: representative(make_folds(labels, split, folds=count, seed=seed)) for count in counts}
        self._library = key(files.to_pydict(), genre_map.to_json(), split, seed)
        self._waiting = list(rows)
        self._extractions: dict[str, tuple[list[Track], dict[str, list[str]]]] = {}

    def measure(self, row: GridRow, *, announce: Callable[[str], None]) -> Result:
        """Call this once for each of the rows."""
        folds, tables, seconds = self._folds[row.folds], [], []
        for fold, (train, test) in enumerate(folds):
            name = key(self._library, row.recipe, row.snr_db, row.tracks_per_genre, fold, test)
            location = self._work.file("results", f"{name}.parquet")
            if not locations.exists(location):
                announce(f"{row.label}: fold {fold + 1} of {len(folds)}")
                write_parquet(location, self._run(row, fold, self._limited(train, row, fold), test))
            with open_parquet(location) as file:
                table = file.read()
            seconds.append(json.loads(table.schema.metadata[b"seconds"]))
            self._account_for(json.loads(table.schema.metadata[b"left_out"]))
            tables.append(table.replace_schema_metadata())
        if not any(map(len, tables)):
            raise InputError("none of the test tracks is usable")
        self._waiting.remove(row)
        self._drop_spent_frames()
        return Result(pa.concat_tables(tables), seconds)

    def _account_for(self, left_out: dict[str, list[str]]) -> None:
        for reason, paths in left_out.items():
            self._summary.leave_out(reason, [path for path in paths if path in self._usable])
            self._usable.difference_update(paths)
        self._summary.use(self._files.filter([path in self._usable for path in self._files["path"].to_pylist()]))

    def _limited(self, train: list[Label], row: GridRow, fold: int) -> list[Label]:
        if row.tracks_per_genre is None:
            return train
        genres = by_genre(train).values()
        return [t for own in genres for t in choose_tracks(own, limit=row.tracks_per_genre, seed=self._seed + fold)]

    def _run(self, row: GridRow, fold: int, train: list[Label], test: list[Label]) -> pa.Table:
        trainer = Trainer(self._cluster, self._work, row.recipe, Framer.build(row.recipe.frames), self._genre_map)
        clean, left_out = self._extraction(trainer, None)
        tested, _ = self._extraction(trainer, row.snr_db)
        with self._cluster.stopwatch() as seconds:
            _, table = train_and_predict(trainer, _among(clean, train), _among(tested, test), fold=fold)
        return table.replace_schema_metadata({"seconds": json.dumps(seconds), "left_out": json.dumps(left_out)})

    def _extraction(self, trainer: Trainer, snr_db: float | None) -> tuple[list[Track], dict[str, list[str]]]:
        kind = frames_key(trainer.recipe, snr_db)
        if kind not in self._extractions:
            if snr_db is None:
                tracks = extract_usable(trainer, self._files)
            else:
                stages = (self._cluster, self._work, trainer.recipe, trainer.framer)
                tracks = extract(*stages, self._files, LabelSummary(), snr_db=snr_db)
            self._extractions[kind] = tracks, trainer.summary.left_out
        return self._extractions[kind]

    def _drop_spent_frames(self) -> None:
        """Frames are larger than the audio, so a work folder that will not be kept holds only those still needed."""
        needed = {frames_key(row.recipe, snr_db) for row in self._waiting for snr_db in (None, row.snr_db)}
        for kind in self._extractions.keys() - needed:
            spent, _ = self._extractions.pop(kind)
            for shard in () if self._keep_frames else {track.shard for track in spent}:
                locations.remove(shard)


def _among(tracks: Sequence[Track], labels: Sequence[Label]) -> list[Track]:
    paths = {label.path for label in labels}
    return [track for track in tracks if track.path in paths]
