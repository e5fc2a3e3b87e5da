"""One network, or one sweep, across the workers of a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.engines.cluster.options import wants_cluster as wants_cluster

if TYPE_CHECKING:
    from orchestrator.engines.cluster.engine import Cluster as Cluster
    from orchestrator.engines.cluster.sweeps import SweepHosts as SweepHosts

# Loaded on first use, so that a local run pays nothing for Dask.
_HOMES = {"Cluster": "engine", "SweepHosts": "sweeps"}
INSTALL = "pip install '.[cluster]' in a copy of gossiplab"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        from orchestrator.validation import ScenarioError

        raise ScenarioError(f"a cluster needs {error.name}, which is in the cluster extra: {INSTALL}") from None
