"""Metropolis consensus on the sums (section III-B): one node's state in one epoch.

At each wake a node offers its state x, and broadcasts the running total σ of its offers. Then

    x_i = x_i(0) + Σ_j w_ij·(σ_j − σ_i),    w_ij = 1 / (1 + max(d_i, d_j))

with the newest σ_j heard. In lock step with no loss this is exactly (10). Otherwise a lost offer arrives with the next
total, so the limit is still the least-squares region, and on the way x_i is a weighted sum of records as in (13).
"""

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
        self.probes = probes
        self._base, self._base_weight, self._base_error = sums, 1.0, 0.0
        self._degree = len(ports)
        # w_ij, at its upper bound until the neighbour has told its degree.
        self._shares = dict.fromkeys(ports, 1 / (1 + self._degree))
        self._heard: dict[int, Total] = {}
        self._probed: dict[int, float] = {}  # How much of each neighbour's weight has reached the probes.
        self._sent = Total(self._degree, 0.0, (), sums * 0, 0.0)
        self._packed = (0, 0, b"")

    def absorb(self, port: int, body: Total) -> None:
        """Keep a neighbour's total, unless a later one has overtaken it."""
        if port in self._shares and (port not in self._heard or body.weight >= self._heard[port].weight):
            self._heard[port] = body
            self._shares[port] = 1 / (1 + max(self._degree, body.degree))

    def close(self, port: int) -> None:
        """Settle up with a neighbour that has stopped early, and offer it nothing more."""
        share = self._shares.pop(port, 0.0)
        for total, factor in ((self._sent, -share), (self._heard.pop(port, None), share)):
            if total is not None:
                self._base = self._base + factor * total.sums
                self._base_weight += factor * total.weight
                self._base_error += share * total.step / 2

    def _terms(self) -> list[tuple[float, Total]]:
        given = 0.0
        for share in self._shares.values():  # The built-in sum rounds differently from Python 3.12 on.
            given += share
        return [(-given, self._sent), *((self._shares[port], self._heard[port]) for port in sorted(self._heard))]

    def state(self) -> tuple[Floats, float]:
        """x_i and its weight."""
        sums, weight = self._base.copy(), self._base_weight
        for factor, total in self._terms():
            sums += factor * total.sums
            weight += factor * total.weight
        return sums, weight

    def error(self) -> float:
        """About how far rounding has moved an entry of an A_j."""
        return self._base_error + sum(abs(factor) * total.step / 2 for factor, total in self._terms())

    def settled(self) -> bool:
        """Whether every neighbour's probes are within `tolerance` of this node's."""
        tolerance = self.params.tolerance
        return len(self._heard) == len(self._shares) and all(
            abs(theirs - ours) <= tolerance
            for total in self._heard.values()
            for theirs, ours in zip(total.probes, self.probes, strict=True)
        )

    def body(self) -> Sums:
        """Make this wake's offer."""
        sums, weight = self.state()
        self._mix_probes(weight)
        offered = self._sent.weight
        if weight >= LEAST_WEIGHT:
            offered += weight
            self._packed = pack_total(self.params, offered, self._sent.sums + sums)
        body = Sums(max(self._degree, 1), offered, self.probes, *self._packed)
        # Both ends count the rounded total, so rounding loses no mass.
        self._sent = unpack_total(self.params, body)
        return body

    def _mix_probes(self, weight: float) -> None:
        """Move the probes toward each neighbour's, by its new offers' part of this node's weight."""
        before = self.probes
        for port in sorted(self._heard):
            total = self._heard[port]
            if arrived := self._shares[port] * (total.weight - self._probed.get(port, 0.0)):
                self._probed[port] = total.weight
                part = arrived / max(weight, arrived)
                self.probes = tuple(
                    probe + part * (theirs - ours)
                    for probe, theirs, ours in zip(self.probes, total.probes, before, strict=True)
                )
