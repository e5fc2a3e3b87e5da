"""The tutorial and the README are run as a reader would run them, and the docs' links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def execute(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return execute


def rows(output):
    """The estimate, truth and agreement of each row of a size table."""
    return re.findall(r"(\d+) +(\d+) +(\d+/\d+)", output)


def test_the_tutorial_does_what_it_says(follow, tmp_path):
    demo, replay, farm, broken, soil, _ = (follow("sh", "-ec", block) for block in blocks("docs/tutorial.md", "sh"))
    assert rows(demo) == rows(replay) == [("40", "40", "40/40")]
    assert rows(farm) == [("6", "6", "6/6")]
    assert rows(broken) == [("4", "4", "4/4"), ("2", "2", "2/2")]
    assert "6/6" in soil
    (script,) = blocks("docs/tutorial.md", "python")
    assert follow(sys.executable, "-c", script).splitlines()[-1].startswith("33 ")
    for made in "first/report.html", "costs/report.html", "costs/runs.csv", "karate.pdf":
        assert (tmp_path / made).stat().st_size


def test_the_readme_shows_real_output_and_its_commands_run(follow):
    def without_times(table):
        return [re.sub(r"[\d.]+ s$", "", line).split() for line in table.splitlines() if "─" not in line]

    (shown,) = blocks("README.md", "text")
    assert without_times(follow("gossiplab", "run")) == without_times(shown)
    for line in "".join(blocks("README.md", "sh")).splitlines():
        if line.startswith("gossiplab") and "--hosts" not in line:
            follow("sh", "-ec", line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text()):
        assert (page.parent / target).exists(), target
