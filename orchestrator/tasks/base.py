"""The orchestrator's side of a protocol: what its nodes are given, and how their answers are judged."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from nodeagent import Protocol
from nodeagent.plan import Schedule
from orchestrator.reach import Reach
from orchestrator.result import NodeResult
from orchestrator.scenario import Scenario
from orchestrator.validation import ScenarioError, check_keys, convert
from topologies import Network

Answer = dict[str, Any]
Shape = TypeVar("Shape", bound=msgspec.Struct)


class Verdict(NamedTuple):
    truth: Any = None
    """What the answer should be close to, as JSON values, or None if nobody knows."""
    right: bool | None = None
    """Whether the answer equals or covers it."""


class Task:
    """A subclass sets the attributes in `__init__`, and raises `ScenarioError` there for what it cannot run."""

    protocol: type[Protocol]
    params: dict[str, Any]
    """Values for `protocol.Params`, derived ones included."""
    data: Sequence[Any] | None = None
    """Each node's own data, as msgpack values."""
    schedule: Schedule = "phased"
    """Unless the scenario names one."""
    code: bytes | None = None
    """The protocol class, pickled, where nodes cannot import it by name."""
    payload_bytes = 100
    """About the longest payload that must get through, for the tick limit under `--mtu`."""

    def __init__(self, scenario: Scenario, network: Network) -> None:
        self.scenario = scenario
        self.network = network
        self.notices: list[str] = []

    def ticks_needed(self, reach: Reach) -> int:
        """A generous bound for perfect links. The default tick limit stretches it for the schedule and the faults."""
        return 200 + 20 * reach.hops + 10 * reach.mixing_ticks

    def judge(self, answer: Answer | None, members: tuple[int, ...]) -> Verdict:
        """Judge one node. `members` is its component, in the epoch that it answered for."""
        return Verdict()

    def essence(self, answer: Answer) -> Any:
        """The part of an answer that must be equal for nodes to agree."""
        return answer

    def describe(self, answer: Answer) -> str:
        """An answer for the table."""
        return _brief(next(iter(answer.values())) if len(answer) == 1 else answer)

    def describe_truth(self, truth: Any) -> str:
        return _brief(truth)

    def follows(self, estimate: float, size: int) -> bool:
        """For `--track`: whether a settled running estimate fits a component of this size."""
        return True

    def extras(self, nodes: Sequence[NodeResult]) -> dict[str, Any]:
        """More top-level keys for the result's JSON."""
        return {}

    def remarks(self, nodes: Sequence[NodeResult]) -> list[str]:
        """Lines under the table, such as why there is no answer."""
        return []


def read_params(given: Mapping[str, Any], shape: type[Shape]) -> Shape:
    """A user's `-p` values, checked against a struct."""
    fields = {field.name: field for field in msgspec.structs.fields(shape)}
    check_keys(given, fields, "parameter")
    for name, field in fields.items():
        if field.required and name not in given:
            raise ScenarioError(f"the parameter {name!r} has no default: add -p {name}=VALUE")
    return shape(**{key: convert(value, fields[key].type, f"-p {key}") for key, value in given.items()})


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(_brief, value[:3])) + ", …" * (len(value) > 3)
    if isinstance(value, dict):
        return "; ".join(f"{key} {_brief(item)}" for key, item in list(value.items())[:3])
    return json.dumps(value, ensure_ascii=False)[:40]
