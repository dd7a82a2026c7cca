import numpy as np
import pyarrow as pa

from sparkgenre.execution.driver_stage import DriverStage
from sparkgenre.tagging.tagger import cut_by_bytes
from sparkgenre.tagging.tasks import balanced_tasks, one_ahead


def test_long_files_start_first_and_alone():
    sizes = np.array([4 << 20] * 100 + [400 << 20] + [4 << 20] * 100)
    tasks = balanced_tasks(sizes, slots=4)
    assert tasks[0] == [100]
    assert sorted(row for task in tasks for row in task) == list(range(201))


def test_a_chunk_is_cut_by_bytes_and_loses_no_track():
    chunks = cut_by_bytes(pa.table({"size": [6, None, 6, 30, 1, 1]}), 10)
    assert [chunk["size"].to_pylist() for chunk in chunks] == [[6, None, 6], [30], [1, 1]]


def test_the_first_job_runs_alone_and_then_two_run_while_a_result_is_used():
    stage, started = DriverStage(lambda done: None), []

    def start(number):
        started.append(number)
        return stage.submit(lambda _: len(started), [number], tracks=abs, tasks=1)

    seen = [(while_running, len(started)) for (while_running,) in one_ahead(stage, map(start, range(5)))]
    assert seen == [(1, 3), (3, 4), (4, 5), (5, 5), (5, 5)]
