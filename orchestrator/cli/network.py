"""`gossiplab network`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.options import ScenarioCommand
from orchestrator.scenario import OPTIONS, Scenario
from orchestrator.validation import ScenarioError, printable

if TYPE_CHECKING:
    from topologies import Network

_KEYS = [*(option.name for option in OPTIONS if option.metadata["group"] == "Network"), "seed", "id"]
_SUFFIXES = (".svg", ".pdf", ".png", ".json")
MAX_SIZES = 8


@click.command(cls=ScenarioCommand, keys=_KEYS)
@click.argument("scenario", required=False, metavar="[SCENARIO.toml]")
@click.option("--out", metavar="FILE|DIR", help="Draw it as .svg, .pdf or .png, or save it as .json. DIR gets both.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
@click.option("--json", "as_json", is_flag=True, help="Print the `network` object of a run's JSON.")
def command(scenario: str | None, out: str | None, overwrite: bool, as_json: bool, settings: dict[str, Any]) -> None:
    """Describe or draw the network that these options, or a scenario file, give to `gossiplab run`."""
    from orchestrator.networks import network_of
    from orchestrator.scenario_file import gather

    others, settings, notices = gather([scenario] if scenario else [], settings)
    if scenario in others:
        raise ScenarioError(f"{scenario} is not a scenario file: give a network as --topology {scenario}")
    network = network_of(Scenario(**settings))
    paths = _new_files(Path(out).expanduser(), overwrite) if out else []
    for notice in (*notices, *network.notices):
        print(printable(notice), file=sys.stderr)
    counts = {"nodes": len(network.names), "links": len(network.links), "components": len(network.components)}
    print(json.dumps(counts) if as_json else _description(network), flush=True)
    for path in paths:
        _write(network, path)
        print(printable(f"wrote {path}"), file=sys.stderr)
    if not (paths or as_json):
        print("to draw it, add --out network.svg", file=sys.stderr)


def _description(network: "Network") -> str:
    degrees = sorted(map(len, network.neighbours))
    sizes = sorted(map(len, network.components), reverse=True)
    listed = ", ".join(f"{size:,}" for size in sizes[:MAX_SIZES]) + ", …" * (len(sizes) > MAX_SIZES)
    lines = {
        "nodes": f"{len(degrees):,}",
        "links": f"{len(network.links):,}",
        "components": f"{len(sizes):,}" + f" (of {listed} nodes)" * (len(sizes) > 1),
        "degree": f"{degrees[0]:,} to {degrees[-1]:,}, mean {sum(degrees) / len(degrees):.2f}",
        "diameter": f"{network.diameter():,}" + " (the most within a component)" * (len(sizes) > 1),
    }
    if losses := sorted(network.loss.values()):
        lines["loss"] = f"{losses[0]:.3g} to {losses[-1]:.3g}, mean {sum(losses) / len(losses):.3g}"
    return "\n".join(f"{name:<11} {text}" for name, text in lines.items())


def _new_files(out: Path, overwrite: bool) -> list[Path]:
    from orchestrator.saving_files import check_new_file

    if out.is_dir() or not (out.suffix or out.exists()):
        out.mkdir(parents=True, exist_ok=True)
        paths = [out / "network.svg", out / "network.json"]
    elif out.suffix.lower() in _SUFFIXES:
        paths = [out]
    else:
        raise ScenarioError(f"--out {out} has no known ending: use {', '.join(_SUFFIXES)}, or name a folder")
    for path in paths:
        check_new_file(path, "--out", overwrite)
    return paths


def _write(network: "Network", path: Path) -> None:
    from orchestrator.saving_files import atomic
    from topologies import write_network

    with atomic(path) as draft:
        if path.suffix.lower() == ".json":
            write_network(network, draft)
        else:
            from orchestrator.report import graph, layout, sheet

            draft.write_bytes(
                sheet.rendered(graph.draw_network(network, layout.layout(network)), path.suffix[1:].lower())
            )
