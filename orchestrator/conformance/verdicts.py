"""The suite's verdicts as a table and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from orchestrator.conformance.requirements import TITLES
from orchestrator.conformance.suite import Verdict
from orchestrator.validation import printable

_STYLES = {"pass": "green", "FAIL": "bold red", "not reached": "dim"}


def show(verdicts: Sequence[Verdict], console: Console) -> None:
    protocols = list(dict.fromkeys(verdict.protocol for verdict in verdicts))
    statuses = {(verdict.requirement, verdict.protocol): verdict.status for verdict in verdicts}
    table = Table("", "requirement", *protocols, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for requirement, title in TITLES.items():
        row = [statuses.get((requirement, protocol), "") for protocol in protocols]
        if any(row):
            table.add_row(requirement, title, *(Text(status, _STYLES.get(status, "")) for status in row))
    console.print(table)
    for verdict in verdicts:
        if verdict.status == "FAIL":
            console.print(
                Text(f"\n{verdict.protocol} {verdict.requirement}: {TITLES[verdict.requirement]}", "bold red")
            )
            console.print(Text(printable(verdict.detail)), soft_wrap=True)
    tally = Counter(statuses.values())
    summary = f"\n{tally['pass']} passed, {tally['FAIL']} failed"
    if tally["pass"] < len(verdicts):
        summary += f", {tally['not reached']} not reached, since a failure ends its case. See docs/wire.md."
    console.print(Text(summary))


def write_junit(verdicts: Sequence[Verdict], path: Path) -> None:
    """A test suite for each protocol, and a test case for each requirement."""
    root = ElementTree.Element("testsuites", name="gossiplab conform")
    for protocol in dict.fromkeys(verdict.protocol for verdict in verdicts):
        own = [verdict for verdict in verdicts if verdict.protocol == protocol]
        tally = Counter(verdict.status for verdict in own)
        counts = {"tests": len(own), "failures": tally["FAIL"], "errors": 0, "skipped": tally["not reached"]}
        suite = ElementTree.SubElement(root, "testsuite", {key: str(n) for key, n in counts.items()}, name=protocol)
        for verdict in own:
            name = f"{verdict.requirement} {TITLES[verdict.requirement]}"
            case = ElementTree.SubElement(
                suite, "testcase", classname=protocol, name=name, time=f"{verdict.time_s:.3f}"
            )
            if verdict.status == "FAIL":
                ElementTree.SubElement(case, "failure", message=name).text = printable(verdict.detail)
            elif verdict.status == "not reached":
                ElementTree.SubElement(case, "skipped", message="an earlier failure ended its case")
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
