"""What a machine has installed. A seed fixes a run only if every host has the launcher's code."""

import hashlib
import sys
from importlib.metadata import version
from pathlib import Path

from orchestrator.validation import ScenarioError

# A run's hosts execute only the agents. A sweep's also plan and judge.
RUN_PACKAGES = ("nodeagent",)
SWEEP_PACKAGES = ("nodeagent", "orchestrator", "topologies")


def installed(packages: tuple[str, ...] = ()) -> dict[str, str]:
    """Versions, and a fingerprint of the source of each of `packages`."""
    found = {name: version(name) for name in ("gossiplab", "distributed")}
    found["Python"] = "{}.{}".format(*sys.version_info)
    for package in packages:
        sources = sorted((Path(__file__).parents[3] / package).rglob("*.py"))
        found[package] = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    return found


def check_alike(host: str, theirs: dict[str, str], ours: dict[str, str]) -> None:
    for name, own in ours.items():
        if theirs.get(name) == own:
            continue
        if name in SWEEP_PACKAGES:
            raise ScenarioError(
                f"{host} has gossiplab {ours['gossiplab']} too, but other code in {name}: install this copy there"
            )
        raise ScenarioError(f"{host} has {name} {theirs.get(name)}, and this machine {own}: install {name} {own} there")
