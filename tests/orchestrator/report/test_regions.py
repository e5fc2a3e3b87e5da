import io

import numpy as np
import pytest

from orchestrator import Scenario, run
from orchestrator.centralized import centralized_sps


def sps(**options):
    return run(Scenario("sps", engine="simulator", **options))


def test_each_panel_shows_a_projection_that_fills_its_box():
    region = sps().region("3")
    figure = region.plot()
    for axes, pair in zip(figure.axes, ([0, 1], [0, 2], [1, 2]), strict=True):
        outline = axes.patches[0].get_xy()
        assert np.c_[outline.min(axis=0), outline.max(axis=0)] == pytest.approx(region.box[pair], abs=1e-4)
    assert "truth" in [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_centralized_region_plots_itself():
    x = np.linspace(0, 10, 50)
    region = centralized_sps(np.c_[np.ones(50), x], x + np.random.default_rng(1).normal(size=50))
    outline = region.plot().axes[0].patches[0].get_xy()
    assert np.c_[outline.min(axis=0), outline.max(axis=0)] == pytest.approx(region.box, abs=1e-3)


def test_an_unbounded_region_is_explained_and_names_stay_text():
    data = {r"$\bad{$": [1, 2], "y": [3, 5]}
    figure = sps(nodes=2, data=data, response="y", regressors=[r"$\bad{$"]).region().plot()
    figure.savefig(io.BytesIO())
    assert "too few" in figure.axes[0].get_title(loc="left").replace("\n", " ")
    assert figure.axes[0].get_ylabel() == r"$\bad{$"


def test_one_parameter_is_a_bar():
    region = sps(params={"truth": 2}).region()
    assert list(region.plot().axes[0].lines[0].get_xdata()) == region.box[0].tolist()


def test_a_node_with_no_region_says_so():
    with pytest.raises(ValueError, match="node 1 has no region"):
        sps(nodes=4, crash="1@1").region(1)


def test_a_notebook_shows_a_region_without_pyplot():
    result = sps(nodes=12)
    for figure in result.region().plot([(0, 1)]), result.plot():
        assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("pairs", [[], (0, 1), [(1, 3)], [(0, 1, 2)], [("p1", "p2")]])
def test_pairs_that_name_no_parameters_are_refused(pairs):
    with pytest.raises(ValueError, match="from 0 to 2"):
        sps(nodes=4).region().plot(pairs)
