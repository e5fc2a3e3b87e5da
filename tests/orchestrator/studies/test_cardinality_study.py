import csv

from orchestrator import Scenario, run
from orchestrator.studies import cardinality


def test_the_study_draws_every_figure_from_runs_that_anyone_can_replay(tmp_path, monkeypatch):
    monkeypatch.setattr(cardinality, "DRAWS", 100)
    text = cardinality.reproduce(tmp_path, runs=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(cardinality.FILES)
    assert (tmp_path / "table.md").read_text(encoding="utf-8") == text
    rows = [[cell.strip() for cell in line.split("|")[2:-1]] for line in text.splitlines() if line.startswith("|")]
    for paper, calculated in ("97.3%", "96.8%"), ("0.33", "0.331"), ("0.72", "0.718"), ("17", "17"), ("21", "21"):
        assert [row[2] for row in rows if row[0] == paper] == [calculated]

    with (tmp_path / "runs.csv").open() as file:
        saved = [
            row for row in csv.DictReader(file) if (row["protocol"], row["trials"], row["seed"]) == ("ems", "5", "2")
        ]
    replayed = run(Scenario("ems", preset="paper", seed=2, engine="simulator"))
    assert [float(row["size"]) for row in saved] == [node.result["size"] for node in replayed.nodes]
