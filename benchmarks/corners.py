"""Every feature at one size and at ten times that: `python benchmarks/corners.py [ROW...]`.

A ROW is a name from `--list` or its start, such as `fault`. Runs are simulated unless the row says otherwise.
"""

import json
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import cloudpickle
import tables
from features import FEATURES, Feature, NetworkFile
from measuring import GOSSIPLAB, Failed, measure, require

GROWTH = 10
# A unit of work that costs this many times more at the larger size is shown in bold.
SUSPECT = 2


def time_calls(job: str) -> None:
    """In a process of its own. The first call pays for the imports, and its time is dropped."""
    feature, cases = pickle.loads(Path(job).read_bytes())
    timings = []
    for size, folder in cases:
        began_s = time.perf_counter()
        returned = feature.call(size, folder)
        timings.append((time.perf_counter() - began_s, feature.work(returned, size, folder)))
    print(json.dumps(timings[1:]))


def time_feature(feature: Feature, sizes: list[int], timeout_s: float, scratch: Path) -> list[str]:
    """The cells of a row. Every run gets a new folder, so that none resumes or replaces another."""

    def case(size: int) -> tuple[int, Path]:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        feature.prepare(size, folder)
        return size, folder

    commands = []
    for size, folder in map(case, sizes):
        measured = measure([GOSSIPLAB, *feature.command(size, folder)], timeout_s)
        commands.append((measured.wall_s, feature.work_printed(measured.stdout, size, folder)))

    (job := scratch / "job").write_bytes(cloudpickle.dumps((feature, [case(size) for size in (sizes[0], *sizes)])))
    calls = json.loads(measure([sys.executable, __file__, "--job", job], 2 * timeout_s).stdout.splitlines()[-1])
    (command_s, printed), (call_s, work) = zip(*commands, strict=True), zip(*calls, strict=True)
    require(printed == work, f"the command did {printed} of work, and Python {work}")

    unit_us = [1e6 * seconds / max(count, 1) for seconds, count in calls]
    growth = unit_us[-1] / unit_us[0]
    shown = "" if not feature.size else f"**{growth:.1f}×**" if growth > SUSPECT else f"{growth:.2f}×"
    return [_pair(command_s), _pair(call_s), _pair(work), f"{_pair(unit_us)} a {feature.unit}", shown]


def _pair(values: Any) -> str:
    return " → ".join(map(tables.figure, values))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("rows", nargs=-1, metavar="[ROW...]")
@click.option(
    "--networks",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder of your own network files. Each becomes a row own/NAME.",
)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiply every size.")
@click.option("--timeout", "timeout_s", default=60.0, help="Seconds for one command.")
@click.option("--list", "only_list", is_flag=True, help="Print the rows' names.")
@click.option("--job", hidden=True)
def main(
    rows: tuple[str, ...], networks: Path | None, scale: float, timeout_s: float, only_list: bool, job: str | None
) -> None:
    if job:
        return time_calls(job)
    files = sorted(filter(Path.is_file, networks.iterdir())) if networks else []
    features = [*FEATURES, *(NetworkFile(f"own/{file.name}", None, str(file)) for file in files)]
    for row in rows:
        if not any(feature.name.startswith(row) for feature in features):
            raise click.UsageError(f"no row starts with {row!r}: see --list")
    features = [feature for feature in features if feature.name.startswith(rows or "")]
    if only_list:
        return print(*(feature.name for feature in features), sep="\n")

    tables.machine()
    tables.head("Feature", "Size", "Command, s", "Python, s", "Work", "µs in Python", "Growth of that")
    failed = False
    for feature in features:
        small = max(3, round((feature.size or 0) * scale))
        sizes = [small, GROWTH * small] if feature.size else [small]
        with tempfile.TemporaryDirectory() as scratch:
            try:
                cells = time_feature(feature, sizes, timeout_s, Path(scratch))
            except (Failed, ValueError) as failure:
                cells, failed = [f"**failed**: {failure}", "", "", "", ""], True
        tables.row(feature.name, feature.size and f"{_pair(sizes)} {feature.counted}", *cells)
    sys.exit(failed)


if __name__ == "__main__":
    main()
