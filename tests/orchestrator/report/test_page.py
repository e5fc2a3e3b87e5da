import shutil
from xml.etree import ElementTree

import networkx as nx
import pytest
from playwright.sync_api import sync_playwright

from nodeagent import Protocol
from orchestrator import Result, Scenario, run
from orchestrator.cli.commands import gossiplab as cli

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
NAMES = ["</script><script>hit=1</script>", "<img src=x onerror=hit=1>", "{{ 7*7 }}", r"$\bad{$", "<!--", "节点"]

# The colour of the canvas at a node's centre.
PIXEL = """node => '#' + [...view.canvas.getContext('2d').getImageData(view.x[node], view.y[node], 1, 1).data]
    .slice(0, 3).map(byte => byte.toString(16).padStart(2, '0')).join('')"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE, timeout=0)


@pytest.fixture
def opened(browser, tmp_path_factory):
    """Opens a report away from its folder. It must log no error, and ask for nothing but itself."""
    page, complaints = browser.new_page(offline=True), []
    page.set_default_timeout(0)  # The test's own limit is enough.
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or complaints.append(request.url))

    def open_report(folder):
        page.goto(f"file://{shutil.copy(folder / 'report.html', tmp_path_factory.mktemp('alone'))}")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_report
    page.close()
    assert not complaints


def command(*arguments):
    assert not cli.main(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    faults = ["--crash=3@10", "--pause=5@2..4", "--partition=6,7@12..20", "--cut=0,1@1..2"]
    command("run", "bas", "sps", "--topology=ring", "--nodes=12", "--engine=simulator", *faults, "--out", folder)
    return folder


def test_the_slider_colours_nodes_and_marks_faults(opened, saved):
    page, result = opened(saved), Result.load(saved, "bas")
    assert result.digest in page.inner_text("#summary")
    assert page.locator("#marks i").count() == len({fault.tick for fault in result.faults})
    colours, (low, high), shades = [], page.evaluate("run.limits"), page.evaluate("data.shades")
    for tick in 0, 9, result.node(0).ticks:
        page.fill("#slider", str(tick))
        colours.append(page.evaluate(PIXEL, 0))
    assert colours[0] == "#ffffff"
    assert colours[2] == shades[round(63 * (11 - low) / (high - low))]
    expected = {1: (False, [], 1), 3: (False, [5], 0), 10: (True, [], 0), 12: (True, [], 2), 20: (True, [], 0)}
    for tick, (down, paused, cut) in expected.items():
        page.fill("#slider", str(tick))
        assert (page.evaluate(PIXEL, 3) == "#c9372c") == down
        assert page.evaluate("[[...view.scene.paused], view.scene.cut.size]") == [paused, cut]


def test_playing_following_a_node_and_changing_the_protocol(opened, saved):
    page = opened(saved)
    # The page's timers move only when told, so the test cannot miss the middle of the play.
    page.clock.install(time=0)
    page.clock.pause_at(10**6)
    page.click("#play")
    page.clock.run_for(1000)
    assert 1 < page.evaluate("frame") < page.evaluate("run.ticks.length") - 1
    page.fill("#slider", "14")
    page.click("#network", position=page.evaluate("({x: view.x[6], y: view.y[6]})"))
    assert page.inner_text("#detail").startswith("Node 6:")
    assert "truth 2." in page.inner_text("#detail")
    assert not page.is_visible("img[alt^=Confidence]")
    page.click("nav >> text=sps")
    assert page.is_visible("img[alt^=Confidence]")
    assert "records held 11" in page.inner_text("#detail")


def test_names_stay_text(opened, tmp_path):
    data = {"<i>$x": range(7), "y": [1, 3, 2, 5, 4, 7, 6]}
    model = {"data": data, "response": "y", "regressors": ["<i>$x"]}
    graph = nx.cycle_graph([*NAMES, "bell\a"])
    run(Scenario("sps", topology=graph, crash=f"{NAMES[0]}@2", engine="simulator", out=tmp_path, **model))
    page = opened(tmp_path)
    assert page.locator("#nodes tbody td:first-child").all_text_contents() == [*NAMES, r"bell\x07"]
    assert page.text_content("#faults tbody td:last-child") == NAMES[0]
    assert page.evaluate("window.hit") is None
    assert r"$\bad{$" in ElementTree.parse(tmp_path / "figures" / "network.svg").getroot().itertext()


def test_a_protocol_that_fails_on_one_node(opened, tmp_path):
    class Broken(Protocol):
        def start(self):
            raise RuntimeError("<b>no</b>")

    run(Scenario(Broken, nodes=1, engine="simulator", out=tmp_path))
    assert "RuntimeError: <b>no</b>" in opened(tmp_path).inner_text("pre.bad")


def test_2000_nodes_without_positions(opened, tmp_path):
    run(Scenario("average", topology=nx.cycle_graph(2000), params={"rounds": 3}, engine="simulator", out=tmp_path))
    assert (tmp_path / "report.html").stat().st_size < 3e6
    page = opened(tmp_path)
    assert page.locator("#nodes tbody tr").count() == 200
    page.fill("#filter", "1999")
    page.click("#nodes tbody tr")
    assert page.inner_text("#detail").startswith("Node 1999:")


def test_a_sweep_has_curves_with_error_bars(opened, tmp_path):
    from orchestrator.report.curves import curves_figure
    from orchestrator.studies.sweep_folder import load_sweep

    command("sweep", "ems", "--nodes=4", "--seeds=3", "--vary=loss=0,0.3", "--out", tmp_path)
    page, panels = opened(tmp_path), load_sweep(tmp_path).panels()
    assert page.locator("#summary tbody tr").count() == 2
    assert page.locator("figure").count() == len(panels)
    [bars] = curves_figure(panels[-1]).axes[0].collections
    [points] = panels[-1].curves.values()
    drawn = [value for (x, low), (_, high) in bars.get_segments() for value in (x, low, high)]
    assert drawn == pytest.approx([value for x, _, low, high in points for value in (x, low, high)])


def test_the_report_command_writes_the_same_page_and_other_formats(saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "copy")
    (folder / "report.html").unlink()
    command("report", folder, "--format=pdf")
    assert (folder / "report.html").read_bytes() == (saved / "report.html").read_bytes()
    assert (folder / "figures" / "sps-regions.pdf").read_bytes().startswith(b"%PDF")
