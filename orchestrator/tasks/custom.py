"""A user's own protocol: `file.py:Class`, `module:Class`, or the class itself."""

import importlib
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from nodeagent import HorizonProtocol, Protocol, wire
from orchestrator.reach import Reach
from orchestrator.result import NodeResult
from orchestrator.scenario import Scenario
from orchestrator.tasks.base import Answer, Task, Verdict, read_params
from orchestrator.tasks.custom_hooks import check_hooks
from orchestrator.tasks.custom_pickle import COPY_MARK, pickled
from orchestrator.validation import ScenarioError, nearest
from topologies import Network

# Nodes that average floats never end on the very same bits.
AGREEING_DIGITS = 6


class CustomTask(Task):
    """A result's `size`, if it has one, is judged against the node's component."""

    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        self.protocol = load(scenario.protocol)
        self.params = _params(scenario.params, self.protocol)
        if scenario.data is not None:
            self.data = _data(scenario.data, network.names)
        self.code = pickled(self.protocol)

    def ticks_needed(self, reach: Reach) -> int:
        rounds = self.params.get("rounds")
        return super().ticks_needed(reach) + (max(rounds, 0) if isinstance(rounds, int) else 0)

    def judge(self, answer: Answer | None, members: tuple[int, ...]) -> Verdict:
        size = len(members)
        match answer:
            case {"size": _, "interval": [int() | float() as low, int() | float() as high]}:
                return Verdict(size, low <= size <= high)
            case {"size": int(count)}:
                return Verdict(size, count == size)
            case {"size": float()}:
                return Verdict(size)
        return Verdict()

    def remarks(self, nodes: Sequence[NodeResult]) -> list[str]:
        """The usual causes, where no node stopped before a tick limit that the user did not choose."""
        if self.scenario.max_ticks or {node.outcome for node in nodes} - {"crashed"} != {"timeout"}:
            return []
        if not issubclass(self.protocol, HorizonProtocol):
            cause = "a node ends only when it calls self.stop()" + ", or when all rest" * self.protocol.rests
        elif any(node.deliveries for node in nodes):
            cause = "nodes stop only once gossip() sets the same self.digest at all of them"
        else:
            cause = "no payload was taken: self.digest must be from 0 to 2³² − 1, and what gossip() returns a Body"
        return [f"{self.protocol.__name__}: {cause}"]

    def essence(self, answer: Any) -> Any:
        if isinstance(answer, dict):
            return {key: self.essence(value) for key, value in answer.items()}
        if isinstance(answer, list):
            return list(map(self.essence, answer))
        return float(f"{answer:.{AGREEING_DIGITS}g}") if isinstance(answer, float) else answer


def _params(given: Mapping[str, Any], kind: type[Protocol]) -> dict[str, Any]:
    if not (isinstance(kind.Params, type) and issubclass(kind.Params, msgspec.Struct)):
        raise ScenarioError(f"{kind.__name__}.Params is not a set of parameters: derive it from Protocol.Params")
    fields = kind.Params.__struct_fields__
    if untyped := [key for key in given if key not in fields and key in vars(kind.Params)]:
        key, value = untyped[0], vars(kind.Params)[untyped[0]]
        raise ScenarioError(
            f"{kind.__name__}.Params.{key} has no type, so -p cannot set it: "
            f"write `{key}: {type(value).__name__} = {value!r}`"
        )
    try:
        params: dict[str, Any] = msgspec.to_builtins(read_params(given, kind.Params), builtin_types=(bytes,))
        msgspec.convert(params, kind.Params)
    except ScenarioError:
        raise
    except (ValueError, TypeError, NameError) as error:
        raise ScenarioError(f"{kind.__name__}.Params: {error}") from None
    return params


def _data(data: Any, names: Sequence[str]) -> list[Any]:
    """As every engine would deliver it."""
    if isinstance(data, Mapping):
        by_name = {str(name): value for name, value in data.items()}
        if missing := [name for name in names if name not in by_name]:
            raise ScenarioError(f"the data has no value for node {missing[0]!r}: give one for each node")
        data = [by_name[name] for name in names]
    try:
        values = msgspec.msgpack.decode(wire.pack(data))
    except (TypeError, ValueError, OverflowError) as error:
        raise ScenarioError(f"the data cannot be sent to the nodes: {error}") from None
    if not (isinstance(values, list) and len(values) == len(names)):
        raise ScenarioError(
            f"your own protocol takes data only from Python, as one value for each of {len(names)} nodes"
        )
    return values


def load(protocol: Any) -> type[Protocol]:
    """The class that a scenario's `protocol` names or is."""
    found = protocol
    if isinstance(protocol, str):
        home, _, name = protocol.rpartition(":")
        module = _import(home)
        if (found := getattr(module, name, None)) is None:
            own = [key for key, it in vars(module).items() if _is_protocol(it) and it.__module__ == module.__name__]
            raise ScenarioError(f"{home} has no class {name!r}: {nearest(name, own)}")
    if not _is_protocol(found):
        raise ScenarioError(f"{protocol!r} is not a protocol: derive it from nodeagent.Protocol")
    kind: type[Protocol] = found
    # A copy has been checked, and lacks any code of its module that no node needs.
    if COPY_MARK not in vars(kind):
        check_hooks(kind)
    return kind


def _is_protocol(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Protocol)


def _import(home: str) -> ModuleType:
    path = Path(home).absolute()
    if path.suffix == ".py" and not path.is_file():
        raise ScenarioError(f"there is no file {home}: check the path")
    # As when Python runs a script or a module: what lies beside it can be imported.
    folder = str(path.parent if path.suffix == ".py" else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        if path.suffix != ".py":
            return importlib.import_module(home)
        name = f"_protocol_{path.stem.replace('.', '_')}"
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if "importlib" not in frame.filename]
        where = "".join(["\n", *traceback.format_list(frames)]) if frames or isinstance(error, SyntaxError) else " "
        raise ScenarioError(
            f"cannot load {home}:{where}{''.join(traceback.format_exception_only(error))}".rstrip()
        ) from None
