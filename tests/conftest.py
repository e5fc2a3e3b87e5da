import os
import subprocess
import sys

import pytest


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
