"""Getting a search index to executors. A large one goes through a file, as Spark limits what a task may carry."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np

from sparkgenre.catalogue.search import Cells
from sparkgenre.errors import InputError
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files import locations
from sparkgenre.files.outputs import output_folder
from sparkgenre.files.spelling import Location

_MAX_CARRIED_BYTES = 16 << 20


def work_beside(destination: str, work: Location | None) -> str:
    """The folder for that file: the user's, or else the one that the results go to."""
    return output_folder(work) if work else locations.parent(destination)


@contextmanager
def shared_cells(cluster: Cluster, work: str, blocks: Sequence[np.ndarray]) -> Iterator[tuple[Cells, Any]]:
    """The index of `blocks`, and a handle whose `value` is that index on an executor."""
    fits_a_task = cluster.is_driver or sum(block.nbytes for block in blocks) <= _MAX_CARRIED_BYTES
    if not (fits_a_task or cluster.shares(work)):
        raise InputError(f"Executors cannot see {work}. Give --work a shared mount or a URI such as s3://.")
    cells = Cells.build(blocks)
    if fits_a_task:
        with cluster.shared(cells) as shared:
            yield cells, shared
        return
    location = locations.join(work, f"sparkgenre-search-{uuid.uuid4().hex}.faiss")
    try:
        with locations.publishing(location) as draft, draft.open("wb") as file:
            faiss.write_index(cells.inverted, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
        with cluster.shared(_Stored(location)) as shared:
            yield cells, shared
    finally:
        with suppress(OSError):  # a role may be allowed to write but not to delete
            locations.remove(location)


@dataclass(frozen=True)
class _Stored:
    """Unpickles as the index that is stored at `location`."""

    location: str

    def __reduce__(self) -> tuple:
        return _read, (self.location,)


def _read(location: str) -> Cells:
    filesystem, path = locations.resolve(location)
    with filesystem.open_input_stream(path, buffer_size=locations.TRANSFER_BYTES) as file:
        return Cells(faiss.read_index(faiss.PyCallbackIOReader(file.read)))  # type: ignore[attr-defined, arg-type]
