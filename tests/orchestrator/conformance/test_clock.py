import subprocess
import sys
from types import SimpleNamespace

import pytest

from orchestrator.conformance import clock


@pytest.mark.parametrize(
    ("busy_percent", "own_cpu_s", "counted_s"),
    [(50, 0, 20), (100, 40, 20), (100, 5, 5), (100, 0, 2)],
    ids=["a processor is idle", "busy with the suite", "busy with other work", "busy while the program hangs"],
)
def test_twenty_seconds_count_for_less_only_if_other_work_took_them(monkeypatch, busy_percent, own_cpu_s, counted_s):
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=iter([100, 120]).__next__))
    monkeypatch.setattr(clock, "_own_cpu_s", iter([1, 1 + own_cpu_s]).__next__)
    monkeypatch.setattr(clock, "_busy_percent", lambda: busy_percent)
    assert clock.Clock().now_s() == counted_s


def test_the_work_of_a_program_is_the_suites_own():
    work = "import time\nwhile time.process_time() < 0.5: pass\nprint(flush=True); input()"
    script = f"""
import subprocess, sys
from orchestrator.conformance.clock import _own_cpu_s
before_s = _own_cpu_s()
program = subprocess.Popen([sys.executable, "-c", {work!r}], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
program.stdout.readline()
print(_own_cpu_s() - before_s)
program.communicate(b"\\n")
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) > 0.3
