"""The notation of fault options: `NODE@TICK`, `A,B@FROM..TO` and `A,B@KEY=VALUE`."""

import csv
import re
from typing import Annotated, Any

from msgspec import Meta

from nodeagent.wire import NEVER, TICK
from orchestrator.scenario import Ticks
from orchestrator.validation import ScenarioError, convert, nearest
from topologies import Network

MAX_DELAY_TICKS = 1000


class Spec:
    """One option's text. Each method reads a part of it, and refuses it by name if that part is wrong."""

    def __init__(self, option: str, text: str, network: Network) -> None:
        self.label = f"--{option} {text!r}"
        self._network = network
        self.subject, at, self.detail = text.rpartition("@")
        if not at:
            self.subject, self.detail = text, ""

    def error(self, cause: str) -> ScenarioError:
        return ScenarioError(f"{self.label}: {cause}")

    def node(self, name: str | None = None) -> int:
        name, index = self.subject if name is None else name, self._network.index
        if (node := index.get(name, index.get(name.strip()))) is None:
            hint = f"the nodes are 0 to {len(index) - 1}" if "0" in index and name.strip("-").isdigit() else None
            if "," in name and all(part.strip() in index for part in name.split(",")):
                hint = "repeat the option for each node"
            raise self.error(f"there is no node {name!r}: {hint or nearest(name, index)}")
        return node

    def names(self) -> list[str]:
        """A name with a comma in it goes in double quotes."""
        if self.subject in self._network.index:
            return [self.subject]
        return next(csv.reader([self.subject], skipinitialspace=True)) or [""]

    def link(self, names: list[str] | None = None) -> tuple[int, int]:
        names = self.names() if names is None else names
        if len(names) != 2:
            raise self.error("name the two ends of one link, as A,B")
        a, b = map(self.node, names)
        if b not in self._network.neighbours[a]:
            others = [self._network.names[other] for other in self._network.neighbours[a]]
            raise self.error(f"{names[0]!r} has no link to {names[1]!r}: {nearest('', others)}")
        return a, b

    def time(self, text: str | None = None) -> int:
        if not self.detail:
            raise self.error("say when, after an @, such as 7@20")
        ticks: int = convert((self.detail if text is None else text).strip(), Ticks, f"{self.label}: a tick")
        return ticks * TICK

    def interval(self, may_be_open: bool) -> tuple[int, int]:
        since, dots, until = self.detail.partition("..")
        if not dots or not (until or may_be_open):
            raise self.error(f"end it with @FROM..TO in ticks{', or @FROM.. for good' * may_be_open}")
        start, end = self.time(since), self.time(until) if until else NEVER
        if end <= start:
            raise self.error("the interval must end after it starts")
        return start, end

    def settings(self) -> dict[str, Any]:
        """`KEY=VALUE,...`, where a value may have commas of its own and a bare key is true."""
        pairs = (item.partition("=") for item in re.split(r",\s*(?=[A-Za-z])", self.detail) if item)
        return {key.strip(): value if equals else True for key, equals, value in pairs}


def delay_ticks(value: Any, label: str) -> tuple[float, float]:
    """`MIN..MAX`, a pair, or one number for a fixed delay."""
    ends = value if isinstance(value, list | tuple) else str(value).split("..")
    if len(ends) not in (1, 2):
        raise ScenarioError(f"{label} cannot be {value!r}: give MIN..MAX in ticks")
    kind = Annotated[float, Meta(ge=0, le=MAX_DELAY_TICKS)]
    least, most = (convert(end, kind, label) for end in (ends[0], ends[-1]))
    if most < least:
        raise ScenarioError(f"{label} {value!r} is backwards: give MIN..MAX")
    return least, most
