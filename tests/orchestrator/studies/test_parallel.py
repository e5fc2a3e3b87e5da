import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from orchestrator.engines.base import EngineError
from orchestrator.studies import parallel
from orchestrator.studies.parallel import local_pool, map_ordered


class Counting(ThreadPoolExecutor):
    calls = 0

    def submit(self, *args):
        self.calls += 1
        return super().submit(*args)


def test_a_closure_runs_in_other_processes_and_its_errors_come_back():
    offset = 7
    with local_pool() as pool:
        values = map_ordered(lambda x: (x + offset, os.getpid()), range(500), pool=pool)
        with pytest.raises(ZeroDivisionError):
            map_ordered(lambda x: 1 / x, range(-5, 5), pool=pool)
    assert [value for value, _ in values] == list(range(7, 507))
    pids = {pid for _, pid in values}
    assert os.getpid() not in pids
    assert not any(map(psutil.pid_exists, pids))


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_shared_pool_ends_cleanly_with_calls_outstanding(caplog):
    with local_pool(1) as (executor, _):
        pid = executor.submit(os.getpid).result()
        # Far more calls than the pool takes in at once.
        with pytest.raises(ValueError, match="non-negative"):
            map_ordered(time.sleep, [-1] + [30] * 50, pool=(executor, 20))
    assert not psutil.pid_exists(pid)
    assert "InvalidStateError" not in caplog.text


def test_quick_items_travel_in_chunks():
    with Counting(2) as executor:
        assert map_ordered(abs, range(20_000), pool=(executor, 2)) == list(range(20_000))
    assert executor.calls < 500


def test_items_that_a_chunk_had_no_time_for_run_exactly_once(monkeypatch):
    monkeypatch.setattr(parallel, "CHUNK_S", -1)
    done = []
    with Counting(2) as executor:
        map_ordered(done.append, range(100), pool=(executor, 2))
    assert sorted(done) == list(range(100))
    assert executor.calls == 100


def test_a_dead_worker_is_an_error_and_no_hang():
    with pytest.raises(EngineError, match="worker process died"):
        map_ordered(os._exit, [1])


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity on this system")
def test_affinity_limits_the_workers():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with local_pool() as (_, workers):
            assert workers == 1
    finally:
        os.sched_setaffinity(0, allowed)


UNGUARDED = """
from orchestrator.studies.parallel import map_ordered

def spin(_):
    print("busy", flush=True)
    while True:
        pass

map_ordered(spin, range(4))
"""


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_a_script_with_no_main_guard(tmp_path, number):
    (tmp_path / "script.py").write_text(UNGUARDED)
    with psutil.Popen([sys.executable, tmp_path / "script.py"], stderr=subprocess.PIPE) as launcher:
        assert any(b"busy" in line for line in launcher.stderr)
        children = launcher.children(recursive=True)
        assert children
        launcher.send_signal(number)
        launcher.communicate(timeout=30)  # The pipe ends when the last process that holds it does.
    deadline_s = time.monotonic() + 10
    while any(map(running, children)):
        assert time.monotonic() < deadline_s
        time.sleep(0.01)
