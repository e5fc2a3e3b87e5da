"""A progress line on a terminal, for runs that last long enough to need one."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from orchestrator.engines.base import Progress, Watch
from orchestrator.validation import printable

QUIET_S = 1.0


@contextmanager
def watching(label: str) -> Iterator[Watch]:
    began_s = time.monotonic()
    shown: list[Any] = []
    with ExitStack() as stack:

        def watch(progress: Progress) -> None:
            elapsed_s = time.monotonic() - began_s
            if elapsed_s < QUIET_S or not sys.stderr.isatty():
                return
            from rich.console import Console
            from rich.text import Text

            if not shown:
                shown.append(stack.enter_context(Console(stderr=True).status("")))
            launched, ended, total, tick = progress
            state = f"tick {tick:,}, {ended:,} of {total:,} ended" if tick else f"{launched:,} of {total:,} started"
            shown[0].update(Text(f"{printable(label)}: {state}, {elapsed_s:.0f} s"))

        yield watch
