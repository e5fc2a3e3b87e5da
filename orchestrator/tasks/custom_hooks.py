"""Mistakes in a user's protocol class that would otherwise show only as idle nodes or a wrong result."""

import dis
import inspect
import re
from collections.abc import Iterable, Iterator, MutableMapping, MutableSequence, MutableSet
from difflib import SequenceMatcher
from types import CellType, CodeType
from typing import Any

from nodeagent import HorizonProtocol, Protocol
from orchestrator.validation import ScenarioError

# Each hook, and what other frameworks call it. The last four are those of `HorizonProtocol`.
HOOKS = {
    "start": ("init", "setup"),
    "wake": ("wakeup", "tick", "step"),
    "receive": ("recv", "message"),
    "port_down": ("linkdown",),
    "port_up": ("linkup",),
    "port_finished": (),
    "result": (),
    "encode": (),
    "decode": (),
    "begin": (),
    "absorb": (),
    "gossip": (),
    "answer": (),
}
# `recieve` is just within this of `receive`, and `restart` and `state` are not of `start`.
LIKENESS = 0.85
# Names that a protocol might well choose for state of its own.
TAKEN = {"round", "ports", "outbox", "stopping", "epoch", "result", "send", "stop"}
TAKEN_BY_HORIZON = {"tag", "hops", "radius", "serial", "generation", "calm", "answer"}


def check_hooks(kind: type[Protocol]) -> None:
    ours = [base for base in kind.__mro__ if base.__module__.partition(".")[0] == "nodeagent"]
    # Overridden ones too, since they still run through super().
    members = [(name, it) for base in kind.__mro__[::-1] if base not in ours for name, it in vars(base).items()]
    own = dict(members)
    inherited = {name: getattr(base, name) for base in ours for name in vars(base)}
    methods = {name: method for name in own if inspect.isroutine(method := getattr(kind, name, None))}
    for name, method in methods.items():
        if name in inherited and (inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method)):
            raise ScenarioError(f"{kind.__name__}.{name} would never run: make it a plain def, with no async or yield")

    used = _names_used(it for _, it in members)
    missing = [hook for hook in HOOKS if hook in inherited and hook not in own]
    for name, method in methods.items():
        # Whatever its name, a method that the user's code refers to is a helper.
        if name not in inherited and name not in used and not name.startswith("__"):
            for hook in missing:
                if _is_meant_as(name, method, hook, inherited[hook], looked_up="getattr" in used):
                    raise ScenarioError(f"{kind.__name__}.{name} would never run: did you mean {hook!r}?")
    _check_state(kind, members, used)
    if issubclass(kind, HorizonProtocol):
        _check_horizon(kind, methods)


def _check_state(kind: type[Protocol], members: list[tuple[str, Any]], used: set[str]) -> None:
    taken = TAKEN | TAKEN_BY_HORIZON if issubclass(kind, HorizonProtocol) else TAKEN
    if "answer_epoch" in used:  # It keeps its epochs as the station expects.
        taken = taken - {"epoch"}
    read, written = set[str](), set[str]()
    for name, member in members:
        for function in _functions([member]):
            for attribute, sets in _uses_of_self(function.__code__):
                (written if sets else read).add(attribute)
                if sets and attribute in taken and name != "__init__":
                    raise ScenarioError(
                        f"{kind.__name__}.{name} sets self.{attribute}, which gossiplab uses: give yours another name"
                    )
    for attribute in sorted(read - written):
        # An empty container is there to be filled, and nodes would then learn from each other with no message.
        value = getattr(kind, attribute, None)
        if isinstance(value, MutableSequence | MutableSet | MutableMapping) and not value and not attribute.isupper():
            raise ScenarioError(
                f"{kind.__name__}.{attribute} would be shared by all nodes in the simulator: "
                f"set self.{attribute} in start()"
            )


def _check_horizon(kind: type[HorizonProtocol], methods: dict[str, Any]) -> None:
    for hook, instead in ("start", "begin"), ("wake", "gossip"), ("receive", "absorb"):
        home = next(base for base in kind.__mro__ if hook in vars(base))
        if hook in methods and not any(hook in _names_in(it.__code__) for it in _functions(vars(home).values())):
            raise ScenarioError(
                f"{kind.__name__}.{hook} leaves out the horizon rule: call super().{hook}, or use {instead} instead"
            )
    for hook in "gossip", "answer":
        if getattr(kind, hook) is getattr(HorizonProtocol, hook):
            raise ScenarioError(f"{kind.__name__} has no {hook}(), which the horizon rule needs: see docs/protocols.md")


def _uses_of_self(code: CodeType) -> Iterator[tuple[str, bool]]:
    """The x of each `self.x`, and whether it is set. A class from a prompt has no source to read this from."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for load, following, third in zip(steps, steps[1:], steps[2:], strict=False):
        # From Python 3.13, one step may handle two variables.
        variable = load.argval[-1] if load.opname.count("FAST") == 2 else load.argval
        if re.search("LOAD_(FAST|DEREF)", load.opname) and variable == "self":
            if following.opname in ("LOAD_ATTR", "STORE_ATTR"):
                yield following.argval, following.opname == "STORE_ATTR"
            elif following.opname == "COPY" and third.opname == "LOAD_ATTR":  # As in `self.x += 1`.
                yield third.argval, True


def _is_meant_as(name: str, method: Any, hook: str, model: Any, *, looked_up: bool) -> bool:
    word, wanted = name.lower().replace("_", ""), hook.replace("_", "")
    if _is_typo(word, wanted):
        return True
    if looked_up:  # Such as `on_start`, by a message's kind.
        return False
    stem = re.sub("^(on|handle|do|get)|(?<=.{4})(message|msg)$", "", word)
    alike = _is_typo(stem, wanted) or stem in HOOKS[hook]
    return alike and inspect.isfunction(method) and _arity(method) == _arity(model)


def _is_typo(word: str, wanted: str) -> bool:
    return sorted(word) == sorted(wanted) or SequenceMatcher(None, word, wanted).ratio() >= LIKENESS


def _arity(method: Any) -> int:
    return len(inspect.signature(method).parameters)


def _names_used(members: Iterable[Any]) -> set[str]:
    """By a class's members, and by the functions and other classes of their modules."""
    functions = list(_functions(members))
    names: set[str] = set()
    for module in {id(it.__globals__): it.__globals__ for it in functions}.values():
        beside = [it for it in module.values() if isinstance(it, type) and it.__module__ == module.get("__name__")]
        others = _functions([*module.values(), *(member for it in beside for member in vars(it).values())])
        functions += [it for it in others if it.__globals__ is module]
    for function in functions:
        names.update(_names_in(function.__code__))
    return names


def _functions(values: Iterable[Any]) -> Iterator[Any]:
    """Those among the values, and behind their decorators."""
    for value in values:
        if inspect.isfunction(value):
            yield value
            # A decorator with no `functools.wraps` keeps the method only in its closure.
            cells = (cell for cell in value.__closure__ or () if cell != CellType())
            yield from filter(inspect.isfunction, (cell.cell_contents for cell in cells))
        if inspect.isroutine(value) or isinstance(value, property):
            yield from _functions(getattr(value, inner, None) for inner in ("__wrapped__", "fget", "func"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
