"""A user's own protocol: `file.py:Class`, `module:Class`, or the class itself."""

import importlib
import io
import sys
import traceback
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from nodeagent import Protocol
from orchestrator.scenario import Scenario
from orchestrator.tasks.base import Task, read_params
from orchestrator.validation import ScenarioError, nearest
from topologies import Network

_STRUCT_OPTIONS = ("frozen", "array_like", "tag", "tag_field", "forbid_unknown_fields")


class CustomTask(Task):
    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        self.protocol = _load(scenario.protocol)
        self.params = msgspec.structs.asdict(read_params(scenario.params, self.protocol.Params))
        if scenario.data is not None:
            if isinstance(scenario.data, str) or len(scenario.data) != len(network.names):
                raise ScenarioError("your own protocol takes data only from Python, as one value for each node")
            self.data = msgspec.to_builtins(scenario.data, builtin_types=(bytes,), enc_hook=lambda it: it.tolist())
        self.code = _pickled(self.protocol)


def _load(protocol: Any) -> type[Protocol]:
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
        module = sys.modules[f"_protocol_{path.stem}"] = ModuleType(f"_protocol_{path.stem}")
        module.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if "importlib" not in frame.filename]
        where = "".join(["\n", *traceback.format_list(frames)]) if frames or isinstance(error, SyntaxError) else " "
        raise ScenarioError(
            f"cannot load {home}:{where}{''.join(traceback.format_exception_only(error))}".rstrip()
        ) from None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A struct's layout is fixed when its class is made, so cloudpickle's way of filling one in later fails."""
        is_params = isinstance(value, type) and issubclass(value, msgspec.Struct)
        if not is_params or value.__module__.partition(".")[0] in ("nodeagent", "msgspec"):
            return super().reducer_override(value)
        fields = [
            (it.name, it.type) if it.required else (it.name, it.type, _default(it))
            for it in msgspec.structs.fields(value)
        ]
        methods = {key: it for key, it in vars(value).items() if isinstance(it, FunctionType | property)}
        config = {key: getattr(value.__struct_config__, key) for key in _STRUCT_OPTIONS}
        kw_only = not value.__match_args__ or issubclass(value, Protocol.Params)
        define = partial(msgspec.defstruct, bases=value.__bases__, namespace=methods, kw_only=kw_only, **config)
        return define, (value.__name__, fields)


def _default(field: msgspec.structs.FieldInfo) -> Any:
    return field.default_factory() if callable(field.default_factory) else field.default


def _pickled(kind: type[Protocol]) -> bytes:
    """By value where it comes from a file or a notebook, so that other hosts need no copy of it."""
    module = sys.modules.get(kind.__module__)
    by_value = module is not None and kind.__module__.partition(".")[0] != "nodeagent"
    if by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(code := io.BytesIO()).dump(kind)
    except Exception as error:
        raise ScenarioError(
            f"{kind.__name__} cannot be sent to the nodes ({error}): create such things in start()"
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return code.getvalue()
