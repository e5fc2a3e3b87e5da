"""Check users' values against types, with messages that name the cause and the fix."""

import contextlib
import math
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
from msgspec import inspect

from topologies.errors import nearest as nearest


class ScenarioError(ValueError):
    """The user asked for something that cannot be run. Nothing has been started."""


class UnusedOption(ScenarioError):
    """A field would do nothing in this run. A sweep drops it from such settings, if others use it."""

    key: str

    @classmethod
    def of(cls, key: str, message: str) -> "UnusedOption":
        error = cls(message)
        error.key = key
        return error


def printable(text: str) -> str:
    """Users' text, with anything that a terminal would act on spelt out."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def check_keys(given: Iterable[str], known: Collection[str], what: str) -> None:
    for key in given:
        if key not in known:
            raise ScenarioError(f"unknown {what} {key!r}: {nearest(str(key), known)}")


def convert(value: Any, kind: Any, label: str) -> Any:
    """`value` as the type `kind`. Text serves for a number, and for a list if it has commas between the items."""
    options = _alternatives(inspect.type_info(kind))
    plain = value.tolist() if hasattr(value, "tolist") else value
    is_list = any(isinstance(option, inspect.CollectionType | inspect.TupleType) for option in options)
    if is_list and isinstance(plain, str):
        plain = [item.strip() for item in plain.split(",")]
    for spelling in plain, _as_numbers(plain):
        try:
            converted = msgspec.convert(spelling, kind, strict=False)
        except msgspec.ValidationError:
            continue
        numbers = converted if isinstance(converted, list | tuple) else [converted]
        if all(math.isfinite(number) for number in numbers if isinstance(number, float)):
            return converted
    raise ScenarioError(f"{label} cannot be {value!r}: give {' or '.join(map(_describe, options))}")


def _as_numbers(value: Any) -> Any:
    """msgspec reads only JSON's numbers, and people also type `.3`, `+1` and `1_000`."""
    if isinstance(value, list):
        return list(map(_as_numbers, value))
    for parse in (int, float) if isinstance(value, str) else ():
        with contextlib.suppress(ValueError):
            return parse(value)
    return value


def _alternatives(info: inspect.Type) -> list[inspect.Type]:
    if isinstance(info, inspect.Metadata):
        return _alternatives(info.type)
    if isinstance(info, inspect.UnionType):
        return [each for option in info.types for each in _alternatives(option)]
    return [] if isinstance(info, inspect.NoneType) else [info]


def _describe(info: inspect.Type) -> str:
    if isinstance(info, inspect.IntType | inspect.FloatType):
        bounds = {"at least": info.ge, "above": info.gt, "at most": info.le, "below": info.lt}
        limits = " and ".join(f"{words} {bound:,}" for words, bound in bounds.items() if bound is not None)
        return f"{'a whole number' if isinstance(info, inspect.IntType) else 'a number'}{limits and ', '}{limits}"
    if isinstance(info, inspect.LiteralType):
        return " or ".join(map(str, info.values))
    if isinstance(info, inspect.CollectionType):
        return f"a list, each item {' or '.join(map(_describe, _alternatives(info.item_type)))}"
    names = {inspect.BoolType: "true or false", inspect.StrType: "text", inspect.DictType: "a table of keys and values"}
    return names.get(type(info), "a value of the declared type")
