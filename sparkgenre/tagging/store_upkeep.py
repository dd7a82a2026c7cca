"""What a run does for the vector store, besides writing it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sparkgenre.execution.cluster import Cluster
from sparkgenre.table import vector_parts, vector_upkeep
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.vector_parts import Part
from sparkgenre.table.vector_store import VectorStore

Item = TypeVar("Item")

_PARTS_WORTH_MERGING = 32
_BYTES_ON_DRIVER = 128 << 20


def discard_damaged_parts(cluster: Cluster, store: VectorStore) -> None:
    with table_errors(store.table):
        parts = vector_parts.parts_in(store.folder)
        _for_each(cluster, store, vector_upkeep.discard_if_damaged, parts, reads=parts)


def merge_new_parts(cluster: Cluster, store: VectorStore, *, since_s: float) -> None:
    """Each task writes a part of its own, and a long run's thousands would slow every reader."""
    with table_errors(store.table):
        parts = [part for part in vector_parts.parts_in(store.folder) if part.written_s >= int(since_s)]
        if len(parts) >= _PARTS_WORTH_MERGING:
            _for_each(cluster, store, vector_upkeep.merge, vector_upkeep.small_groups(parts), reads=parts)


def _for_each(
    cluster: Cluster, store: VectorStore, function: Callable[[Item], None], items: Sequence[Item], *, reads: list[Part]
) -> None:
    """Call `function` on each item: on executors, if there is much to read and they can see the store."""
    is_small = sum(part.size for part in reads) <= _BYTES_ON_DRIVER
    cluster.for_folder(store.table, is_small=is_small).map("vectors", function, items)
