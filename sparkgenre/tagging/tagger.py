"""Tag what a plan holds, from stored vectors or from audio, and commit it chunk by chunk."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import numpy as np
import pyarrow as pa

from sparkgenre.errors import SparkgenreError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.table import rules
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import VectorStore
from sparkgenre.tagging import store_upkeep
from sparkgenre.tagging.model import Model
from sparkgenre.tagging.options import TagOptions
from sparkgenre.tagging.outage import Outage
from sparkgenre.tagging.plan import Plan
from sparkgenre.tagging.retag import COMMIT_ROWS, retag_chunks
from sparkgenre.tagging.summary import Delivery, TagSummary
from sparkgenre.tagging.tasks import tag_chunks

_TRACKS_PER_SLOT = 500  # in one commit, unless a chunk size is given
_MAX_CHUNK = 20_000
_TIMELINE_CHUNK_BYTES = 16 << 30  # of audio; its timelines come to about a thousandth of that
_TRIAL_TRACKS = 50
_BRIEF_AUDIO_S = 80 * 60


class Tagger:
    def __init__(
        self, cluster: Cluster, model: Model, table: TagTable, options: TagOptions, summary: TagSummary
    ) -> None:
        self._cluster, self._model, self._table, self._options, self._summary = cluster, model, table, options, summary
        self._store = VectorStore(table.location, model.embedder.id)
        self._ids = {"model_id": model.id, "embedder_id": model.embedder.id, "run_id": summary.run_id}

    def tag(self, plan: Plan, outage: Outage) -> None:
        self._summary.model_id = self._model.id  # the folder may have been given another during planning
        with table_errors(self._table.location):
            if plan.from_store:
                self._retag(plan)
            if plan.to_decode:  # which now includes tracks whose vector proved to be lost
                self._decode(plan, outage)

    def _retag(self, plan: Plan) -> None:
        size = self._options.chunk_size or COMMIT_ROWS
        with closing(retag_chunks(self._cluster, self._model, self._store, plan, size)) as chunks:
            for verdicts in chunks:
                self._table.change(rules.RETAG_SCHEMA, [verdicts], rules.RETAG, action="retag", **self._ids)
                self._summary.count(verdicts)

    def _decode(self, plan: Plan, outage: Outage) -> None:
        started_s, version_before, delivery = time.time(), self._table.version, Delivery()
        timeline = self._options.timeline
        most_heard_s = plan.to_decode * self._model.recipe.listen_seconds  # 0 if whole tracks are heard
        cluster = self._cluster.for_work(is_brief=0 < most_heard_s <= _BRIEF_AUDIO_S and not timeline)
        chunks = _trial_first(self._chunks(plan, cluster))
        tagged = tag_chunks(cluster, self._model, self._store, chunks, tracks=plan.to_decode, timeline=timeline)
        with closing(tagged):
            for results in tagged:
                self._table.commit(results, **self._ids)
                self._summary.count(results)
                self._summary.decoded += len(results)
                delivery.count(results)
                outage.check_chunk(results)
        self._summary.warnings += delivery.warnings(self._table.location, version_before)
        try:
            store_upkeep.merge_new_parts(self._cluster, self._store, since_s=started_s)
        except SparkgenreError as error:  # as for a role that may write but not delete
            self._summary.warnings.append(f"The vector store's small parts were left for `compact`. {error}")

    def _chunks(self, plan: Plan, cluster: Cluster) -> Iterator[pa.Table]:
        """By default a chunk grows with the executors, which may still be arriving."""
        size = self._options.chunk_size
        pieces = plan.chunks(size or _TRACKS_PER_SLOT)
        while taken := list(islice(pieces, 1 if size else min(cluster.slots, _MAX_CHUNK // _TRACKS_PER_SLOT))):
            chunk = pa.concat_tables(taken)
            yield from cut_by_bytes(chunk, _TIMELINE_CHUNK_BYTES) if self._options.timeline else [chunk]


def cut_by_bytes(chunk: pa.Table, most: int) -> list[pa.Table]:
    """Runs of neighbouring tracks that pass `most` bytes by less than one track."""
    sizes = chunk["size"].fill_null(0).to_numpy()
    _, starts, lengths = np.unique((np.cumsum(sizes) - sizes) // most, return_index=True, return_counts=True)
    return [chunk.slice(start, length) for start, length in zip(starts, lengths, strict=True)]


def _trial_first(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Begin with a few tracks from all over the first chunk, so that an outage shows within seconds."""
    for first in islice(chunks, 1):
        if (step := len(first) // _TRIAL_TRACKS) >= 2:
            in_trial = np.arange(len(first)) % step == 0
            yield first.filter(in_trial)
            first = first.filter(~in_trial)
        yield first
    yield from chunks
