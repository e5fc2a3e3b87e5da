import numpy as np
import pytest
from scipy import stats

from nodeagent.estimators import logscale
from nodeagent.randomness import Random


@pytest.mark.parametrize("bits", [5, 8, 11])
def test_the_cells_tile_the_line_in_falling_order_of_code(bits):
    edge = 0
    for code in reversed(range(2**bits)):
        low, high = logscale.cell(code, bits)
        assert low == edge
        assert logscale.encode(low, bits) == logscale.encode(high - 1, bits) == code
        assert low < logscale.value(code, bits) * logscale.unit(bits) < high
        edge = high
    assert edge == 16 * logscale.unit(bits)
    assert logscale.encode(100 * edge, bits) == 0


def test_a_draw_is_exponential():
    random = Random(5)
    drawn = [logscale.value(logscale.draw(random, 16), 16) for _ in range(5000)]
    assert stats.kstest(drawn, "expon").pvalue > 0.001


@pytest.mark.parametrize(("bits", "trials"), [(8, 1), (8, 5), (8, 100), (8, 2000), (5, 100)])
@pytest.mark.parametrize("size", [1, 2, 40, 1000, 10**6])
def test_the_95_percent_interval_covers_95_percent(size, bits, trials):
    # The least of `size` exponentials falls in each cell with a known chance, so no network is needed.
    edges = np.array([logscale.cell(code, bits)[0] for code in range(2**bits)]) / logscale.unit(bits)
    chances = np.diff(np.exp(-size * edges), prepend=0)
    hits = np.random.default_rng(size).multinomial(trials, chances, 10_000)
    estimates = trials / (hits * [logscale.value(code, bits) for code in range(2**bits)]).sum(axis=1)
    assert logscale.size(np.repeat(np.arange(2**bits), hits[0]).tolist(), bits) == pytest.approx(estimates[0])
    low, high = logscale.interval(1, trials, bits, 0.95)
    assert np.mean((low * estimates <= size) & (size <= high * estimates)) == pytest.approx(0.95, abs=0.009)
