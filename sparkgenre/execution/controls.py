"""Watching and stopping jobs, and counting cores: all that differs between classic Spark and Spark Connect."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

R = TypeVar("R")

_CANCELLED = ("SPARK_JOB_CANCELLED", "OPERATION_CANCELED", "INVALID_HANDLE.OPERATION_ABANDONED")
_RECOUNT_S = 60
_MOST_SLOTS = 100_000


def controls_of(session: SparkSession) -> "Classic | Connect":
    return Classic(session) if type(session).__module__ == SparkSession.__module__ else Connect(session)


class Classic:
    def __init__(self, session: SparkSession) -> None:
        self._session, self._context = session, session.sparkContext

    @property
    def on_this_machine(self) -> bool:
        return str(self._context.master).partition("[")[0] == "local"

    @property
    def slots(self) -> int:
        return self._context.defaultParallelism

    def leaves_slots_idle(self, frame: DataFrame) -> bool:
        """Counting partitions would run a query's shuffles, so one that has any is left as it is."""
        if frame.isStreaming or "Exchange" in frame._jdf.queryExecution().executedPlan().toString():  # not in Python
            return False
        return frame.rdd.getNumPartitions() < self.slots

    def in_callers_group(self, function: Callable[[], R]) -> Callable[[], R]:
        """`function` for another thread, whose jobs then have this thread's group, tags and pool."""
        inherit: Any = pyspark.inheritable_thread_target
        return (inherit if pyspark.__version__.startswith("3.") else inherit(self._session))(function)

    @contextmanager
    def tagged(self, tag: str) -> Iterator[None]:
        self._context.addJobTag(tag)
        try:
            yield
        finally:
            self._context.removeJobTag(tag)

    def tasks_done(self, tag: str) -> int:
        tracker = self._context.statusTracker()
        jobs = map(tracker.getJobInfo, self._context._jsc.sc().statusTracker().getJobIdsForTag(tag))  # not in Python
        stages = (tracker.getStageInfo(stage) for job in jobs if job for stage in job.stageIds)
        return sum(stage.numCompletedTasks for stage in stages if stage)

    def cancel(self, tag: str) -> None:
        self._context.cancelJobsWithTag(tag)

    def task_failed(self, error: Exception) -> bool:
        """Whether a job ended because of a task. A cancelled job's exception has no cause."""
        java = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
        return java is not None and java.getCause() is not None


class Connect:
    on_this_machine = False  # even a server on localhost may be in a container

    def __init__(self, session: SparkSession) -> None:
        self._session: Any = session
        self._slots, self._recount_at = 0, 0.0
        self._tasks_done: dict[str, int] = {}

    @property
    def slots(self) -> int:
        """A range has one partition for each slot. Asking takes a job, so the answer is kept for a while."""
        if not self._slots or time.monotonic() > self._recount_at:
            self._slots = self._session.range(_MOST_SLOTS).select(sql.spark_partition_id()).tail(1)[0][0] + 1
            self._recount_at = time.monotonic() + _RECOUNT_S
        return self._slots

    def leaves_slots_idle(self, frame: DataFrame) -> bool:
        return False  # a client cannot count partitions without running the whole query

    def in_callers_group(self, function: Callable[[], R]) -> Callable[[], R]:
        tags = set(self._session.getTags())

        def with_tags() -> R:
            for tag in tags:
                self._session.addTag(tag)
            return function()

        return with_tags

    @contextmanager
    def tagged(self, tag: str) -> Iterator[None]:
        thread = threading.current_thread()

        def note(stages: Any, **_: object) -> None:
            if threading.current_thread() is thread:  # every query of the session reports, each in its own thread
                self._tasks_done[tag] = sum(stage.num_completed_tasks for stage in stages or ())

        reports = hasattr(self._session, "registerProgressHandler")  # from Spark 4
        self._session.addTag(tag)
        if reports:
            self._session.registerProgressHandler(note)
        try:
            yield
        finally:
            if reports:
                self._session.removeProgressHandler(note)
            self._session.removeTag(tag)
            self._tasks_done.pop(tag, None)

    def tasks_done(self, tag: str) -> int:
        return self._tasks_done.get(tag, 0)

    def cancel(self, tag: str) -> None:
        self._session.interruptTag(tag)

    def task_failed(self, error: Exception) -> bool:
        if not isinstance(error, PySparkException):
            return False
        return getattr(error, "getCondition", error.getErrorClass)() not in _CANCELLED
