"""The one schema behind the command's options, scenario files and the Python API."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from orchestrator.validation import ScenarioError, UnusedOption, check_keys, convert

MAX_TICKS = 100_000_000

Chance = Annotated[float, Meta(ge=0, le=1)]
Ticks = Annotated[int, Meta(ge=0, le=MAX_TICKS)]
Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[float, Meta(gt=0)]
Cost = Annotated[float, Meta(ge=0)]


def _option(group: str, metavar: str, text: str, default: Any = None, **traits: bool) -> Any:
    """A field that is also an option. It may be `repeatable`, a `path`, or take Python `objects` as they are."""
    metadata = {"group": group, "metavar": metavar, "help": text, **traits}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def _events(metavar: str, text: str) -> Any:
    return _option("Faults", metavar, text, (), repeatable=True)


@dataclass(frozen=True, repr=False)
class Scenario:
    """One run. Each field is the option of the same name, and takes the same text or the obvious Python value."""

    protocol: Any = "bas"
    """ems, bas, sps, average, `file.py:Class`, `module:Class`, or a `Protocol` subclass."""
    _: dataclasses.KW_ONLY

    nodes: Annotated[int, Meta(ge=1)] | None = _option("Network", "N", "How many nodes to generate (40).")
    radius: Positive | None = _option("Network", "R", "Link nodes this close or closer.")
    topology: Any = _option(
        "Network", "FILE|KIND", "A network file, or path, ring, star, grid, barbell or complete.", objects=True
    )
    positions: Any = _option("Network", "FILE", "A table of coordinates, linked by --radius.", path=True, objects=True)
    network_seed: Seed | None = _option("Network", "S", "Hold the generated graph fixed across seeds.")

    seed: Seed = _option("Run", "S", "Fixes the whole run.", 1)
    engine: Literal["processes", "simulator"] = _option(
        "Run", "processes|simulator", "One OS process a node, or all in this one. Results are equal.", "processes"
    )
    schedule: Literal["phased", "sync", "poisson"] | None = _option(
        "Run", "phased|sync|poisson", "When nodes wake (phased, or the preset's own)."
    )
    clock: Literal["virtual", "real"] = _option("Run", "virtual|real", "Real-clock runs do not replay.", "virtual")
    tick_ms: Positive | None = _option("Run", "MS", "The length of a tick on the real clock (50).")
    min_ticks: Ticks | None = _option("Run", "N", "No node stops earlier (just after the last fault is noticed).")
    max_ticks: Annotated[int, Meta(ge=1, le=MAX_TICKS)] | None = _option(
        "Run", "N", "Give up at this tick (derived from the graph and the faults)."
    )
    track: Ticks | None = _option("Run", "TICKS", "Keep running this long, and report how changes were followed.")

    preset: Literal["paper"] | None = _option("Protocol", "paper", "Run the protocol as its paper has it.")
    params: dict[str, Any] = _option("Protocol", "KEY=VALUE", "A protocol parameter.", {}, repeatable=True)
    agent: dict[str, str] = _option("Protocol", "NODE=COMMAND", "Run this program as NODE.", {}, repeatable=True)

    data: Any = _option("Data", "FILE", "A table of measurements for sps.", path=True, objects=True)
    response: Any = _option("Data", "COLUMN", "The measured column.", objects=True)
    regressors: Any = _option("Data", "A,B,...", "The columns that explain it.", objects=True)
    id: str | None = _option("Data", "COLUMN", "The column of node ids (the first, unless it is in use).")
    intercept: bool = _option("Data", "", "Whether the model has a constant term.", True)

    loss: Chance = _option("Faults", "P", "Lose each frame on each link with this chance.", 0.0)
    burst: tuple[Chance, ...] = _option(
        "Faults", "START,END[,LOSS]", "Bursty loss: the chances that a burst starts, ends, and loses a frame (1).", ()
    )
    duplicate: Chance = _option("Faults", "P", "Deliver a payload twice with this chance.", 0.0)
    corrupt: Chance = _option("Faults", "P", "Damage a payload with this chance.", 0.0)
    delay: str | None = _option("Faults", "MIN..MAX", "Delay each payload by this many ticks, drawn evenly.")
    link: tuple[str | dict[str, Any], ...] = _events(
        "A,B@KEY=VALUE,...", "Set loss, burst, duplicate, corrupt or delay on one link; `oneway` for A to B only."
    )
    crash: tuple[str, ...] = _events("NODE@TICK", "Kill a node.")
    restart: tuple[str, ...] = _events("NODE@TICK", "Start a crashed node again, with its state lost.")
    join: tuple[str, ...] = _events("NODE@TICK", "Start a node late.")
    pause: tuple[str, ...] = _events("NODE@FROM..TO", "Freeze a node. What reaches it meanwhile is lost.")
    partition: tuple[str, ...] = _events("A,B,...@FROM..[TO]", "Cut these nodes off from the rest.")
    cut: tuple[str, ...] = _events("A,B@FROM..[TO]", "Take one link down.")
    churn: str | None = _option(
        "Faults", "RATE[@FROM..TO]", "Crash each node with this chance a tick (in ticks 0..100), and restart it."
    )
    downtime: Annotated[float, Meta(ge=1, le=MAX_TICKS)] = _option(
        "Faults", "TICKS", "How long churn keeps a node down, on average.", 10.0
    )

    # A 250 kbit/s IEEE 802.15.4 radio at 3 V that draws 17.4 mA to send and 18.8 mA to receive.
    mtu: Annotated[int, Meta(ge=1, le=1 << 20)] | None = _option(
        "Radio", "BYTES", "Split payloads into frames, lost one by one."
    )
    frame_overhead: Annotated[int, Meta(ge=0, le=1 << 20)] = _option(
        "Radio", "BYTES", "What the radio adds to each frame.", 17
    )
    send_uj: Cost = _option("Radio", "UJ", "Microjoules to send a byte.", 1.67)
    receive_uj: Cost = _option("Radio", "UJ", "Microjoules to receive a byte.", 1.8)

    hosts: tuple[str, ...] = _option("Cluster", "A,B,...", "Spread the nodes over these hosts, by SSH.", ())
    ssh_config: str | None = _option("Cluster", "FILE", "An ssh config in place of your own.", path=True)
    remote_python: str | None = _option("Cluster", "PATH", "The hosts' Python (the same path as here).")
    scheduler: Any = _option("Cluster", "ADDRESS", "Use a Dask cluster that already exists.", objects=True)
    insecure: bool = _option("Cluster", "", "Accept a scheduler without TLS beyond loopback.", False)

    out: str | None = _option("Output", "DIR", "Save the result, a scenario that replays it and a report.", path=True)
    overwrite: bool = _option("Output", "", "Replace an earlier result.", False)
    trace: str | None = _option("Output", "FILE", "Log every payload on every link, as JSON lines.", path=True)

    def __new__(cls, *_: Any, **values: Any) -> Self:
        check_keys(values, KEYS, "scenario key")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for option in OPTIONS:
            value = getattr(self, option.name)
            if value is not option.default and not (isinstance(value, dict | tuple) and not value):
                object.__setattr__(self, option.name, _checked(option, value))
        if self.clock == "real" and self.engine == "simulator":
            raise ScenarioError("the simulator has no real clock: use --engine processes, or drop --clock real")
        if self.tick_ms and self.clock != "real":
            raise UnusedOption.of("tick_ms", "--tick-ms has no effect on the virtual clock: add --clock real")

    @property
    def changes_network(self) -> bool:
        """Whether any node or link is planned to go down or come up."""
        return bool(self.crash or self.join or self.partition or self.cut or self.churn)

    @staticmethod
    def load(path: str | os.PathLike[str], **changes: Any) -> "Scenario":
        """The scenario in a TOML file, with some fields changed."""
        from orchestrator.lineup import load_scenario

        return load_scenario(path, **changes)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def changes(self) -> dict[str, Any]:
        """The protocol, and every field that is not at its default."""
        values = {option.name: getattr(self, option.name) for option in OPTIONS}
        return {"protocol": self.protocol} | {
            option.name: value
            for option, value in zip(OPTIONS, values.values(), strict=True)
            if (value is not None if option.default is None else value not in (option.default, {}))
        }

    def __repr__(self) -> str:
        return f"Scenario({', '.join(f'{key}={value!r}' for key, value in self.changes().items())})"


OPTIONS = [option for option in dataclasses.fields(Scenario) if option.metadata]
KEYS = [option.name for option in dataclasses.fields(Scenario)]


def flag(key: str) -> str:
    """The option that sets a field."""
    return "-p" if key == "params" else "--" + key.replace("_", "-")


def _checked(option: dataclasses.Field[Any], value: Any) -> Any:
    name = option.name
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if name == "regressors" and isinstance(value, str):
        return convert(value, tuple[str, ...], flag(name))
    if option.metadata.get("objects"):
        return tuple(value) if name == "regressors" and isinstance(value, list) else value
    if option.metadata.get("repeatable"):
        if option.default == ():
            value = [value] if isinstance(value, str | Mapping) else value
            if not (isinstance(value, Sequence) and all(isinstance(item, str | Mapping) for item in value)):
                raise ScenarioError(f"{name} cannot be {value!r}: give text as {option.metadata['metavar']}, or a list")
        elif isinstance(value, Mapping):
            value = {str(key): item for key, item in value.items()}
        elif isinstance(value, str | list | tuple):
            value = dict(_pair(name, item) for item in ([value] if isinstance(value, str) else value))
    elif name == "delay" and isinstance(value, list | tuple):
        value = "..".join(map(str, value))
    elif name in ("delay", "churn") and isinstance(value, Real):
        value = str(value)
    return convert(value, option.type, flag(name))


def _pair(name: str, text: Any) -> tuple[str, str]:
    key, equals, value = str(text).partition("=")
    if not (key and equals):
        raise ScenarioError(f"{flag(name)} {text!r} has no '=': write it as NAME=VALUE")
    return key.strip(), value
