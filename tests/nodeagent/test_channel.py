from itertools import groupby
from statistics import fmean

import pytest
from scipy import stats

from nodeagent.channel import Channel
from nodeagent.plan import LinkFaults, Outage
from nodeagent.wire import TICK

COUNT = 20_000
PAYLOAD = bytes(range(100))


def carried(mtu_bytes=None, **faults):
    channel = Channel(1, LinkFaults(**faults), (), mtu_bytes)
    return [channel.carry(serial, 0, 0, 1, PAYLOAD) for serial in range(COUNT)]


def test_independent_loss_has_the_stated_rate():
    assert stats.binomtest(sum(fate == "loss" for _, fate, _ in carried(loss=0.3)), COUNT, 0.3).pvalue > 0.01


def test_a_payload_of_four_frames_needs_all_four():
    results = carried(mtu_bytes=30, loss=0.2)
    assert stats.binomtest(sum(fate is None for _, fate, _ in results), COUNT, 0.8**4).pvalue > 0.01
    assert fmean(heard for _, _, heard in results) == pytest.approx(3.2, abs=0.03)


def test_bursts_follow_the_gilbert_elliott_chain():
    fates = [fate for _, fate, _ in carried(burst_start=0.05, burst_end=0.25)]
    assert fates.count("burst") / COUNT == pytest.approx(0.05 / 0.3, abs=0.02)
    assert fmean(len(list(run)) for fate, run in groupby(fates) if fate) == pytest.approx(4, abs=0.4)


def test_corruption_changes_the_bytes():
    damaged = [payload for payload, _, _ in carried(corrupt=0.1) if payload != PAYLOAD]
    assert stats.binomtest(len(damaged), COUNT, 0.1).pvalue > 0.01


def test_delay_is_even_and_a_duplicate_has_its_own():
    channel = Channel(1, LinkFaults(duplicate=0.25, delay=(TICK, 3 * TICK)), (), None)
    arrivals = [channel.arrivals(serial, 0) for serial in range(COUNT)]
    assert stats.kstest([each[0] / TICK for each in arrivals], "uniform", (1, 2)).pvalue > 0.01
    assert stats.binomtest(sum(len(set(each)) == 2 for each in arrivals), COUNT, 0.25).pvalue > 0.01


@pytest.mark.parametrize(
    ("sent", "arrival", "fate"), [(1, 9, None), (9, 11, "cut"), (9, 40, "cut"), (22, 24, "cut"), (23, 24, None)]
)
def test_nothing_crosses_an_outage_or_the_time_to_notice_its_end(sent, arrival, fate):
    channel = Channel(1, LinkFaults(), (Outage(10 * TICK, 20 * TICK, "cut"),), None)
    assert channel.carry(0, 0, sent * TICK, arrival * TICK, PAYLOAD)[1] == fate
