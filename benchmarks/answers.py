"""Check the JSON of a gossiplab run, so that no wrong answer gets a time."""

import json
import math
from typing import Any

import numpy as np
from measuring import require

Run = dict[str, Any]


def checked_runs(stdout: str, exact: bool = True) -> list[Run]:
    runs = [checked(json.loads(line), exact) for line in stdout.splitlines()]
    require(runs, "it printed no result")
    return runs


def checked(run: Run, exact: bool = True) -> Run:
    """The papers' own algorithms promise no right answer: without `exact`, nodes need only end as planned."""
    living = [node for node in run["nodes"] if node["outcome"] != "crashed"]
    require(living and all(node["outcome"] == "stopped" for node in living), "a node did not stop")
    if run["engine"] == "processes":
        require(len({node["pid"] for node in living}) == len(living), "two nodes share a process")
    if not exact:
        return run
    require(all(node["result"] for node in living), "a node has no answer")
    whole = not run["faults"] and run["network"]["components"] == 1
    sizes = [len(living) if whole else node["component_size"] for node in living]
    answers, truths = [node["result"] for node in living], [node["truth"] for node in living]
    match run["protocol"]:
        case "bas":
            right = [answer["size"] for answer in answers] == sizes
        case "ems":
            right = all(map(_near, answers, sizes)) and (not whole or len({a["size"] for a in answers}) == 1)
        case "sps":
            # Several times the error of least squares on the benchmarks' data.
            right = np.allclose(np.array([answer["estimate"] for answer in answers], float), truths, rtol=0, atol=0.5)
        case _:
            # Averaging keeps the mean.
            right = np.allclose(np.mean([answer["value"] for answer in answers], axis=0), truths[0], rtol=0, atol=1e-9)
    require(right, f"{run['protocol']} gave a wrong answer")
    return run


def _near(answer: dict[str, Any], size: int) -> bool:
    """Within twice the 95% interval, which a right estimate leaves about once in 10,000 runs."""
    low, high = answer["interval"]
    return abs(math.log(answer["size"] / size)) <= math.log(high / low)
