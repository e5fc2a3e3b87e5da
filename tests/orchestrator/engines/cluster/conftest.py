import contextlib
import runpy
import time
from pathlib import Path

import pytest

_LAN = runpy.run_path(str(Path(__file__).with_name("lan.py")))


@pytest.fixture
def lan(tmp_path_factory):
    if obstacle := _LAN["obstacle"]():
        pytest.skip(obstacle)
    with contextlib.closing(_LAN["Lan"](tmp_path_factory.mktemp("lan"))) as made:
        made.build()
        yield made


@pytest.fixture
def wait_until():
    """For what gives no event, such as the end of a process that is not our child."""

    def wait(is_so, deadline_s):
        while not is_so() and time.monotonic() < deadline_s:
            time.sleep(0.1)

    return wait
