"""Training as one call, and as the four stages that can run apart."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import arrays, locations
from sparkgenre.files.outputs import open_parquet, output_folder, write_json, write_parquet
from sparkgenre.files.spelling import Location
from sparkgenre.files.tracks import open_track
from sparkgenre.library.genres import GenreMap
from sparkgenre.library.labels import Labels
from sparkgenre.model.codec_blindness import ceiling
from sparkgenre.model.embedder import Embedder, check_views
from sparkgenre.model.folder import new_folder
from sparkgenre.model.frames import Framer
from sparkgenre.model.network import MAX_BYTES
from sparkgenre.model.provenance import Seen
from sparkgenre.model.recipe import Recipe, load_recipe, with_new_classifier
from sparkgenre.tagging.model import Model
from sparkgenre.training.extract import extract
from sparkgenre.training.fit import fit_vectors
from sparkgenre.training.labelling import LabelSource, choose_rows, find_files, with_corrections
from sparkgenre.training.learn import cut_offs
from sparkgenre.training.selection import Membership, choose
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.trainer import Trainer, usable_part
from sparkgenre.training.usable import without_small_genres, without_stray_non_music
from sparkgenre.training.vectors import Gathering
from sparkgenre.training.work import Track, Work, among, as_rows, work_folder

Announce = Callable[[str], None]
_EXTRACTED = "extracted.json"


@dataclass(frozen=True)
class RecipeChoice:
    """A recipe by name or file, `settings` on top of it, and the ONNX file that its network frames need."""

    recipe: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    network: Location | None = None

    def load(self) -> tuple[Recipe, Framer]:
        recipe = load_recipe(self.recipe or "default", self.settings)
        return recipe, build_framer(recipe, self.network)


class Extracted(NamedTuple):
    trainer: Trainer
    tracks: list[Track]
    others: pa.Table | None  # labelled tracks beyond the dictionary's sample, not yet heard


def build_framer(recipe: Recipe, network: Location | None = None) -> Framer:
    """Also finds what is wrong with the recipe's views or the network, before any audio is read."""
    framer = Framer.build(recipe.frames, network=_read_network(locations.canonical(network)) if network else None)
    check_views(recipe, framer)
    return framer


def train(
    cluster: Cluster,
    source: LabelSource,
    model: Location,
    choice: RecipeChoice,
    summary: LabelSummary,
    *,
    base: Location | None = None,
    table: Location | None = None,
    work: Location | None = None,
    overwrite: bool = False,
    announce: Announce = lambda line: None,
) -> Model:
    """Learn a model and write it. With `base`, keep that model's embedder, and take vectors from `table` if given.

    The corrections in `table` always join the labels. `summary` is filled in as the work goes.
    """
    folder, location = new_folder(model, overwrite=overwrite), locations.canonical(table) if table else None
    if base and (choice.recipe or choice.network):
        raise InputError("--base keeps that model's recipe and network, so it takes no --recipe or --network")
    old = Model.load(base) if base else None
    recipe, framer = (with_new_classifier(old.recipe, choice.settings), old.embedder.framer) if old else choice.load()
    with work_folder(work, beside=folder) as stages:
        with reporting(summary, announce):
            labels = _labels(cluster, source, summary, old.genre_map if old else None, location)
            if old:
                trained = _retrain(cluster, stages, old, recipe, labels, location, summary)
            else:
                extracted = _extract(Trainer(cluster, stages, recipe, framer, labels.genre_map, summary), labels)
        if not old:
            trained = finish(extracted, announce)
        trained.save(folder)
    return trained


def extract_stage(
    cluster: Cluster,
    source: LabelSource,
    work: Location,
    choice: RecipeChoice,
    *,
    announce: Announce = lambda line: None,
) -> None:
    """Extract, and leave in `work` all that `load_stage` needs."""
    (recipe, framer), stages, summary = choice.load(), Work(output_folder(work)), LabelSummary()
    with reporting(summary, announce):
        labels = source.read(cluster, summary)
        _, tracks, others = _extract(Trainer(cluster, stages, recipe, framer, labels.genre_map, summary), labels)
    name = uuid.uuid4().hex
    locations.write_bytes(stages.file("labels", f"{name}.npz"), arrays.to_bytes(framer.banks))
    if others is not None:
        write_parquet(stages.file("labels", f"{name}.parquet"), others)
    stored = {"recipe": recipe.model_dump(mode="json"), "genre_map": labels.genre_map.to_json(), "name": name}
    write_json(stages.file(_EXTRACTED), stored | {"tracks": tracks})


def load_stage(cluster: Cluster, work: Location) -> Extracted:
    stages, others = Work(locations.canonical(work)), None
    try:
        stored = json.loads(locations.read_bytes(stages.file(_EXTRACTED)))
        recipe, genre_map = Recipe.model_validate(stored["recipe"]), GenreMap.from_json(stored["genre_map"])
        tracks = [Track(path, tuple(genres), *rest) for path, genres, *rest in stored["tracks"]]
        banks = arrays.from_bytes(locations.read_bytes(stages.file("labels", f"{stored['name']}.npz")))
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        raise InputError(f"{stages.location} holds no finished extraction; run `extract` first") from None
    if locations.exists(location := stages.file("labels", f"{stored['name']}.parquet")):
        with open_parquet(location) as file:
            others = file.read().cast(as_rows([]).schema)
    stages.require_shared(cluster)
    return Extracted(Trainer(cluster, stages, recipe, Framer(recipe.frames, banks), genre_map), tracks, others)


def finish(extracted: Extracted, announce: Announce) -> Model:
    """Run the stages after extraction. Name any more tracks that they leave out, and say what that changed."""
    trainer, tracks, others = extracted
    summary = trainer.summary
    before = {reason: len(paths) for reason, paths in summary.left_out.items()}
    said = set(summary.lines())
    try:
        model = trainer.train(tracks, others)
    finally:
        late = {reason: more for reason, paths in summary.left_out.items() if (more := paths[before.get(reason, 0) :])}
        for line in LabelSummary(left_out=late).left_out_lines():
            announce(line)
    if others is None and late:
        failed = pa.array([path for paths in late.values() for path in paths])
        summary.use(as_rows(tracks).filter(~pc.field("path").isin(failed)))
    for line in summary.lines():
        if summary.labelled and line not in said:  # `fit` has no counts of the labels
            announce(line)
    return model


@contextmanager
def reporting(summary: LabelSummary, announce: Announce) -> Iterator[None]:
    """Say what became of the labels when the block ends. After a failure, what was left out is often the cause."""
    try:
        yield
    finally:
        for line in summary.left_out_lines():
            announce(line)
    for line in summary.lines():
        announce(line)


def learnable_files(
    cluster: Cluster,
    rows: pa.Table,
    recipe: Recipe,
    summary: LabelSummary,
    *,
    limit: int,
    sample: Callable[..., pa.Table] = choose_rows,
    keep_absent: bool = False,
) -> pa.Table:
    """Take a `sample` of the labels, and then look for those files alone."""
    if not recipe.reads_vector:
        limit = min(limit, recipe.classifier.max_windows)  # each track gives at least one
    rows = sample(without_small_genres(rows, recipe.min_tracks, summary), summary, limit=limit, seed=recipe.seed)
    return without_small_genres(find_files(cluster, rows, summary, keep_absent=keep_absent), recipe.min_tracks, summary)


def _read_network(location: str) -> bytes:
    try:
        with open_track(location, max_bytes=MAX_BYTES) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"cannot read the network {location}: {locations.describe(error)}") from None
    except InputError as error:
        raise InputError(f"cannot read the network {location}: {error}") from None


def _labels(
    cluster: Cluster, source: LabelSource, summary: LabelSummary, genre_map: GenreMap | None, table: str | None
) -> Labels:
    if table is None:
        return source.read(cluster, summary, genre_map)
    from sparkgenre.table.corrections import stored_corrections
    from sparkgenre.table.tag_table import TagTable

    corrections = stored_corrections(TagTable.open(table))  # first, as a wrong table should not wait for the labels
    return with_corrections(source.read(cluster, summary, genre_map), corrections, summary)


def _extract(trainer: Trainer, labels: Labels) -> Extracted:
    cluster, recipe, summary = trainer.cluster, trainer.recipe, trainer.summary
    rows = learnable_files(cluster, labels.rows, recipe, summary, limit=recipe.max_tracks)
    sampled = np.zeros(len(rows), bool)
    limit = recipe.dictionary_tracks if recipe.reads_vector else len(rows)
    sampled[choose(Membership.of(rows), limit=limit, seed=recipe.seed)] = True
    summary.decoded = int(sampled.sum())
    tracks = extract(cluster, trainer.work, recipe, trainer.framer, rows.filter(sampled), summary)
    rows = without_stray_non_music(pa.concat_tables([as_rows(tracks), rows.filter(~sampled)]), summary)
    rows = without_small_genres(rows, recipe.min_tracks, summary)
    summary.use(rows)
    tracks, others = among(tracks, rows), rows.filter(rows["content"].is_null())
    if not tracks:
        raise InputError("none of the tracks chosen for the dictionary is usable; raise dictionary_tracks")
    if recipe.codec_blind and (lowest := ceiling(cut_offs(tracks)))[0] < np.inf:
        summary.ceiling_hz, summary.ceiling_genre = round(lowest[0]), lowest[1]
    return Extracted(trainer, tracks, others if len(others) else None)


def _retrain(
    cluster: Cluster, work: Work, old: Model, recipe: Recipe, labels: Labels, table: str | None, summary: LabelSummary
) -> Model:
    embedder = Embedder(recipe, old.embedder.framer, old.embedder.learned, old.embedder.space, old.embedder.id)
    rows = learnable_files(cluster, labels.rows, recipe, summary, limit=recipe.max_tracks, keep_absent=bool(table))
    gathering = Gathering(embedder, rows)
    if table:
        gathering.add_stored(table)
    gathering.add_decoded(cluster, work, summary)
    embedded = usable_part(gathering.result(), recipe, summary)
    seen = Seen.of(embedded.rows, vectors=embedded.vectors) | old.seen  # the dictionary learned from the old tracks
    return Model.of(embedder, fit_vectors(embedder, labels.genre_map, embedded), labels.genre_map, seen)
