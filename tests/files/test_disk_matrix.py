import os

import numpy as np

from sparkgenre.files import disk_matrix


def test_more_rows_than_the_system_reads_at_once_arrive_whole(monkeypatch):
    preadv = os.preadv
    monkeypatch.setattr(os, "preadv", lambda file, buffers, at: preadv(file, [buffers[0].cast("B")[:64]], at))
    monkeypatch.setattr(disk_matrix, "_MAX_READ_BYTES", 32)
    values = np.random.default_rng(0).integers(-128, 128, (50, 7), np.int8)
    matrix = disk_matrix.DiskMatrix(50, 7)
    matrix[np.arange(50)] = values
    np.testing.assert_array_equal(matrix[:], values)
