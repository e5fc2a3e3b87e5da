"""Which cluster options go together, and what a host's name may be."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.validation import ScenarioError

if TYPE_CHECKING:
    from orchestrator.scenario import Scenario

# ssh puts a name into the user's ProxyCommand, which a shell runs, so nothing that a shell acts on may pass.
_HOST = re.compile(r"(\w[\w.-]*@)?(\w[\w.-]*|[\da-f.]*:[\da-f.]*:[\da-f:.]*)", re.ASCII | re.IGNORECASE)


def wants_cluster(scenario: Scenario, sweep: bool = False) -> bool:
    """Whether the scenario names a cluster. It refuses cluster options that are wrong or would do nothing."""
    hosts, has_scheduler = scenario.hosts, scenario.scheduler is not None
    if hosts and has_scheduler:
        raise ScenarioError("--hosts starts a cluster, and --scheduler uses one that exists: give only one of them")
    for flag, value in ("--ssh-config", scenario.ssh_config), ("--remote-python", scenario.remote_python):
        if value is not None and not hosts:
            raise ScenarioError(f"{flag} has no effect without --hosts: drop it, or add --hosts")
    if scenario.insecure and not has_scheduler:
        raise ScenarioError("--insecure has no effect without --scheduler: drop it")
    if (hosts or has_scheduler) and scenario.engine == "simulator" and not sweep:
        raise ScenarioError("a simulated run is one process, and cannot use a cluster: drop --engine simulator")
    for host in hosts:
        if not _HOST.fullmatch(host):
            raise ScenarioError(
                f"--hosts has {host!r}, which is not a host: give a name, an address or user@name, "
                "and put ports and other options in your ssh config"
            )
        if hosts.count(host) > 1:
            raise ScenarioError(f"--hosts has {host} twice: name each host once")
    if scenario.ssh_config is not None and not Path(scenario.ssh_config).expanduser().exists():
        raise ScenarioError(f"there is no file {scenario.ssh_config}: check --ssh-config")
    return bool(hosts) or has_scheduler
