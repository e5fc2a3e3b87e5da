import os
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

# The same examples in every run, and no verdict that depends on speed.
settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# These would make the commands colour or wrap their output, or take a pipe for a terminal.
TERMINAL_SETTINGS = "COLUMNS", "LINES", "FORCE_COLOR", "NO_COLOR", "PYTHON_COLORS", "TTY_COMPATIBLE", "TTY_INTERACTIVE"


def pytest_configure():
    for name in TERMINAL_SETTINGS:
        os.environ.pop(name, None)
    # A background job ignores SIGINT and one under nohup SIGHUP, and so would every command that the tests signal.
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL, signal.SIGTERM: signal.SIG_DFL}
    for number, handler in usual.items():
        signal.signal(number, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, usual)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    _refuse_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _refuse_skip(report)
    return report


def _refuse_skip(report):
    """`.ci/run` installs all that any test needs, so a skip there hides a fault."""
    if report.skipped and os.environ.get("GOSSIPLAB_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped where nothing may be: {report.longrepr}"


@pytest.fixture
def gossiplab(tmp_path):
    """Run the command in an empty folder."""

    def call(*arguments, **environment):
        command = [sys.executable, "-m", "orchestrator", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | environment)

    return call
