"""What commands show: progress on standard error, results on standard output."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

_LOG_INTERVAL_S = 30


@contextmanager
def progress(name: str, tracks: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal; in a scheduler's log, a line now and then."""
    if sys.stderr.isatty():
        with tqdm(desc=f"{name:8}", total=tracks, unit=" tracks") as bar:
            yield lambda done: bar.update(min(done, tracks) - bar.n)  # a retried task counts twice
        return
    started = shown = time.monotonic()

    def show(done: int, *, last: bool = False) -> None:
        nonlocal shown
        if last or time.monotonic() - shown >= _LOG_INTERVAL_S:
            shown = time.monotonic()
            note(f"{name}: {min(done, tracks):,} of {tracks:,} tracks in {shown - started:.0f} s")

    yield show
    show(tracks, last=True)


def note(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [["" if cell is None else _printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _printable(text: str) -> str:
    """A file's name or tag must not drive the terminal or forge a line of the log."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
