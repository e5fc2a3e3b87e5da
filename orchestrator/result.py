"""What a run gives: plain data, the same whether it was just made or read back from a folder."""

import os
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from orchestrator.scenario import Scenario
from orchestrator.validation import nearest
from topologies import Network

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from orchestrator.report.regions import Region

FORMAT = 1

Series = list[tuple[float, float | None]]
"""A step function of the tick: each pair holds until the next."""


class NodeResult(Struct, kw_only=True):
    """Counts cover all of a node's lives. The rest is from its last one."""

    name: str
    host: str
    pid: int | None
    outcome: Literal["stopped", "crashed", "timeout", "failed", "interrupted"]
    result: dict[str, Any] | None
    ticks: int
    settled_tick: int | None  # When its running estimate last changed.
    transmissions: int
    payload_bytes_sent: int
    payload_bytes_received: int
    deliveries: int
    wire_bytes: int
    frames_sent: int
    frames_heard: int
    joules: float
    component_size: int  # In the epoch that it answered for.
    truth: Any = None
    right: bool | None = None
    error: str | None = None
    earlier_pids: list[int] = []


class Totals(Struct, kw_only=True):
    """`link_messages` + `duplicates` = `deliveries` + all of `dropped` + `in_flight`, unless a process was lost."""

    transmissions: int
    deliveries: int
    payload_bytes: int
    wire_bytes: int
    link_messages: int
    duplicates: int
    dropped: dict[str, int]
    in_flight: int
    bad_frames: int
    wire_bytes_between_hosts: int
    frames: int
    joules: float


class Timing(Struct):
    launch_s: float
    run_s: float


class Group(Struct, kw_only=True):
    """The nodes that answered for one component: a row of the table."""

    nodes: list[str]
    estimate: str  # The commonest answer.
    truth: str
    agreeing: int  # How many gave it.


class Event(Struct):
    """A planned fault."""

    tick: int
    kind: str
    nodes: list[str]


class Change(Struct):
    """A tick at which some component gained or lost nodes."""

    tick: int
    sizes: list[int]  # Of the components that changed.
    noticed_after_ticks: float | None  # Until all their nodes had settled. None if the next change came first.


class History(Struct):
    """One node over time."""

    estimate: Series
    true_size: Series  # None while it is down.
    payload_bytes_sent: Series


class Result(Struct, kw_only=True):
    format: int = FORMAT
    protocol: str
    seed: int
    engine: str
    digest: str
    network: dict[str, int]
    totals: Totals
    timing: Timing
    nodes: list[NodeResult]
    groups: list[Group]
    faults: list[Event]
    notices: list[str]
    params: dict[str, Any]  # As the nodes got them.
    schedule: str
    min_ticks: int
    max_ticks: int
    changes: list[Change] | None = None  # With `--track`.
    extras: dict[str, Any] = {}  # Top-level keys of the JSON that only some protocols have.
    history: list[History]  # In the order of `nodes`. The JSON has it only with `--track`.
    scenario: Scenario
    graph: Network
    replay: Any = None  # For `save`: the user's code and data, as they were at the run.

    def __post_init__(self) -> None:
        self.params = msgspec.json.decode(msgspec.json.encode(self.params))  # Tuples become the lists that are saved.

    @property
    def ok(self) -> bool:
        """Whether every node ended as planned."""
        return all(node.outcome in ("stopped", "crashed") and not node.error for node in self.nodes)

    def node(self, name: object) -> NodeResult:
        if str(name) not in self.graph.index:
            raise KeyError(f"there is no node {name!r}: {nearest(str(name), self.graph.index)}")
        return self.nodes[self.graph.index[str(name)]]

    def region(self, name: object = None) -> "Region":
        """An sps node's confidence region: by default, that of the first node that has one."""
        from orchestrator.report.regions import region_of

        return region_of(self, name)

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        omitted = {"extras", "scenario", "graph", "replay", *(("history", "changes") if self.changes is None else ())}
        fields = {key: value for key, value in msgspec.structs.asdict(self).items() if key not in omitted}
        plain: dict[str, Any] = msgspec.to_builtins(fields | self.extras)
        return plain

    def to_json(self) -> str:
        return msgspec.json.encode(self.to_dict()).decode()

    def to_dataframe(self, history: bool = False) -> "pandas.DataFrame":
        """One row for each node or, with `history`, for each node and tick: the tables that `save` writes."""
        from orchestrator.saving_tables import history_table, node_table

        try:
            import pandas
        except ModuleNotFoundError:
            raise ModuleNotFoundError("to_dataframe() needs pandas: pip install pandas") from None
        header, rows = (history_table if history else node_table)([self])
        return pandas.DataFrame(rows, columns=header)

    def plot(self, kind: str | None = None) -> "Figure":
        """A figure of the report: estimates, regions, bytes, traffic or network. By default, the answer's own."""
        from orchestrator.report.figures import plot

        return plot(self, kind)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the folder that `--out` would have written."""
        from orchestrator.saving import save_one

        save_one(self, folder, overwrite)

    @staticmethod
    def load(folder: str | os.PathLike[str], protocol: str | None = None) -> "Result":
        """A saved result. Name the protocol if the folder holds several."""
        from orchestrator.saving import load_one

        return load_one(folder, protocol)

    def __repr__(self) -> str:
        from orchestrator.report.terminal import as_text

        return as_text([self])
