"""Scenario files: the fields of `Scenario` in TOML, with paths that count from the file."""

import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.scenario import KEYS, OPTIONS, Scenario, flag
from orchestrator.validation import ScenarioError, check_keys
from topologies import KINDS
from topologies.files import decode, read_bytes

_PATHS = [option.name for option in OPTIONS if option.metadata.get("path")]
_TABLES = ("params", "agent")
_DECODERS: dict[str, Any] = {".json": msgspec.json.decode, ".msgpack": msgspec.msgpack.decode}
_HEADINGS = {option.metadata["group"].lower() for option in OPTIONS}
CLUSTER_KEYS = tuple(option.name for option in OPTIONS if option.metadata["group"] == "Cluster")


def gather(targets: Sequence[str], options: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any], list[str]]:
    """What a command line asks for: the protocols, the other fields of their scenarios, and notices to print.

    `targets` are protocols and at most one scenario file. Protocols and options override the file's.
    """
    files = [target for target in targets if _is_file_name(target)]
    if len(files) > 1:
        raise ScenarioError(f"{files[0]} and {files[1]} are both scenario files: run one at a time")
    settings, notices = override(read(files[0]), options) if files else (dict(options), [])
    named = settings.pop("protocol", [])
    return [target for target in targets if target not in files] or named, settings, notices


def _is_file_name(target: str) -> bool:
    if (Path(target) / "scenario.toml").is_file() and target not in ("ems", "bas", "sps", "average"):
        raise ScenarioError(f"{target} is a folder: to run it again, give {Path(target) / 'scenario.toml'}")
    return target.lower().endswith(".toml")


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A file's settings, checked. `protocol`, if it is there, is a list."""
    text = decode(read_bytes(path), str(path))
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ScenarioError(
            f'{path} is not valid TOML ({error}): write key = value, with text in "straight quotes"'
        ) from None
    try:
        settings = _spelt_as_fields(document)
        if "protocol" in settings:
            settings["protocol"] = _protocols(settings["protocol"])
        checked = Scenario(**settings)
        for key in (*_PATHS, "topology"):
            if key != "data" and not isinstance(settings.get(key, ""), str | list if key == "positions" else str):
                raise ScenarioError(f"{key} cannot be {settings[key]!r}: give text in quotes")
        return anchored(
            settings | {key: getattr(checked, key) for key in _TABLES if key in settings}, Path(path).parent
        )
    except ScenarioError as error:
        raise ScenarioError(f"{path}: {error}") from None


def _spelt_as_fields(document: dict[str, Any]) -> dict[str, Any]:
    """A key may be spelt as its option is, with hyphens."""
    settings: dict[str, Any] = {}
    for key, value in document.items():
        if isinstance(value, dict) and key.lower() in _HEADINGS:
            raise ScenarioError(f"keys are not grouped under [{key}]: delete that line, and put them above any table")
        if (name := key.replace("-", "_")) in settings:
            raise ScenarioError(f"{name} is given twice: delete one")
        settings[name] = value
    check_keys(settings, KEYS, "key")
    return settings


def _protocols(value: Any) -> list[str]:
    protocols = [value] if isinstance(value, str) else value
    if not (isinstance(protocols, list) and protocols and all(isinstance(each, str) for each in protocols)):
        raise ScenarioError(f'protocol cannot be {value!r}: give a name or a list, such as ["ems", "bas"]')
    return protocols


def anchored(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The settings with their relative paths counted from `folder`, and with a saved run's data read in."""

    def place(path: str) -> str:
        return str(folder / Path(path).expanduser())

    def protocol(text: str) -> str:
        home, _, name = text.rpartition(":")
        return f"{place(home)}:{name}" if home.endswith(".py") else text

    placed = dict(settings)
    for key in (*_PATHS, "topology"):
        if isinstance(value := placed.get(key), str) and not (key == "topology" and _is_kind(value, folder)):
            placed[key] = place(value)
    if "protocol" in placed:
        placed["protocol"] = list(map(protocol, placed["protocol"]))
    if "agent" in placed:
        placed["agent"] = {node: anchored_command(command, folder) for node, command in placed["agent"].items()}
    if isinstance(data := placed.get("data"), str) and (decoder := _DECODERS.get(Path(data).suffix)):
        try:
            placed["data"] = decoder(read_bytes(data))
        except msgspec.DecodeError as error:
            raise ScenarioError(f"{data} is damaged ({error}): restore it") from None
    return placed


def _is_kind(topology: str, folder: Path) -> bool:
    """A bare word that names no file is left as it is, so that a misspelt kind gets its hint."""
    return topology in KINDS or (topology.isalpha() and not (folder / topology).exists())


def anchored_command(command: str, folder: Path) -> str:
    """A command whose words that name files in `folder` work from anywhere. A bare program stays one on the PATH."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command  # Planning refuses it, and says why.
    return shlex.join(
        str((folder / word).absolute()) if (place or "/" in word) and os.path.isfile(folder / word) else word  # noqa: PTH113
        for place, word in enumerate(words)
    )


def override(settings: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Options win, key by key within `params` and `agent`. The file's keys that they leave without effect go."""
    merged = {**settings, **options}
    for key in _TABLES:
        if key in settings and key in options:
            merged[key] = settings[key] | getattr(Scenario(**{key: options[key]}), key)
    notices = []
    for option, keys in _displaced(settings, options).items():
        if gone := [key for key in keys if key in merged and key not in options]:
            notices.append(f"{flag(option)} replaces the scenario file's {' and '.join(gone)}")
            merged = {key: value for key, value in merged.items() if key not in gone}
    return merged, notices


def _displaced(settings: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    displaced: dict[str, tuple[str, ...]] = {}
    in_metres = ("radius",) * ("positions" in settings)
    if "positions" in options:
        displaced["positions"] = ("topology", "nodes", "network_seed")
    elif (topology := options.get("topology")) is not None:
        generated = isinstance(topology, str) and topology in KINDS
        unused = in_metres if topology == "geometric" else ("radius", "network_seed")
        displaced["topology"] = ("positions", *unused, *(() if generated else ("nodes",)))
    elif "nodes" in options:
        own = settings.get("topology", "geometric") not in KINDS
        displaced["nodes"] = ("positions", *in_metres, *(("topology",) * own))
    if options.get("engine") == "simulator":
        displaced["engine"] = ("clock", "tick_ms") * (settings.get("clock") == "real") + CLUSTER_KEYS
    if options.get("clock") == "virtual":
        displaced["clock"] = ("tick_ms",)
    return displaced
