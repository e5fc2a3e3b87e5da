"""A scenario that replays from its own folder: the network, the data and the user's code travel with it."""

import ast
import base64
import sys
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from orchestrator.lineup import DATA_KEYS
from orchestrator.planning import Job
from orchestrator.scenario_file import CLUSTER_KEYS, anchored_command
from orchestrator.tasks import BUILT_IN
from topologies import Network, Table, write_network

SCENARIO, NETWORK = "scenario.toml", "network.json"
_NETWORK_KEYS = ("nodes", "radius", "topology", "positions", "network_seed")
# A replay must not write over the result, and needs no cluster to reach the same digest.
_LEFT_OUT = (*_NETWORK_KEYS, *DATA_KEYS, *CLUSTER_KEYS, "out", "overwrite", "trace")
_OUR_PACKAGES = ["nodeagent", "orchestrator", "topologies"]


@dataclass(frozen=True)
class Replay:
    """Each job's settings and the files that they name, as they were when the jobs were planned."""

    network: Network
    settings: list[dict[str, Any]]
    files: dict[str, bytes]

    @property
    def names(self) -> list[str]:
        return [SCENARIO, NETWORK, *self.files]

    def write(self, folder: Path) -> None:
        write_network(self.network, folder / NETWORK)
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        merged = {key: value for own in self.settings for key, value in own.items()}
        if len(self.settings) > 1:
            merged["protocol"] = [own["protocol"] for own in self.settings]
        if "params" in merged:
            merged["params"] = {key: value for own in self.settings for key, value in own.get("params", {}).items()}
        heading = "# `gossiplab run` on this file replays the saved run. Paths count from this folder.\n"
        (folder / SCENARIO).write_text(heading + tomli_w.dumps(merged), encoding="utf-8")


def replay_of(jobs: Sequence[Job]) -> Replay:
    """The jobs are of one network."""
    files: dict[str, bytes] = {}
    return Replay(jobs[0].network, [_settings(job, files) for job in jobs], files)


def _settings(job: Job, files: dict[str, bytes]) -> dict[str, Any]:
    scenario = job.scenario
    own = {key: value for key, value in scenario.changes().items() if key not in _LEFT_OUT}
    settings = {"protocol": None, "topology": NETWORK, "seed": scenario.seed} | own
    if scenario.agent:
        settings["agent"] = {node: anchored_command(command, Path()) for node, command in scenario.agent.items()}
    if not (isinstance(scenario.protocol, str) and scenario.protocol in BUILT_IN):
        settings["protocol"] = _carry_protocol(job, files)
        if scenario.data is not None:
            settings["data"] = "data.msgpack"
            files["data.msgpack"] = msgspec.msgpack.encode(job.task.data)
    elif scenario.response is not None:
        settings |= _carry_table(job, files)
    return _for_toml(msgspec.to_builtins(settings, str_keys=True, enc_hook=_plain))  # type: ignore[no-any-return]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _for_toml(value: Any) -> Any:
    """TOML has no null, but the word is read as one."""
    if isinstance(value, dict):
        return {key: _for_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_toml, value))
    return "null" if value is None else value


def _carry_table(job: Job, files: dict[str, bytes]) -> dict[str, Any]:
    """The records of sps, as JSON columns: CSV could not keep every name both exact and safe to open."""
    scenario, names = job.scenario, job.network.names
    dataset = job.task.dataset  # type: ignore[attr-defined]
    regressors = list(dataset.names[scenario.intercept :])
    response = _unused(scenario.response if isinstance(scenario.response, str) else "y", regressors)
    values = [*dataset.regressors.T[int(scenario.intercept) :].tolist(), dataset.measurements.tolist()]
    columns = dict(zip([*regressors, response], values, strict=True))
    settings = {"data": "data.json", "response": response, "regressors": regressors, "intercept": scenario.intercept}
    ids = [names[owner] for owner in dataset.owners]
    if Table.from_columns({"id": ids}).texts("id") == ids:
        settings["id"] = _unused("node", list(columns))
        columns = {settings["id"]: ids} | columns
    else:
        # No cell can hold these names, so the rows went to the nodes in turn. Empty rows keep the turns.
        rows: list[int | None] = []
        for row, owner in enumerate(dataset.owners):
            rows += [*[None] * ((owner - len(rows)) % len(names)), row]
        columns = {name: [None if row is None else own[row] for row in rows] for name, own in columns.items()}
    files["data.json"] = msgspec.json.encode(columns)
    return settings


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def _carry_protocol(job: Job, files: dict[str, bytes]) -> str:
    protocol, name = job.scenario.protocol, job.task.protocol.__name__
    if not isinstance(protocol, str) or protocol.startswith("__main__:"):
        # A script or a notebook would do more than define the class if it were run again.
        text = "\n".join(textwrap.wrap(base64.b64encode(job.task.code or b"").decode(), 100))
        version = ".".join(map(str, sys.version_info[:2]))
        source = (
            f'"""{name}, as Python {version} pickled it. Other versions may not load it."""\n\n'
            f'import base64\nimport pickle\n\nSaved = pickle.loads(base64.b64decode("""\n{text}\n"""))\n'
        )
        return f"{_add(files, {'pickled.py': source.encode()})}/pickled.py:Saved"
    home, _, name = protocol.rpartition(":")
    if home.endswith(".py"):
        path = Path(home).absolute()
        root, entry, sources = path.parent, path.name, {}
    else:
        path = Path(sys.modules[home].__file__ or "")
        if home.partition(".")[0] in _OUR_PACKAGES or {"site-packages", "dist-packages"} & set(path.parts):
            return protocol
        root, entry = path.parents[home.count(".") + (path.stem == "__init__")], f"use_{home.replace('.', '_')}.py"
        sources = {entry: f"from {home} import {name}\n".encode()}
    _collect(path, root, sources)
    return f"{_add(files, sources)}/{entry}:{name}"


def _collect(path: Path, root: Path, sources: dict[str, bytes]) -> None:
    """Add a source file, with its packages and all that it imports from under `root`."""
    name = path.relative_to(root)
    if name.as_posix() in sources or name.parts[0] in _OUR_PACKAGES or not path.is_file():
        return
    sources[name.as_posix()] = path.read_bytes()
    modules = [root / package for package in name.parents[:-1]]
    with suppress(SyntaxError):  # The run has not imported such a file.
        for node in ast.walk(ast.parse(sources[name.as_posix()])):
            if isinstance(node, ast.Import):
                modules += [root.joinpath(*alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level < len(name.parts):
                base = path.parents[node.level - 1] if node.level else root
                module = base.joinpath(*(node.module or "").split("."))
                modules += [module, *(module / alias.name for alias in node.names)]
    for module in modules:
        _collect(module / "__init__.py", root, sources)
        _collect(module.with_suffix(".py"), root, sources)


def _add(files: dict[str, bytes], sources: dict[str, bytes]) -> str:
    """Put the sources in the first folder where no other file has one of their names."""
    folder = "protocols"
    while any(files.get(f"{folder}/{name}", content) != content for name, content in sources.items()):
        folder += "_"
    files.update({f"{folder}/{name}": content for name, content in sources.items()})
    return folder
