import csv
import re

from orchestrator.studies import sps


def test_reproduce_writes_seven_figures_and_meets_the_papers_consensus_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(sps, "POINTS", {curve: points[1:4:2] for curve, points in sps.POINTS.items()})
    text = sps.reproduce(tmp_path, runs=1)

    assert {path.name for path in tmp_path.iterdir() if path.stat().st_size} == set(sps.FILES)
    for count in "90", "3,960", "29,700":
        assert re.search(rf"\| +{count} \| +{count} \|", text)
    with (tmp_path / "curves.csv").open() as file:
        consensus = [row for row in csv.DictReader(file) if (row["nodes"], row["curve"]) == ("100", "consensus")]
    assert [row["values_received"] for row in consensus] == ["1980", "3960"]
