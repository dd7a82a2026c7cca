"""The catalogue on one page."""

import posixpath
from collections import Counter
from contextlib import closing
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.catalogue.pages import page_environment
from sparkgenre.catalogue.sample import sample_points
from sparkgenre.catalogue.status import Status, recent_versions, status
from sparkgenre.files import locations
from sparkgenre.files.outputs import output_folder
from sparkgenre.files.spelling import Location
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.schema import schema_of
from sparkgenre.table.scratch import Scratch
from sparkgenre.table.tag_table import TagTable

PAGE_NAME = "status.html"
MAP_TRACKS = 1500
_RUNS = 15
_COMMITS = 2000  # searched for those runs
_NEIGHBOURS = 30  # t-SNE's perplexity


class Dot(NamedTuple):
    x: float  # 0 to 100
    y: float
    name: str
    artist: str | None
    genre: str | None


def write_status_page(table_location: Location, folder: Location) -> tuple[Status, str]:
    """Write the page into `folder`. Gives the figures on it, and its location."""
    table = TagTable.open(table_location)
    page = locations.join(output_folder(folder, files=[PAGE_NAME]), PAGE_NAME)
    found, dots = status(table), _dots(table)
    on_map = Counter(dot.genre for dot in dots)
    html = page_environment(__package__).get_template("status.html")
    text = html.render(
        asdict(found),
        name=posixpath.basename(table.location),
        runs=_runs(table),
        dots=dots,
        legend={genre: number for number, genre in enumerate(each for each in found.by_genre if each in on_map)},
    )
    locations.write_bytes(page, text.encode())
    return found, page


def _runs(table: TagTable) -> list[dict[str, Any]]:
    """The newest versions, with all the commits of a run as one."""
    with table_errors(table.location):
        commits = recent_versions(table, _COMMITS)
    runs: dict[str | int, dict[str, Any]] = {}
    for commit in commits:
        run = runs.setdefault(commit["run_id"] or commit["version"], {**commit, "actions": [], "rows": 0})
        run["first_version"] = commit["version"]
        run["actions"].insert(0, commit["action"] or "")
        run["rows"] += commit["rows"] or 0
    return list(runs.values())[:_RUNS]


def _dots(table: TagTable) -> list[Dot]:
    """A sample of the tracks of the commonest embedder. It is chosen by a hash, so tomorrow's is much the same."""
    columns = ["path", "embedder_id"]
    has_vector = pc.field("vector_id").is_valid() & (pc.field("status") != "missing")
    with table_errors(table.location), closing(Scratch()) as db:
        db.load("tracks", schema_of(*columns), table.scan(columns, has_vector))
        embedder_id = db.value("SELECT mode(embedder_id) FROM tracks")
        query = f"SELECT path FROM tracks WHERE embedder_id = $embedder_id ORDER BY hash(path) LIMIT {MAP_TRACKS:d}"
        paths = pa.chunked_array([[path for (path,) in db.rows(query, embedder_id=embedder_id)]], pa.string())
    sample = sample_points(table, embedder_id, paths) if embedder_id else None
    if sample is None:
        return []
    return [
        Dot(x, y, posixpath.basename(row["path"]), row["artist"], row["genre"])
        for (x, y), row in zip(_flattened(sample.points).round(1).tolist(), sample.rows.to_pylist(), strict=True)
    ]


def _flattened(points: np.ndarray) -> np.ndarray:
    """(tracks, 2) places from 0 to 100, with similar tracks near each other."""
    from sklearn.manifold import TSNE  # slow to import, and only a table with vectors needs it

    if len(np.unique(points, axis=0)) > 3:
        perplexity = min(_NEIGHBOURS, (len(points) - 1) / 3)
        points = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0).fit_transform(points)
    places = points[:, :2].astype(float)
    middles, spans = (places.min(axis=0) + places.max(axis=0)) / 2, np.ptp(places, axis=0)
    return 50 + 100 * (places - middles) / np.maximum(spans, 1e-9)
