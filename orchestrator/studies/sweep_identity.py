"""What makes two settings the same, so that a sweep never resumes from runs of other inputs or other code."""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import msgspec

import nodeagent
import topologies
from orchestrator import tasks
from orchestrator.planning import Job

_OURS = ("nodeagent", "orchestrator", "topologies")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
# What Python and the pickler add to a class. They change with its place in a file, or on first use.
_INCIDENTAL = ("__module__", "__doc__", "__firstlineno__", "__slotnames__", "__dict__", "__weakref__", "_abc_impl")


def fingerprint(value: Any) -> str:
    return hashlib.sha256(repr(_essence(value, {})).encode(errors="backslashreplace")).hexdigest()[:16]


def job_essence(job: Job) -> list[Any]:
    """All that the nodes are told, and the code that they run. Files count by what they hold, not by their paths."""
    setup = msgspec.structs.replace(job.setup, code=None, protocol="")
    words = {word for plan in job.plans for word in plan.program or ()}
    if not _is_users(job.task.protocol.__module__):
        words.add(inspect.getfile(job.task.protocol))
    files = sorted(_file_hash(word) for word in words if os.path.isfile(word))  # noqa: PTH113 (a word may be no path)
    told = hashlib.sha256(msgspec.msgpack.encode([job.network.names, job.plans])).hexdigest()
    return [_built_in_code(), msgspec.structs.asdict(setup), told, files, job.task.protocol]


@cache
def _built_in_code() -> str:
    """A version number alone would miss the edits of someone who works in a checkout."""
    sources = [sorted(Path(package.__path__[0]).rglob("*.py")) for package in (nodeagent, topologies, tasks)]
    return fingerprint([metadata.version("gossiplab"), [list(map(_file_hash, paths)) for paths in sources]])


def _file_hash(path: Path | str) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _is_users(module_name: str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's, rather than an installed library."""
    package = (module_name or "").partition(".")[0]
    path = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return package not in (*_OURS, *sys.stdlib_module_names) and _LIBRARY_FOLDERS.isdisjoint(Path(path).parts)


def _essence(value: Any, seen: dict[int, Any]) -> Any:
    """`value` as nested lists that are equal in every process. A pickle is not: it has paths, line numbers and ids.

    A user's code counts by what it does and all that it names, so a comment or a notebook's restart changes nothing.
    """

    def each(*items: Any) -> list[Any]:
        return [_essence(item, seen) for item in items]

    if value is None or isinstance(value, str | bytes | int | float | complex):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(repr, each(*value)))
    if isinstance(value, list | tuple):
        return each(*value)
    if isinstance(value, Mapping):
        return [each(key, value[key]) for key in sorted(value, key=str) if key not in _INCIDENTAL]
    if isinstance(value, CodeType):
        return each(value.co_code, value.co_exceptiontable, value.co_names, value.co_consts)
    if isinstance(value, staticmethod | classmethod | property) or hasattr(value, "cache_info"):
        return each(value.fget if isinstance(value, property) else value.__wrapped__)
    if id(value) in seen:
        return "again"
    seen[id(value)] = value  # Held, so that nothing else can take its id.
    if isinstance(value, ModuleType):
        public = {name: it for name, it in vars(value).items() if not name.startswith("__")}
        return each(public) if _is_users(value.__name__) else value.__name__
    if isinstance(value, type | FunctionType) and not _is_users(value.__module__):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, type):
        return each(value.__name__, value.__bases__, vars(value))
    if isinstance(value, FunctionType):
        named = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        enclosed = inspect.getclosurevars(value).nonlocals
        return each(value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, named)
    try:
        return each(value.__reduce_ex__(pickle.DEFAULT_PROTOCOL))
    except (TypeError, pickle.PicklingError):
        return type(value).__name__


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
