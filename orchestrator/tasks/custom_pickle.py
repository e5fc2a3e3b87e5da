"""A user's protocol class as bytes, with the user's code that it needs, so that no other host needs a copy."""

import io
import linecache
import marshal
import pickle
import pkgutil
import random
import struct
import sys
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial
from operator import call
from pathlib import Path
from types import CodeType, MemberDescriptorType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from nodeagent import Protocol
from orchestrator.validation import ScenarioError

_STRUCT_OPTIONS = ("frozen", "eq", "order", "array_like", "omit_defaults", "forbid_unknown_fields", "tag", "tag_field")
_OURS = ("nodeagent", "orchestrator", "topologies")
COPY_MARK = "__copied_by_gossiplab__"  # Of a protocol class that has come out of a pickle.


def pickled(kind: type[Protocol]) -> bytes:
    """Two pickles: the class, and then the lines of its source files, for tracebacks."""
    modules = _own_modules(kind)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(code := io.BytesIO())
        pickler.dump(kind)
    except Exception as error:
        raise ScenarioError(
            f"{kind.__name__} cannot be sent to the nodes ({error}): create such things in start()"
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    linecache.checkcache()
    return code.getvalue() + pickle.dumps({file: linecache.getlines(file) for file in sorted(pickler.files)})


def _own_modules(kind: type[Protocol]) -> list[ModuleType]:
    """The class's module, and the Python modules and packages that were imported from beside it."""
    home = sys.modules.get(kind.__module__)
    if home is None or kind.__module__.partition(".")[0] in _OURS:
        return []
    folder = _imported_from(home) or Path.cwd()
    if folder.name in ("site-packages", "dist-packages"):
        return [home]
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and vars(module).get("__name__") == name
        if name.partition(".")[0] not in _OURS and (module is home or _imported_from(module) == folder)
    ]


def _imported_from(module: ModuleType) -> Path | None:
    file = vars(module).get("__file__")
    return _root(file, module.__name__) if isinstance(file, str) and file.endswith(".py") else None


@cache
def _root(file: str, name: str) -> Path:
    """Cached, since a sweep asks it of every loaded module for every run."""
    parents = Path(file).absolute().parents
    return parents[min(name.count(".") + file.endswith("__init__.py"), len(parents) - 1)]


def _cached(function: Any) -> Any:
    home = function.__module__
    importable = home != "__main__" and getattr(sys.modules.get(home), function.__qualname__, None) is function
    if importable and home not in cloudpickle.list_registry_pickle_by_value():
        return NotImplemented
    return call, (_Call(partial(lru_cache, **function.cache_parameters())), function.__wrapped__)


def _is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    return isinstance(value, (random.Random, numpy.Generator, numpy.RandomState) if numpy else random.Random)


def _generator(value: Any) -> Any:
    """A copy in each agent would give every node the same draws."""
    for home in "random", "numpy.random":
        # `from random import choice` takes a method of the module's own generator, which each agent has afresh.
        if home in sys.modules and value is sys.modules[home].random.__self__:
            return pkgutil.resolve_name, (f"{home}:random.__self__",)

    def refuse(*_: Any, **__: Any) -> None:
        raise RuntimeError(
            "a generator made outside the protocol would give every node the same draws: "
            "make one in start(), seeded with self.random.bits(64)"
        )

    # It fails only when it is used, since a module may keep one for other work.
    class Unusable:
        def __getattr__(self, name: str) -> Any:
            return super().__getattribute__(name) if name.startswith("__") else refuse

    return Unusable, ()


# What protocols commonly keep at the top of a module, and pickle cannot carry.
_REDUCERS: dict[type, Callable[[Any], Any]] = {
    msgspec.Meta: lambda it: (partial(msgspec.Meta, **dict(it.__rich_repr__())), ()),
    struct.Struct: lambda it: (struct.Struct, (it.format,)),
    cached_property: lambda it: (cached_property, (it.func,), {"attrname": it.attrname}),
    type(cache(len)): _cached,
}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            # cloudpickle would drop the name of the file.
            self.files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if reduce := _REDUCERS.get(type(value)):
            return reduce(value)
        if _is_generator(value):
            return _generator(value)
        reduced = super().reducer_override(value)
        # Only a class that goes by value is rebuilt in two steps, which takes the long form of a reduction.
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) < 6:
            return reduced
        if issubclass(value, msgspec.Struct):
            return _struct_definition(value)
        # cloudpickle's tracking id would make the simulator's copy overwrite the user's own class, whose methods
        # would then never again see a change to a notebook's globals.
        make, (*arguments, _, extra), (members, slots), *rest = reduced
        members.pop("__msgspec_cache__", None)
        if issubclass(value, Protocol):
            members[COPY_MARK] = True
        return make, (*arguments, None, extra), (members, slots), *rest


def _struct_definition(kind: type[msgspec.Struct]) -> Any:
    """A struct's layout is fixed when its class is made, so cloudpickle's way of filling one in later fails."""
    fields = [it for it in msgspec.structs.fields(kind) if it.name in vars(kind).get("__annotations__", [it.name])]
    namespace = {
        key: member
        for key, member in vars(kind).items()
        if not isinstance(member, MemberDescriptorType) and (callable(member) or not key.startswith("__"))
    }
    define = partial(
        msgspec.defstruct,
        bases=kind.__bases__,
        module=kind.__module__,
        namespace=namespace,
        kw_only=not any(it.name in kind.__match_args__ for it in fields),
        **{key: getattr(kind.__struct_config__, key) for key in _STRUCT_OPTIONS},
    )
    return define, (kind.__name__, [(it.name, it.type, _field(it)) for it in fields])


def _field(info: msgspec.structs.FieldInfo) -> "_Call":
    given = {"default": info.default, "default_factory": info.default_factory, "name": info.encode_name}
    return _Call(partial(msgspec.field, **{key: it for key, it in given.items() if it is not msgspec.NODEFAULT}))


class _Call:
    """Unpickles as what the function returns, which cannot be pickled itself."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function

    def __reduce__(self) -> Any:
        return self._function, ()
