import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from orchestrator import ScenarioError
from orchestrator.cli.reproduce import command


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    """The command around a study that writes one file. The real studies have tests of their own."""

    def study(out, runs):
        (out / "table.md").write_text(f"{runs} runs")
        return "the table"

    fake = SimpleNamespace(FILES=["table.md"], reproduce=study, __spec__=None)
    monkeypatch.setitem(sys.modules, "orchestrator.studies.sps", fake)
    return lambda *more: CliRunner().invoke(command, ["sps", "--out", str(tmp_path), *more], catch_exceptions=False)


def test_earlier_figures_are_replaced_only_when_asked(reproduce, tmp_path):
    assert reproduce("--runs", "3").stdout == "the table\n"
    with pytest.raises(ScenarioError, match="--overwrite"):
        reproduce("--runs", "4")
    assert (tmp_path / "table.md").read_text() == "3 runs"
    reproduce("--runs", "4", "--overwrite")
    assert (tmp_path / "table.md").read_text() == "4 runs"
