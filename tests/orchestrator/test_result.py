import base64
import os
import tempfile

import numpy as np
import pytest
from jupyter_client import KernelManager

from orchestrator import Scenario, ScenarioError, run


@pytest.fixture(scope="module")
def result():
    return run(Scenario("ems", topology="ring", nodes=6, partition="0,1@3..", engine="simulator"))


def test_data_frames(result):
    nodes, history = result.to_dataframe(), result.to_dataframe(history=True)
    assert nodes["truth"].tolist() == [2, 2, 4, 4, 4, 4]
    assert nodes["interval_1"].tolist() == [node.result["interval"][1] for node in result.nodes]
    assert history.groupby("name")["payload_bytes_sent"].max().sum() == result.totals.payload_bytes


def test_the_plot_has_each_components_truth(result):
    truths = [line for line in result.plot().axes[0].lines if line.get_linestyle() == "--"]
    steps = {tuple(np.interp([2.75, 3], *line.get_data())) for line in truths}
    assert steps == {(6, 2), (6, 4)}


@pytest.mark.parametrize(("kind", "message"), [("byte", "did you mean 'bytes'"), ("regions", "no node has a region")])
def test_a_figure_that_is_not_there(result, kind, message):
    with pytest.raises(ScenarioError, match=message):
        result.plot(kind)


@pytest.fixture
def client():
    """Of a kernel in this interpreter, whatever else is installed. Over TCP, another process could take its ports."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        kernel = KernelManager(transport="ipc", ip=f"{folder}/k", connection_file=f"{folder}/kernel.json")
        kernel.kernel_spec_manager.kernel_dirs = []
        kernel.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": folder})
        client = kernel.client()
        try:
            client.start_channels()
            client.wait_for_ready()
            yield client
        finally:
            client.stop_channels()
            kernel.shutdown_kernel(now=True)


def test_in_a_jupyter_kernel(client):
    def shown(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append)["content"]
        assert reply["status"] == "ok", reply
        [data] = [message["content"]["data"] for message in messages if "data" in message["content"]]
        return data

    text = shown("from orchestrator import Scenario, run\nresult = run(Scenario('bas', nodes=5))\nresult")
    assert "processes" in text["text/plain"]
    assert "5/5" in text["text/plain"]
    assert "<table" in shown("result.to_dataframe()")["text/html"]
    for code in "result.plot()", "run(Scenario('sps', nodes=12, engine='simulator')).plot()":
        assert base64.b64decode(shown(code)["image/png"]).startswith(b"\x89PNG")
