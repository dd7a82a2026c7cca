"""From a library and its labels to the files that training or evaluation will use. No audio is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.library.corrections import ONLY_IGNORED, as_labels
from sparkgenre.library.genres import GenreMap, read_genre_map
from sparkgenre.library.label_sources import labels_from_table, read_labels
from sparkgenre.library.labels import NO_FILE, Labels, locate
from sparkgenre.library.taxonomy import name_genres
from sparkgenre.training.selection import Membership, choose
from sparkgenre.training.summary import LabelSummary

# A chosen track. `stands_for` counts the labels that it represents in a sample, and `content` is null until heard.
ROW_SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "genres": pa.list_(pa.string()),
        "artist": pa.string(),
        "split": pa.string(),
        "stands_for": pa.float64(),
        "corrected": pa.bool_(),
        "size": pa.int64(),
        "modified_at": pa.timestamp("us", "UTC"),
        "content": pa.string(),
    }
)


@dataclass(frozen=True)
class LabelSource:
    """A library with the options that say where its labels are, or an Arrow table of `path` and `genre`."""

    library: str | pa.Table
    labels: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    genres: str | None = None
    exclude: Sequence[str] = ()

    @property
    def inputs(self) -> list[str]:
        return [each for each in (self.library, self.labels, self.genres) if isinstance(each, str)]

    def read(self, cluster: Cluster, summary: LabelSummary, genre_map: GenreMap | None = None) -> Labels:
        """`genre_map` is a model's, and serves unless the source names a file of its own."""
        options = {"columns": self.columns, "genre_map": read_genre_map(self.genres) if self.genres else genre_map}
        if isinstance(self.library, pa.Table):
            labels = labels_from_table(self.library, **options)  # type: ignore[arg-type]
        else:
            labels = read_labels(self.library, self.labels, exclude=self.exclude, spread=cluster.spread, **options)  # type: ignore[arg-type]
        summary.labelled, summary.unlabelled, summary.left_out = len(labels.rows), labels.unlabelled, labels.left_out
        summary.skipped = labels.skipped
        return labels


def genres_meant(name: str, genre_map: GenreMap) -> list[str]:
    """What a genre of a model would be as a label: its synonyms, or none if the map ignores it."""
    families, _ = name_genres(dict.fromkeys(genre_map.lineages(name), 1), genre_map)
    return [family[0] for family in families.values()]


def with_corrections(labels: Labels, corrections: pa.Table, summary: LabelSummary) -> Labels:
    """Editors' genres replace a track's label, or label it. The rows gain the column `corrected`."""
    genres, labels = as_labels(corrections, labels)
    rows = labels.rows
    others = rows.filter(pc.invert(pc.is_in(rows["path"], corrections["path"])))
    corrections = corrections.drop_columns("genres").append_column("genres", pa.array(genres, pa.list_(pa.string())))
    ignored = pc.equal(pc.list_value_length(corrections["genres"]), 0)
    summary.leave_out(f"corrected, but {ONLY_IGNORED}", corrections["path"].filter(ignored).to_pylist())
    corrections = corrections.filter(pc.invert(ignored))
    own = rows.take(pc.index_in(corrections["path"], rows["path"]))
    columns = {name: own[name] for name in rows.column_names}
    columns |= {"path": corrections["path"], "genres": corrections["genres"]}
    columns["artist"] = pc.coalesce(own["artist"], corrections["artist"])
    merged = pa.concat_tables([others, pa.table(columns, rows.schema)])
    summary.labelled, summary.corrections = len(merged), len(corrections)
    corrected = np.arange(len(merged)) >= len(others)
    return replace(labels, rows=merged.append_column("corrected", [corrected]).sort_by("path"))


def choose_rows(rows: pa.Table, summary: LabelSummary, *, limit: int, seed: int) -> pa.Table:
    """Labels to learn from: at most `limit`, evenly by genre and artist, and every correction. In `ROW_SCHEMA`."""
    members = Membership.of(rows)
    chosen = choose(members, limit=limit, seed=seed, always=_corrected(rows))
    return _taken(rows, chosen, members.stands_for(chosen), summary)


def draw_rows(rows: pa.Table, summary: LabelSummary, *, limit: int, seed: int, evenly: int = 0) -> pa.Table:
    """Labels to test on: at most `limit` at random, which keeps the library's proportions. In `ROW_SCHEMA`.

    So that rare genres can be learned too, each is filled up to its share of `evenly`, with rows that stand for none.
    """
    drawn = np.random.default_rng(seed).permutation(len(rows)) < limit
    chosen = np.flatnonzero(drawn)
    if evenly:
        chosen = choose(Membership.of(rows), limit=min(evenly, limit), seed=seed, always=drawn)
    return _taken(rows, chosen, drawn[chosen] * max(1.0, len(rows) / limit), summary)


def _corrected(rows: pa.Table) -> np.ndarray:
    return rows["corrected"].to_numpy() if "corrected" in rows.column_names else np.zeros(len(rows), bool)


def _taken(rows: pa.Table, chosen: np.ndarray, stands_for: np.ndarray, summary: LabelSummary) -> pa.Table:
    summary.not_needed += len(rows) - len(chosen)
    columns = {name: rows[name].take(chosen) for name in ("path", "genres", "artist", "split")}
    columns |= {"stands_for": stands_for, "corrected": _corrected(rows)[chosen]}
    return pa.table(
        [columns.get(each.name, pa.nulls(len(chosen), each.type)) for each in ROW_SCHEMA], schema=ROW_SCHEMA
    )


def find_files(cluster: Cluster, rows: pa.Table, summary: LabelSummary, *, keep_absent: bool = False) -> pa.Table:
    """The rows with their files' sizes and times. `keep_absent` keeps those without a file, for a stored vector."""
    found, left_out = locate(rows.drop_columns(["size", "modified_at"]), cluster.spread)
    found = found.select(ROW_SCHEMA.names).cast(ROW_SCHEMA)
    if keep_absent and (absent := left_out.pop(NO_FILE, None)):
        found = pa.concat_tables([found, rows.filter(pc.is_in(rows["path"], pa.array(absent)))]).sort_by("path")
    for reason, paths in left_out.items():
        summary.leave_out(reason, paths)
    if not len(found):
        raise InputError("no labelled path matches a file" + (f"; the first is {rows['path'][0]}" if len(rows) else ""))
    return found
