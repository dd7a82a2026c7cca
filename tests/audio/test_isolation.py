import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import sparkgenre
from sparkgenre.audio import isolation
from sparkgenre.audio.decode import decode
from sparkgenre.errors import InputError, SparkgenreError
from tests.messy import music, write_audio


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Five minutes: more than a socket holds, so the child is still at work after the first block."""
    return write_audio(tmp_path_factory.mktemp("audio") / "a.wav", np.tile(music(30), 10), tags={"genre": "Dub"})


@pytest.fixture
def file(path):
    with path.open("rb") as file:
        yield file


def idle_child(file):
    assert isolation.tags(file).genres == ("Dub",)
    return psutil.Process(isolation._thread.idle[-1]._process.pid)


def status(file):
    decoding = isolation.decode(file)
    return len(list(decoding)), decoding.outcome.status


@pytest.mark.parametrize("max_blocks", [None, 2])
def test_the_child_gives_what_this_process_would(file, max_blocks):
    here, there = decode(file, max_blocks=max_blocks), isolation.decode(file, max_blocks=max_blocks)
    for ours, theirs in zip(list(here), list(there), strict=True):
        assert ours.start_s == theirs.start_s
        np.testing.assert_array_equal(ours.samples, theirs.samples)
    assert here.outcome == there.outcome


def test_one_single_threaded_child_serves_many_files_and_keeps_none_open(file):
    child = idle_child(file)
    descriptors = child.num_fds()
    for _ in range(5):
        with tempfile.TemporaryFile() as empty:
            assert isolation.tags(empty)[:2] == ("unreadable", "the file is empty")
    assert status(file) == (10, "ok")
    assert idle_child(file) == child
    assert child.num_threads() == 1
    assert child.num_fds() <= descriptors + 1


def test_an_unnamed_file_needs_no_flush_and_keeps_its_position(tmp_path):
    content = write_audio(tmp_path / "a.mp3", music(1.5), bit_rate=16_000).read_bytes()
    with tempfile.TemporaryFile() as file:
        file.write(content)
        assert status(file) == (1, "ok")
        assert os.lseek(file.fileno(), 0, os.SEEK_CUR) == len(content)


def test_a_file_that_cannot_be_read_is_unavailable_and_the_child_lives(path):
    with path.open("ab") as write_only:
        outcome = isolation.tags(write_only)
    assert (outcome.status, outcome.decoder_died) == ("unavailable", False)


@pytest.mark.parametrize(
    ("blow", "reason"), [(signal.SIGKILL, "crashed (Killed"), (signal.SIGSTOP, "no progress for 1 s")]
)
def test_a_killed_or_stopped_child_costs_one_track(file, monkeypatch, blow, reason):
    child = idle_child(file)
    decoding = isolation.decode(file)
    with monkeypatch.context() as patch:
        patch.setenv(isolation.TIMEOUT_VARIABLE, "1")
        next(decoding)
    child.send_signal(blow)
    list(decoding)
    assert (decoding.outcome.status, decoding.outcome.decoder_died) == ("unavailable", True)
    assert reason in decoding.outcome.reason
    assert not child.is_running()
    assert status(file) == (10, "ok")


def test_a_child_that_died_while_idle_costs_no_track(file):
    idle_child(file).kill()
    assert status(file) == (10, "ok")


def test_abandoning_a_track_ends_its_child_and_spares_the_next(file):
    child = idle_child(file)
    for _ in isolation.decode(file):
        break
    assert not child.is_running()
    assert status(file) == (10, "ok")


def test_requests_may_overlap_in_one_thread_and_across_threads(file):
    first = isolation.decode(file)
    next(first)
    assert isolation.tags(file).genres == ("Dub",)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(status, [file] * 3)) == [(10, "ok")] * 3
    assert len(list(first)) == 9


def test_a_child_that_cannot_start_is_not_the_tracks_fault(file, tmp_path, monkeypatch):
    (tmp_path / "av.py").write_text("raise ImportError('no FFmpeg here')")
    monkeypatch.syspath_prepend(tmp_path)
    with ThreadPoolExecutor(1) as pool, pytest.raises(SparkgenreError, match=r"could not start.*no FFmpeg here"):
        pool.submit(status, file).result()


def test_a_wrong_time_out_is_named(file, monkeypatch):
    monkeypatch.setenv(isolation.TIMEOUT_VARIABLE, "soon")
    with pytest.raises(InputError, match=isolation.TIMEOUT_VARIABLE):
        isolation.tags(file)


WORKER = """
import os, sys
sys.path.insert(0, sys.argv[1])
from sparkgenre.audio import isolation
assert ".zip" in isolation.__file__
file = open(sys.argv[2], "rb")
def child():
    assert isolation.tags(file).genres == ("Dub",)
    return isolation._thread.idle[-1]._process.pid
first = child()
if not os.fork():
    os.close(0), os.close(1)
    sys.exit(child() == first)
assert os.wait()[1] == 0 and child() == first and "av" not in sys.modules
print(first, flush=True)
input()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a stopped process with its parent")
def test_a_zipped_and_forked_worker_has_its_own_child_which_dies_with_it_even_when_stopped(path, tmp_path):
    archive = shutil.make_archive(tmp_path / "code", "zip", Path(sparkgenre.__file__).parents[1], "sparkgenre")
    command = [sys.executable, "-c", WORKER, archive, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as worker:
        child = psutil.Process(int(worker.stdout.readline()))
        child.suspend()
        exit_notice = os.pidfd_open(child.pid)
        worker.kill()
    assert select.select([exit_notice], [], [], 10)[0]
    os.close(exit_notice)
