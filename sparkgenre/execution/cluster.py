"""Running a function over items on Spark's executors, on classic Spark or through Spark Connect.

Spark carries only paths and small results. Executors read and write files through PyArrow, which takes names
literally and needs no extra jars.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, TypeVar

from sparkgenre.execution.driver_stage import DriverStage
from sparkgenre.execution.session import callers_session, new_session, submitted, would_start_locally
from sparkgenre.execution.worker import Shared, pickled
from sparkgenre.files import locations

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from sparkgenre.execution.controls import Classic, Connect
    from sparkgenre.execution.stage import Stage

T = TypeVar("T")
R = TypeVar("R")
# Given a stage's name and its number of tracks, a context holding a function to call with the tracks done so far.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_TASKS_PER_SLOT = 4
_JOB_BYTES = 8 << 20  # every task is sent the items of its whole job, so many items make several jobs


def no_progress(name: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


class Cluster:
    """Uses the given session or the program's own; or starts one when first needed, and stops it on exit."""

    is_driver = False  # whether tasks run in this process

    def __init__(self, session: "SparkSession | None" = None, *, progress: Progress = no_progress) -> None:
        self._session = session
        self._owns_session = False
        self._progress = progress

    def __enter__(self) -> Self:
        if submitted():
            self.start()  # YARN fails an application that starts no context, even one with nothing to do
        return self

    def __exit__(self, *_: object) -> None:
        if self._session is not None and self._owns_session:
            with suppress(Exception):  # Spark itself may be what failed
                self._session.stop()

    def start(self) -> "SparkSession":
        self._session = self._session or callers_session()
        if self._session is None:
            self._session, self._owns_session = new_session(), True
        return self._session

    def for_folder(self, folder: str, *, is_small: bool) -> "Cluster":
        """This cluster, or the driver if there is little to do in `folder` or executors cannot see it."""
        return _Driver(progress=self._progress) if is_small or not self.shares(folder) else self

    def for_work(self, *, is_brief: bool) -> "Cluster":
        """This cluster, or the driver if the work takes less than the ten seconds that starting a local Spark would."""
        return _Driver(progress=self._progress) if is_brief and self._is_unstarted_local else self

    @property
    def slots(self) -> int:
        """How many tasks can run at once, as far as Spark knows now."""
        return self._controls.slots

    def shared(self, value: T) -> AbstractContextManager[Shared[T]]:
        """`value` for tasks to close over. A worker keeps its copy, with whatever that caches, from task to task."""
        return nullcontext(Shared(value))

    def sees(self, location: str) -> bool:
        """Whether every executor finds the file or folder at `location`."""
        if self._on_this_machine:
            return locations.exists(location)
        return all(self.map("check", locations.exists, [location] * 2 * self.slots))

    def shares(self, folder: str) -> bool:
        """Whether executors find what this process writes in `folder`."""
        if self._on_this_machine:
            return True
        probe = locations.join(folder, f".probe-{uuid.uuid4().hex}")
        locations.write_bytes(probe, b"")
        try:
            return self.sees(probe)
        finally:
            with suppress(OSError):  # a role may be allowed to write but not to delete
                locations.remove(probe)

    @contextmanager
    def stage(self, name: str, tracks: int) -> Iterator["Stage | DriverStage"]:
        """Jobs under one progress count. Those still running when the block ends are cancelled."""
        new_stage = self._stages(name)
        with (self._progress if tracks else no_progress)(name, tracks) as show, closing(new_stage(show)) as stage:
            yield stage

    def map(
        self,
        name: str,
        function: Callable[[T], R],
        items: Sequence[T],
        *,
        tracks: Callable[[T], int] = lambda _: 0,
        task_each: bool = False,
    ) -> list[R]:
        """`function` of each item, in order. `tracks` says how much progress an item makes."""
        if not items:
            return []
        slots = self.slots
        tasks = len(items) if task_each else min(len(items), max(_TASKS_PER_SLOT * slots, len(items) // 8))
        jobs = 1 if self.is_driver else max(1, min(len(pickled(items)) // _JOB_BYTES, int(tasks) // slots))
        parts = [items[len(items) * job // jobs : len(items) * (job + 1) // jobs] for job in range(jobs)]
        results: list[R] = []
        with self.stage(name, sum(map(tracks, items))) as stage:
            started = (stage.submit(function, part, tracks=tracks, tasks=int(-(-tasks // jobs))) for part in parts)
            running = next(started)
            for following in started:
                results += stage.result(running)
                running = following
            return results + stage.result(running)

    def spread(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The builtin `map`, on executors."""
        tasks = list(items)
        return iter(self.for_work(is_brief=len(tasks) == 1).map("list", function, tasks))

    def for_every_slot(self, frame: "DataFrame", key: str) -> "DataFrame":
        """`frame`, shuffled by its column `key` if it has too few partitions. A small file or a JDBC query has one."""
        is_narrow = self._controls.leaves_slots_idle(frame)
        return frame.repartition(_TASKS_PER_SLOT * self.slots, key) if is_narrow else frame

    def _stages(self, name: str) -> Callable[[Callable[[int], None]], "Stage | DriverStage"]:
        from sparkgenre.execution.stage import Stage

        return partial(Stage, name, self.start(), self._controls)

    @property
    def _is_unstarted_local(self) -> bool:
        return self._session is None and would_start_locally()

    @property
    def _on_this_machine(self) -> bool:
        return self._is_unstarted_local or self._controls.on_this_machine

    @cached_property
    def _controls(self) -> "Classic | Connect":
        from sparkgenre.execution.controls import controls_of

        return controls_of(self.start())


class _Driver(Cluster):
    """The same calls, carried out in this process."""

    is_driver = True
    slots = 1
    _on_this_machine = True

    def _stages(self, name: str) -> type[DriverStage]:
        return DriverStage
