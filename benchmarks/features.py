"""The rows of `corners.py`: each feature as a command and as a Python call, at any size."""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from answers import checked, checked_runs
from measuring import require

import orchestrator
import topologies

# Not the default seed, which everything is tuned on.
SEED = 20
MEAN_DEGREE = 14


@dataclass
class Feature:
    """`command` and `call` do the same job, and `work` and `work_printed` check it and count it in `unit`s."""

    name: str
    size: int | None  # The smaller size, or None if the job has only one.
    counted = "nodes"
    unit = "delivery"

    def prepare(self, size: int, folder: Path) -> None:
        """Write the inputs, off the clock."""

    def command(self, size: int, folder: Path) -> list[Any]:
        raise NotImplementedError

    def work_printed(self, stdout: str, size: int, folder: Path) -> int:
        raise NotImplementedError

    def call(self, size: int, folder: Path) -> Any:
        raise NotImplementedError

    def work(self, returned: Any, size: int, folder: Path) -> int:
        raise NotImplementedError


def _words(options: dict[str, Any]) -> list[Any]:
    words = []
    for key, value in options.items():
        if key == "params":
            words += [word for pair in value.items() for word in ("-p", "{}={}".format(*pair))]
        else:
            words += [f"--{key}"] if value is True else [f"--{key}", value]
    return words


@dataclass
class Run(Feature):
    protocol: str
    options: dict[str, Any] = field(default_factory=dict)

    def settings(self, size: int, folder: Path) -> dict[str, Any]:
        paths = {key: folder / self.options[key] for key in ("out", "trace", "data") if key in self.options}
        return {"engine": "simulator", "nodes": size, "seed": SEED} | self.options | paths

    def command(self, size, folder):
        return ["run", self.protocol, "--json", *_words(self.settings(size, folder))]

    def work_printed(self, stdout, size, folder):
        (run,) = checked_runs(stdout, "preset" not in self.options)
        return self.count(run["totals"]["deliveries"], size)

    def call(self, size, folder):
        return orchestrator.run(orchestrator.Scenario(self.protocol, **self.settings(size, folder)))

    def work(self, returned, size, folder):
        for key in self.options.keys() & {"out", "trace"}:
            require((folder / self.options[key]).exists(), f"--{key} wrote nothing")
        return self.count(checked(returned.to_dict(), "preset" not in self.options)["totals"]["deliveries"], size)

    def count(self, deliveries: int, size: int) -> int:
        return deliveries


class Rounds(Run):
    counted = "rounds"

    def settings(self, size, folder):
        return super().settings(20, folder) | {"params": {"rounds": size}}


class Dimension(Run):
    counted, unit = "floats", "float delivered"

    def count(self, deliveries, size):
        return deliveries * size

    def settings(self, size, folder):
        return super().settings(20, folder) | {"params": {"rounds": 20, "dimension": size}}


class DataTable(Run):
    counted, unit = "rows", "row"

    def prepare(self, size, folder):
        a, b, noise = np.random.default_rng(SEED).normal(size=(3, size))
        table = np.column_stack([np.arange(size) % 20, a, b, 1 + 2 * a - b + noise / 10])
        np.savetxt(folder / self.options["data"], table, "%g", ",", header="id,a,b,y", comments="")

    def settings(self, size, folder):
        return super().settings(20, folder)

    def count(self, deliveries, size):
        return size


class Sweep(Run):
    counted, unit = "seeds", "run"

    def command(self, size, folder):
        options = _words(self.settings(12, folder))
        return ["sweep", self.protocol, "--seeds", size, "--vary", "loss=0,0.1", "--json", *options]

    def work_printed(self, stdout, size, folder):
        require(len(checked_runs(stdout)) == 2 * size, "runs are missing")
        return 2 * size

    def call(self, size, folder):
        return orchestrator.sweep(self.protocol, size, {"loss": [0, 0.1]}, **self.settings(12, folder))

    def work(self, returned, size, folder):
        require(returned.ok, "a run failed")
        return 2 * size


class Report(Feature):
    unit = "node"

    def prepare(self, size, folder):
        orchestrator.run(orchestrator.Scenario("ems", nodes=size, seed=SEED, engine="simulator", out=folder / "saved"))
        (folder / "saved/report.html").unlink()

    def command(self, size, folder):
        return ["report", folder / "saved"]

    def work_printed(self, stdout, size, folder):
        return self.work(None, size, folder)

    def call(self, size, folder):
        from orchestrator.report.page import write_report
        from orchestrator.saving_folder import Folder

        with Folder(folder / "saved", overwrite=True) as claimed:
            write_report(claimed)

    def work(self, returned, size, folder):
        require((folder / "saved/report.html").exists(), "it wrote no report")
        return size


class Conformance(Feature):
    unit = "requirement"

    def command(self, size, folder):
        return ["conform"]

    def work_printed(self, stdout, size, folder):
        tally = re.search(r"(\d+) passed, 0 failed", stdout)
        require(tally, "a requirement failed")
        return int(tally[1])

    def call(self, size, folder):
        from orchestrator.conformance.suite import Subject, conform

        return asyncio.run(conform(Subject(), ["ems", "bas", "sps"]))

    def work(self, returned, size, folder):
        require(all(verdict.status == "pass" for verdict in returned), "a requirement failed")
        return len(returned)


@dataclass
class NetworkFile(Feature):
    """A user's own file. Its size is unknown, so the command and the call can only be checked against each other."""

    file: str
    unit = "link"

    def command(self, size, folder):
        return ["network", "--topology", folder / self.file, "--json"]

    def work_printed(self, stdout, size, folder):
        return json.loads(stdout)["links"]

    def call(self, size, folder):
        return topologies.read_topology(folder / self.file)

    def work(self, returned, size, folder):
        return len(returned.links)


def _radius(nodes: int) -> float:
    return (MEAN_DEGREE / np.pi / nodes) ** 0.5


@dataclass
class GeneratedFile(NetworkFile):
    write: Callable[[nx.Graph, Path], Any]

    def prepare(self, size, folder):
        graph = nx.random_geometric_graph(size, _radius(size), seed=SEED)
        for _, attributes in graph.nodes(data=True):
            attributes["x"], attributes["y"] = attributes.pop("pos")
        self.write(graph, folder / self.file)
        (folder / "links").write_text(str(graph.number_of_edges()))

    def work(self, returned, size, folder):
        require(len(returned.links) == int((folder / "links").read_text()), "the links differ from those written")
        return len(returned.links)


class Positions(GeneratedFile):
    def command(self, size, folder):
        return ["network", "--positions", folder / self.file, "--radius", _radius(size), "--json"]

    def call(self, size, folder):
        return topologies.read_positions(folder / self.file, _radius(size))


def _write_json(graph: nx.Graph, path: Path) -> None:
    path.write_text(json.dumps(nx.node_link_data(graph, edges="links")))


def _write_positions(graph: nx.Graph, path: Path) -> None:
    path.write_text("id,x,y\n" + "".join(f"{node},{at['x']},{at['y']}\n" for node, at in graph.nodes(data=True)))


SAVED = {"out": "saved", "overwrite": True}
FAULTS = {
    "loss": {"loss": 0.3},
    "burst": {"burst": "0.05,0.3"},
    "duplicate": {"duplicate": 0.2},
    "corrupt": {"corrupt": 0.1},
    "delay": {"delay": "0..3"},
    "link": {"topology": "grid", "link": "0,1@loss=0.5"},
    "mtu": {"mtu": 40, "loss": 0.05},
    "crash": {"crash": "1@5"},
    "restart": {"crash": "1@5", "restart": "1@15"},
    "join": {"join": "1@10"},
    "pause": {"pause": "1@5..15"},
    "partition": {"partition": "0,1@5..15"},
    "cut": {"topology": "grid", "cut": "0,1@5..15"},
    "churn": {"churn": "0.005@0..20"},
}
MANY_SUMS = {"m": 100, "q": 10, "truth": ",".join(["0.3"] * 10)}

FEATURES = [
    *(Run(f"protocol/{name}", 30, name) for name in ("ems", "bas", "sps")),
    Run("protocol/average", 30, "average", {"params": {"rounds": 40}}),
    Rounds("protocol/average-rounds", 100, "average"),
    Dimension("protocol/average-dimension", 100, "average"),
    *(Run(f"paper/{name}", 8, name, {"preset": "paper"}) for name in ("ems", "bas", "sps")),
    *(Run(f"sps/{name}", 10, "sps", {"params": {"strategy": name}}) for name in ("consensus", "mixed")),
    Run("sps/m100-10-parameters", 20, "sps", {"params": MANY_SUMS}),
    DataTable("sps/data", 200, "sps", {"data": "data.csv", "id": "id", "response": "y", "regressors": "a,b"}),
    *(Run(f"schedule/{name}", 12, "bas", {"schedule": name}) for name in ("phased", "sync", "poisson")),
    *(Run(f"fault/{name}", 12, "bas", options) for name, options in FAULTS.items()),
    Run("fault/track", 12, "ems", {"crash": "1@20", "track": 60}),
    Run("graph/star", 100, "bas", {"topology": "star"}),
    Run("graph/path", 15, "bas", {"topology": "path"}),
    Run("graph/complete", 12, "bas", {"topology": "complete"}),
    *(Run(f"processes/{name}", 10, name, {"engine": "processes"}) for name in ("ems", "bas", "sps")),
    *(
        Run(f"processes/{kind}", size, "bas", {"engine": "processes", "topology": kind})
        for kind, size in (("star", 10), ("path", 6), ("complete", 5))
    ),
    Run("processes/restart", 6, "bas", {"engine": "processes"} | FAULTS["restart"]),
    GeneratedFile("file/edge-list", 500, "network.txt", lambda graph, path: nx.write_edgelist(graph, path, data=False)),
    GeneratedFile("file/graphml", 500, "network.graphml", nx.write_graphml),
    GeneratedFile("file/gml", 500, "network.gml", nx.write_gml),
    GeneratedFile("file/json", 500, "network.json", _write_json),
    Positions("file/positions", 500, "positions.csv", _write_positions),
    Sweep("sweep/plain", 10, "bas"),
    Sweep("sweep/out", 10, "bas", SAVED),
    Run("output/out", 30, "ems", SAVED),
    Run("output/trace", 20, "ems", {"trace": "trace.jsonl", "overwrite": True}),
    Report("output/report", 30),
    Conformance("conform", None),
]
