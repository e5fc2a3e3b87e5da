"""What is refused before any connection is made."""

import sys

import pytest

from orchestrator import Scenario, ScenarioError
from orchestrator.engines import cluster
from orchestrator.engines.cluster import wants_cluster


@pytest.mark.parametrize("host", ["a", "node-1.lab", "me@a", "10.0.0.2", "fd00::2", "me@::1"])
def test_a_host_is_a_name_or_an_address(host):
    assert wants_cluster(Scenario(hosts=[host]))


@pytest.mark.parametrize("host", ["-oProxyCommand=x", "me@-v", "a;b", "$(a)", "`a`", "a b", "a\n", "", "a:22", "%h"])
def test_a_host_that_a_shell_or_ssh_could_act_on_is_refused(host):
    with pytest.raises(ScenarioError, match="not a host"):
        wants_cluster(Scenario(hosts=[host]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ssh_config": "config"}, "--ssh-config has no effect"),
        ({"remote_python": "python", "scheduler": "localhost:1"}, "--remote-python has no effect"),
        ({"insecure": True, "hosts": "a"}, "--insecure has no effect"),
        ({"hosts": "a", "scheduler": "localhost:1"}, "only one"),
        ({"hosts": "a", "engine": "simulator"}, "drop --engine simulator"),
        ({"hosts": "a,b,a"}, "a twice"),
        ({"hosts": "a", "ssh_config": "/no/such/file"}, "no file"),
    ],
)
def test_options_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ScenarioError, match=message):
        wants_cluster(Scenario(**settings))


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(f"{cluster.__name__}.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ScenarioError, match=r"pip install '\.\[cluster\]'"):
        _ = cluster.Cluster
