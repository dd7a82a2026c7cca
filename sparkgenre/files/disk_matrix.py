"""A matrix in an unnamed temporary file, for training sets that should not be held in memory."""

import os
import tempfile
from copy import copy
from typing import Any

import numpy as np

from sparkgenre.files.faults import writing_to

_MAX_READ_BYTES = 1 << 30  # Linux cuts a read short at 2 GiB, without an error


class DiskMatrix:
    """Int8 rows, indexed like an array by a slice or by row numbers. `matrix[:, columns]` and `subset` read nothing.

    It is not a memory map, whose pages would count against a container's limit.
    """

    def __init__(self, rows: int, width: int) -> None:
        self._file = tempfile.TemporaryFile(prefix="sparkgenre-")  # noqa: SIM115 - closed with its last user
        self._width, self._rows, self._columns = width, np.arange(rows), range(width)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), len(self._columns)

    def __len__(self) -> int:
        return len(self._rows)

    def subset(self, rows: np.ndarray) -> "DiskMatrix":
        view = copy(self)
        view._rows = self._rows[rows]
        return view

    def __setitem__(self, rows: np.ndarray, values: np.ndarray) -> None:
        values = np.ascontiguousarray(values, np.int8)
        with writing_to(None):
            for offset, run in self._runs(rows):
                self._file.seek(offset)
                self._file.write(values[run].data)
            self._file.flush()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            view = self.subset(index[0])
            view._columns = self._columns[slice(index[1].start, index[1].stop)]
            return view
        values = np.empty((len(self._rows[index]), self._width), np.int8)
        for offset, run in self._runs(index):
            os.preadv(self._file.fileno(), [values[run].data], offset)
        return values[:, self._columns.start : self._columns.stop]

    def _runs(self, index: Any) -> list[tuple[int, slice]]:
        """The file offset of each run of consecutive rows, and its place among the rows asked for."""
        rows = self._rows[index]
        is_start = np.diff(rows, prepend=-2) != 1
        is_start[:: _MAX_READ_BYTES // self._width] = True
        starts = np.flatnonzero(is_start).tolist()
        return [
            (int(rows[a]) * self._width, slice(a, b)) for a, b in zip(starts, [*starts[1:], len(rows)], strict=False)
        ]
