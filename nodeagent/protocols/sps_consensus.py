"""Metropolis consensus on the sums (section III-B): one node's state in one epoch.

At each wake a node offers its state x, and broadcasts the running total σ of its offers. Then

    x_i = x_i(0) + Σ_j w_ij·(σ_j − σ_i),    w_ij = 1 / (1 + max(d_i, d_j))

with the newest σ_j heard. In lock step with no loss this is exactly (10). Otherwise a lost offer arrives with the next
total, so the limit is still the least-squares region, and on the way x_i is a weighted sum of records as in (13).
"""

from operator import add, sub

from nodeagent.estimators.region import Floats
from nodeagent.protocols.sps_wire import SpsParams, Sums, Total, pack_total, unpack_total

# A node that hears nothing would give its state away until only rounding error was left.
LEAST_WEIGHT = 1 / 16


class Consensus:
    """A weight, which starts at 1, and a few random probes are averaged alongside the sums.

    They show how far the mixing has come without looking at a measurement.
    """

    def __init__(self, params: SpsParams, sums: Floats, ports: tuple[int, ...], probes: tuple[float, ...]) -> None:
        self.params = params
        self._own = self.offer = Total(len(ports), 1.0, probes, sums, 0.0)
        self._sent = Total(len(ports), 0.0, (0.0,) * len(probes), sums * 0, 0.0)
        self._packed = (0, 0, b"")
        # w_ij, at its upper bound until the neighbour has told its degree.
        self._shares = dict.fromkeys(ports, 1 / (1 + len(ports)))
        self._heard: dict[int, Total] = {}
        self._ratios: dict[int, list[float]] = {}  # Probes per weight in each neighbour's newest offer.
        self._closed: list[tuple[float, Total]] = []

    def absorb(self, port: int, total: Total) -> None:
        """Keep a neighbour's total, if it holds a new offer."""
        last = self._heard.get(port)
        weight, probes = (last.weight, last.probes) if last else (0.0, (0.0,) * len(total.probes))
        if port in self._shares and (arrived := total.weight - weight) > 0:
            self._heard[port] = total
            self._ratios[port] = [(now - before) / arrived for now, before in zip(total.probes, probes, strict=True)]
            self._shares[port] = 1 / (1 + max(self._own.degree, total.degree))

    def close(self, port: int) -> None:
        """Settle up with a neighbour that has stopped early, and offer it nothing more."""
        if port in self._shares:
            share = self._shares.pop(port)
            self._closed.append((-share, self._sent))
            if port in self._heard:
                self._closed.append((share, self._heard.pop(port)))
                del self._ratios[port]

    def state(self) -> Total:
        """x_i. Its `step` is about twice the rounding error in an entry of an A_j."""
        given = 0.0
        for share in self._shares.values():  # The built-in sum rounds differently from Python 3.12 on.
            given += share
        taken = ((self._shares[port], self._heard[port]) for port in sorted(self._heard))
        weight, (first, second, third), sums, step = 1.0, self._own.probes, self._own.sums.copy(), 0.0
        for factor, total in (*self._closed, (-given, self._sent), *taken):
            weight += factor * total.weight
            first += factor * total.probes[0]
            second += factor * total.probes[1]
            third += factor * total.probes[2]
            sums += factor * total.sums
            step += abs(factor) * total.step
        return Total(self._own.degree, weight, (first, second, third), sums, step)

    def settled(self) -> bool:
        """Whether the newest offers of this node and its neighbours have like probes, for their weight."""
        # The float64 totals of a very long run cannot show a finer agreement than this.
        tolerance = max(self.params.tolerance, self._sent.weight * 2.0**-46)
        own = [probe / self.offer.weight for probe in self.offer.probes]
        return len(self._ratios) == len(self._shares) and all(
            max(map(abs, map(sub, ratios, own))) <= tolerance for ratios in self._ratios.values()
        )

    def body(self) -> Sums:
        """Make this wake's offer."""
        state, sent = self.state(), self._sent
        weight, probes = sent.weight, sent.probes
        if state.weight >= LEAST_WEIGHT:
            weight += state.weight
            probes = tuple(map(add, probes, state.probes))
            self._packed = pack_total(self.params, weight, sent.sums + state.sums)
            self.offer = state
        body = Sums(max(sent.degree, 1), weight, probes, *self._packed)
        # Both ends count the rounded total, so rounding loses no mass.
        self._sent = unpack_total(self.params, body)
        return body
