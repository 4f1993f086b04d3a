import os
import signal
import sys
import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tlsdl.compute import workers as module
from tlsdl.compute.workers import Workers, checkpoint
from tlsdl.errors import InputError


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(module, "count_cores", lambda: 4)


def blas_threads(_=None):
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def test_n_jobs_counts_as_in_joblib(four_cores):
    assert [Workers(n).n_jobs for n in (None, -1, -2, -9, 2, 99)] == [4, 4, 3, 1, 2, 4]
    for n_jobs in 0, 1.5:
        with pytest.raises(InputError, match="n_jobs"):
            Workers(n_jobs)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_affinity_bounds_the_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert Workers().n_jobs == Workers(8).n_jobs == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_values_come_in_order_with_few_under_way(four_cores):
    started = []

    def task(item):
        started.append(item)
        time.sleep(0.001 * (item % 3))
        return item

    with Workers(3) as workers:
        for position, value in enumerate(workers.map(task, iter(range(40)), "")):
            assert value == position and len(started) <= position + 6
        assert list(workers.map(task, [], "")) == []
        assert list(workers.map(lambda n: sum(workers.map(task, range(n), "")), range(9), ""))[-1] == 28


def test_threads_and_blas_share_n_jobs(four_cores):
    import scipy.linalg  # noqa: F401

    with threadpool_limits(6):
        with Workers(4) as workers:
            assert [set(workers.map(blas_threads, range(count), "")) for count in (1, 2, 9)] == [{4}, {2}, {1}]
            assert blas_threads() == 4
        assert blas_threads() == 6
    with threadpool_limits(1), Workers(4):
        assert blas_threads() == 1


def test_fewer_tasks_run_at_once_where_memory_is_short(four_cores, monkeypatch):
    monkeypatch.setattr(module, "memory_limit", lambda: 1000)
    running, together = set(), threading.Barrier(2, timeout=20)

    def task(item):
        running.add(item)
        together.wait()
        time.sleep(0.005)
        count = len(running)
        running.remove(item)
        return count

    with Workers(4) as workers:
        workers.item_bytes = 220
        assert max(workers.map(task, range(10), "")) == 2


@pytest.mark.parametrize("failure", [InputError, KeyboardInterrupt])
def test_a_failure_or_ctrl_c_stops_the_other_tasks(failure, four_cores):
    other_started, other_stopped, finished = threading.Event(), threading.Event(), []

    def task(item):
        if item == 0:
            other_started.wait(20)
            if failure is InputError:
                raise InputError("bad file")
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            for _ in range(2000):
                other_started.set()
                time.sleep(0.01)
                checkpoint()
            finished.append(item)
        finally:
            other_stopped.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(failure), Workers(2) as workers:
            list(workers.map(task, range(50), ""))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert other_stopped.wait(20) and not finished


@pytest.mark.parametrize(("progress", "terminal"), [(True, True), (True, False), (False, True)])
def test_bars_are_drawn_only_on_a_terminal(progress, terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with Workers(1, progress=progress) as workers:
        assert list(workers.map(abs, [-1, 2], "Reading [b]")) == [1, 2]
    assert ("Reading [b]" in capsys.readouterr().err) == (progress and terminal)
