"""A stage that runs on the driver, for work that would be done before Spark had started."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from sparkgenre.execution.worker import task_threads

T = TypeVar("T")
R = TypeVar("R")


class DriverStage:
    """Has the calls of `Stage`. A job runs when its result is asked for."""

    def __init__(self, show: Callable[[int], None]) -> None:
        self._show, self._done = show, 0
        self._waiting: dict[Future, tuple[Callable, Sequence, Callable]] = {}

    def submit(
        self, function: Callable[[T], R], items: Sequence[T], *, tracks: Callable[[T], int], tasks: int
    ) -> Future[list[R]]:
        future: Future[list[R]] = Future()
        self._waiting[future] = function, items, tracks
        return future

    def result(self, future: Future[list[R]]) -> list[R]:
        (function, items, tracks), results = self._waiting.pop(future), []
        with task_threads():
            for item in items:
                results.append(function(item))
                self._done += tracks(item)
                self._show(self._done)
        return results

    def close(self) -> None:
        self._waiting.clear()
