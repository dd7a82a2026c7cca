"""One run of `tag`: list, plan, tag what is due, and mark what is gone.

Importing a model's code takes longer than a night with nothing to do, so it is imported only when needed.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

import pyarrow as pa

from sparkgenre.errors import SparkgenreError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.files.spelling import Location
from sparkgenre.library.exclusions import EXCLUDED
from sparkgenre.library.manifest import is_manifest, open_library
from sparkgenre.library.tracks import Listed
from sparkgenre.model import folder as model_folder
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import VectorStore
from sparkgenre.tagging import store_upkeep
from sparkgenre.tagging.options import TagOptions
from sparkgenre.tagging.outage import SAMPLE_TRACKS, Outage, failure_to_open
from sparkgenre.tagging.plan import Plan
from sparkgenre.tagging.summary import TagSummary

if TYPE_CHECKING:
    from sparkgenre.tagging.model import Model

_EXAMPLES = 20


def tag_library(
    library: Location | pa.RecordBatchReader,
    model: "Model | Location",
    table: Location,
    options: TagOptions | None = None,
    *,
    cluster: Cluster | None = None,
    summary: TagSummary | None = None,
) -> TagSummary:
    """Bring the tag table up to date with `library`: a folder, a manifest, or a stream of a manifest's rows.

    Pass a `summary` to see how far a run got that raises.
    """
    options, summary = options or TagOptions(), summary or TagSummary()
    source = library if isinstance(library, pa.RecordBatchReader) else locations.canonical(library)
    summary.dry_run, embedder_id, classifies_vectors = options.dry_run, None, False
    if isinstance(model, str | os.PathLike) and not (options.retag or options.add_vectors):
        summary.model_id = model_folder.read(locations.canonical(model)).id
    else:
        model = _loaded(model)
        summary.model_id, embedder_id, classifies_vectors = model.id, model.embedder.id, model.classifies_vectors
    with nullcontext(cluster) if cluster else Cluster() as spark:
        listing = open_library(
            source, spark.spread, verify=options.mark_missing, columns=options.columns, exclude=options.exclude
        )
        root = source if isinstance(source, str) and not is_manifest(source) else None
        tags = TagTable.open_if_there(table) if options.dry_run else TagTable.open_or_create(table)
        summary.table_version_before = summary.table_version_after = tags.version if tags else None
        if tags and embedder_id and options.add_vectors and not options.dry_run:
            store_upkeep.discard_damaged_parts(spark, VectorStore(tags.location, embedder_id))
        with Plan(
            tags,
            _tracks(listing, summary),
            options,
            root=root,
            model_id=summary.model_id,
            embedder_id=embedder_id,
            classifies_vectors=classifies_vectors,
            spread=spark.spread,
        ) as plan:
            _record_plan(plan, summary)
            # A manifest's errors are rows that name no file, as a database may show a takedown. They hide no track.
            marking = options.marks and not (root and summary.unlisted_folders)
            if options.marks and not marking:
                summary.warnings.append("Nothing was marked missing, as the library was not listed without error.")
            if not (plan.listed or marking or summary.skipped.get(EXCLUDED)) and (rows := plan.count_present()):
                place = root or "the manifest"
                raise SparkgenreError(f"found no tracks in {place}, where the table has {rows:,}. Is it mounted?")
            if tags and not options.dry_run:
                _carry_out(spark, model, tags, plan, options, summary, marking=marking)
            else:
                summary.decoded = plan.to_decode
                summary.missing = plan.find_missing() if marking else 0
    return summary


def _loaded(model: "Model | Location") -> "Model":
    from sparkgenre.tagging.model import Model

    return model if isinstance(model, Model) else Model.load(model)


def _tracks(listing: Iterable[Listed], summary: TagSummary) -> Iterator[pa.Table]:
    for listed in listing:
        summary.unlisted_folders += len(listed.errors)
        summary.skipped = dict(Counter(summary.skipped) + listed.skipped)
        room = max(0, _EXAMPLES - len(summary.warnings))
        summary.warnings += [f"Could not list {folder}: {reason}." for folder, reason in listed.errors[:room]]
        yield listed.tracks


def _record_plan(plan: Plan, summary: TagSummary) -> None:
    summary.listed, summary.unchanged, summary.deferred = plan.listed, plan.unchanged, plan.deferred
    summary.older_model, summary.moved, summary.credit_changes = plan.older_model, plan.moved, plan.credit_changes
    summary.id_changes, summary.id_conflicts = plan.id_changes, plan.id_conflicts
    summary.by_reason = {reason: {"tracks": n, "bytes": size} for reason, (n, size) in plan.by_reason.items()}
    summary.warnings += plan.id_conflict_examples


def _carry_out(
    cluster: Cluster,
    model: "Model | Location",
    table: TagTable,
    plan: Plan,
    options: TagOptions,
    summary: TagSummary,
    *,
    marking: bool,
) -> None:
    def try_sample() -> list[str | None]:
        return cluster.for_work(is_brief=True).map("check", failure_to_open, plan.sample(SAMPLE_TRACKS))

    outage = Outage(try_sample, max_unavailable=options.max_unavailable)
    try:
        plan.update_rows(summary.run_id)
        if plan.by_reason:
            from sparkgenre.tagging.tagger import Tagger

            Tagger(cluster, _loaded(model), table, options, summary).tag(plan, outage)
        if marking:
            summary.missing = plan.mark_missing(summary.run_id)
    finally:
        summary.table_version_after = table.version
    outage.check_run()
