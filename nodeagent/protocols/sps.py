"""Distributed SPS: flooding, consensus, or the first and then the second, each of which may be cut short.

A node's data is a list of records, each `[tag, regressor..., measurement]`. A tag is stored with its record like a
serial number, so a restarted node cannot bring the same noise back under new signs.

Nothing that a node sends, keeps or stops on depends on a measurement or a sign. Whatever it ends with is therefore a
weighted sum of records as in (13), and its region has the level 1 − q/m (section III-D).
"""

from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import astuple

from nodeagent.estimators.region import Floats, Region
from nodeagent.estimators.sps import RankTest, addends, region_of_records, region_of_sums
from nodeagent.protocols import sps_wire
from nodeagent.protocols.sps_consensus import Consensus
from nodeagent.protocols.sps_flooding import Flood
from nodeagent.protocols.sps_wire import (
    ASK,
    MORE,
    PROBES,
    SPENT,
    SUMS,
    Ask,
    More,
    Records,
    Row,
    Spent,
    SpsParams,
    Total,
)
from nodeagent.stopping import Gossip, HorizonProtocol

# The digest of a node in consensus whose probes agree with its neighbours'.
SETTLED = 1


class Sps(HorizonProtocol):
    """One node. It draws 48 bits for its rank, then its probes, then its horizon tag."""

    Params = SpsParams
    params: SpsParams
    monotone = True  # Tables and running totals only grow, and both know a stale body when they see one.
    decode = staticmethod(sps_wire.decode)

    def start(self) -> None:
        self.values_received = 0
        self._own = {record[0]: sps_wire.pack_row(self.params, record[0], record[1:]) for record in self.data or ()}
        self._truncated = self.params.rounds is not None or self.params.budget is not None
        self._spent: set[int] = set()
        self._luck, self._probes = self.random.bits(48), tuple(self.random.uniform() for _ in range(PROBES))
        super().start()

    def begin(self) -> None:
        if self.stopping:  # A node that was cut short keeps what it held, whatever its ports do until it may leave.
            return
        self._leave_out_spent()
        self.stage: Flood | Consensus = Flood(self.params, self._own, self.ports, self._luck)
        if self.params.strategy == "consensus":
            self._average()

    def _average(self) -> None:
        """Turn from flooding to consensus. Mixed starts from the average of the records received (section III-C)."""
        if isinstance(self.stage, Flood):
            tags = sorted(self.stage.rows)
            regressors, measurements = sps_wire.unpack_rows(self.params, tags, [self.stage.rows[tag] for tag in tags])
            sums = addends(tags, regressors, measurements, _units(self.params), self.params.m)
            if self.params.strategy == "mixed":
                sums /= max(len(tags), 1)
            self.stage = Consensus(self.params, sums, self.ports, self._probes)

    def receive(self, port: int, message: Any) -> None:
        kind = type(message)
        if self.stopping:
            return
        if kind is Gossip or kind is More:
            if not self._afford(message.body):
                self._spend_the_rest(port, message)
            elif kind is Gossip:
                super().receive(port, message)
            elif message.epoch == self.epoch:
                self.absorb(port, message.body)
        elif kind is Ask:
            if message.epoch == self.epoch and isinstance(self.stage, Flood):
                self.stage.repeat(message.numbers)
        elif kind is Spent:
            if port not in self._spent:
                self._spent.add(port)
                self.stage.close(port)
                self._leave_out_spent()
        else:
            super().receive(port, message)

    def _afford(self, body: Records | Total) -> bool:
        """Count a body's values as the paper does, if the budget allows."""
        params = self.params
        values = len(body.tags) * (params.dimension + 1) if type(body) is Records else params.consensus_values
        if params.budget is not None and self.values_received + values > params.budget:
            return False
        self.values_received += values
        return True

    def _spend_the_rest(self, port: int, message: Gossip | More) -> None:
        """Take as many whole records as the budget still allows, and stop."""
        body, width = message.body, self.params.dimension + 1
        if type(body) is Records and message.epoch == self.epoch:
            count = ((self.params.budget or 0) - self.values_received) // width
            self.values_received += count * width
            self.absorb(port, Records(body.batches, body.number, body.tags[:count], body.rows[:count]))
        self.send((SPENT,))
        self._cut_short((SPENT,))

    def _cut_short(self, goodbye: Any = None) -> None:
        self.answer_epoch = self.epoch
        self.stop(goodbye)

    def _leave_out_spent(self) -> None:
        """The others carry on, and agree, without the neighbours that have used up their budget."""
        if self._spent:
            self.ports = tuple(port for port in self.ports if port not in self._spent)
            self.heard = {port: message for port, message in self.heard.items() if port not in self._spent}

    def port_finished(self, port: int) -> None:
        if not self._truncated:
            super().port_finished(port)

    def absorb(self, port: int, body: Records | Total) -> None:
        if isinstance(body, Total):
            self._average()
            assert isinstance(self.stage, Consensus)
            self.stage.absorb(port, body)
        elif isinstance(self.stage, Flood):
            self.stage.absorb(port, body)

    def wake(self) -> None:
        if self.round == self.params.rounds and not self.stopping:
            self._cut_short()
        self._leave_out_spent()
        super().wake()

    def gossip(self) -> Any:
        params = self.params
        if params.strategy == "mixed" and isinstance(self.stage, Flood):
            outgrown = len(self.stage.rows) * (params.dimension + 1) > params.consensus_values
            if outgrown:
                self._average()
        stage = self.stage
        if isinstance(stage, Consensus):
            sums = stage.body()
            self.digest = SETTLED if stage.settled() else None
            return SUMS, *astuple(sums)
        self.digest = stage.digest
        self.estimate = len(stage.rows)
        unlike = [port for port in self.ports if port not in self.heard or self.heard[port].digest != stage.digest]
        for port in unlike:
            if numbers := stage.missing(port):
                self.send((ASK, self.epoch, numbers), port)
        *others, last = stage.bodies(wanted=bool(unlike))
        for body in others:
            self.send((MORE, self.epoch, body))
        return last

    def answer(self) -> Flood | Consensus:
        # No copy is needed: an agreed table is complete, sums only get better, and a new epoch makes a new stage.
        return self.stage

    def result(self) -> dict[str, Any] | None:
        stage = self.agreed or (self.stage if self._truncated and self.stopping else None)
        if stage is None:
            return None
        if isinstance(stage, Flood):
            found = describe_table(self.params, tuple(sorted(stage.rows.items())))
        else:
            # Agreement was on the offer. What is left of it may be light, and so rounded more coarsely.
            state = stage.offer if self.agreed else stage.state()
            found = _describe(region_of_sums(state.sums, _units(self.params), _rank_test(self.params), state.step / 2))
        return {**found, "values_received": self.values_received}


def _units(params: SpsParams) -> Floats:
    return np.array(params.units) if params.units else np.eye(params.dimension)


def _rank_test(params: SpsParams) -> RankTest:
    return RankTest(params.m, params.q, params.shaped, params.tie_seed)


@lru_cache(maxsize=1)
def describe_table(params: SpsParams, table: tuple[tuple[int, Row], ...]) -> dict[str, Any]:
    """The result for (tag, row) pairs in order of tag. The nodes of a simulation mostly share one, so it is cached."""
    tags = [tag for tag, _ in table]
    regressors, measurements = sps_wire.unpack_rows(params, tags, [row for _, row in table])
    return _describe(region_of_records(tags, regressors, measurements, _rank_test(params)))


def _describe(region: Region) -> dict[str, Any]:
    estimate, box = region.estimate, region.box
    return {
        "estimate": None if estimate is None else estimate.tolist(),
        "box": None if box is None else box.tolist(),
        "level": region.level,
        "reason": region.reason,
        "region": region.to_json(),
    }
