"""A run as a folder of files, and back."""

import os
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from orchestrator import saving_tables
from orchestrator.planning import prepare
from orchestrator.result import Result
from orchestrator.saving_files import write_csv
from orchestrator.saving_folder import Folder, read_json, read_manifest
from orchestrator.saving_scenario import NETWORK, Replay, replay_of
from orchestrator.scenario import Scenario
from orchestrator.scenario_file import anchored
from orchestrator.validation import ScenarioError, nearest
from topologies import read_topology

NODES, HISTORY, REPORT, FIGURES = "nodes.csv", "history.csv", "report.html", "figures"


def stems(protocols: Sequence[str]) -> list[str]:
    """A distinct word for each protocol, safe in a file's name."""
    found: list[str] = []
    for protocol in protocols:
        stem = re.sub(r"\W", "_", protocol.rpartition(":")[2].lower(), flags=re.ASCII)[:60]
        found.append(f"{stem}-{len(found) + 1}" if stem in found else stem)
    return found


def result_files(protocols: Sequence[str]) -> list[str]:
    return [f"result-{stem}.json" for stem in stems(protocols)]


def names_of(protocols: Sequence[str], replay: Replay) -> list[str]:
    """The files that a run may save."""
    kinds = ("estimates", "bytes", "traffic", "regions")
    figures = ["network", *(f"{stem}-{kind}" for stem in stems(protocols) for kind in kinds)]
    return [NODES, HISTORY, REPORT, *replay.names, *result_files(protocols), *(f"{FIGURES}/{it}.svg" for it in figures)]


def save(folder: Folder, results: Sequence[Result], replay: Replay) -> None:
    """`results` are those of the replay's jobs, or of the first few if the run was cut short."""
    with _uninterrupted(), folder.writing("run") as draft:
        replay.write(draft)
        names = result_files([result.protocol for result in results])
        for place, (result, name) in enumerate(zip(results, names, strict=True)):
            fields = msgspec.structs.asdict(result) | result.extras
            fields |= {"scenario": replay.settings[place], "place": place}
            document = {key: value for key, value in fields.items() if key not in ("extras", "graph", "replay")}
            (draft / name).write_bytes(msgspec.json.encode(document) + b"\n")
        write_csv(draft / NODES, *saving_tables.node_table(results))
        write_csv(draft / HISTORY, *saving_tables.history_table(results))


def save_one(result: Result, path: str | os.PathLike[str], overwrite: bool) -> None:
    from orchestrator.report.page import write_report

    replay = result.replay or replay_of([prepare(result.scenario, result.graph)])
    with Folder(path, overwrite, names_of([result.protocol], replay)) as folder:
        save(folder, [result], replay)
        write_report(folder, [result])


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """An impatient second Ctrl-C waits until the result is safe."""
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: held.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if held:
        signal.raise_signal(held[0])


def load(path: str | os.PathLike[str]) -> list[Result]:
    """The results in a folder, in the order that they ran. None of the folder's code is run."""
    folder = Path(path).expanduser().absolute()
    manifest = read_manifest(folder)
    if manifest.kind != "run":
        raise ScenarioError(f"{path} holds a {manifest.kind}, not a run: open it with `gossiplab report`")
    names = [name for name in manifest.files if re.fullmatch(r"result-[\w-]+\.json", name)]
    if not names:
        raise ScenarioError(f"the manifest in {path} lists no result: restore it")
    network = read_topology(folder / NETWORK)
    results = []
    for name in names:
        document: dict[str, Any] = read_json(folder / name, dict)
        try:
            place, settings = document.pop("place"), document.pop("scenario")
            settings = anchored(settings | {"protocol": [settings["protocol"]]}, folder)
            scenario = Scenario(settings.pop("protocol")[0], **settings)
            extras = {key: document.pop(key) for key in list(document) if key not in Result.__struct_fields__}
            result = msgspec.convert(document | {"scenario": scenario, "graph": network, "extras": extras}, Result)
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise ScenarioError(
                f"{folder / name} is damaged ({error}): restore it, or run its scenario again"
            ) from None
        if tuple(node.name for node in result.nodes) != network.names:
            raise ScenarioError(f"{folder / NETWORK} does not have the nodes of {name}: restore it")
        results.append((place, result))
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


def load_one(path: str | os.PathLike[str], protocol: str | None) -> Result:
    results = load(path)
    if protocol is None and len(results) == 1:
        return results[0]
    for result in results:
        if protocol in (result.protocol, result.protocol.rpartition(":")[2]):
            return result
    cause = "holds several results" if protocol is None else f"holds no result of {protocol!r}"
    raise ScenarioError(f"{path} {cause}: for `protocol`, {nearest('', [each.protocol for each in results])}")
