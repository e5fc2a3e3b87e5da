"""Flooding (section III-A): one node's table of records in one epoch, and which of them it must pass on.

A node broadcasts a record at most once, in a numbered batch, and again only to a neighbour's `Ask`. It skips the
record if all its neighbours will get it anyway. No choice here looks at a row, so none depends on a measurement.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from nodeagent.protocols.sps_wire import MOST_ASKED, MOST_RECORDS, RECORDS, Records, Row, SpsParams

Batch = tuple[list[int], list[Row]]


class Coverage:
    """Which neighbours hear which, learnt from the ranks that they list. A set of ports is a bit mask.

    A neighbour of a node that sent a record will have it, if need be by asking. So will a neighbour of a
    higher-ranked node that gets it, by induction from the top rank down: the coverage condition of Wu and Dai.
    Lost lists only make a node send more.
    """

    def __init__(self, rank: int, ports: Iterable[int], defers: bool) -> None:
        self.rank = rank
        self.defers = defers
        self.everyone = sum(1 << port for port in ports)
        self.ranks: dict[int, int] = {}
        self._lists: dict[int, tuple[int, ...]] = {}
        self._forget()

    def _forget(self) -> None:
        self._verdicts: dict[int, bool] = {}
        self._heard_by: dict[int, int] = {}
        self._bits: dict[int, int] = {}
        self._higher = 0

    def learn(self, port: int, ranks: tuple[int, ...]) -> None:
        """Note a neighbour's rank and those of its own neighbours."""
        self.ranks[port] = ranks[0]
        if len(ranks) > 1:
            self._lists[port] = ranks
        self._forget()

    def close(self, port: int) -> None:
        """Count on this neighbour no longer."""
        self.everyone &= ~(1 << port)
        self._forget()

    def reaches_all(self, senders: int) -> bool:
        """Whether every neighbour will get a record that came from these ports."""
        if senders not in self._verdicts:
            if not self._bits:
                self._bits = {rank: 1 << port for port, rank in self.ranks.items()}
                self._higher = sum(bit for rank, bit in self._bits.items() if rank > self.rank and self.defers)
            reached, relied_on, relays = senders, 0, senders & self.everyone
            while relays and self.everyone & ~reached:
                port = relays.bit_length() - 1
                if port not in self._heard_by:
                    self._heard_by[port] = sum({self._bits.get(rank, 0) for rank in self._lists.get(port, ())})
                reached |= self._heard_by[port]
                relied_on |= 1 << port
                relays = (senders | reached & self._higher) & self.everyone & ~relied_on
            self._verdicts[senders] = not self.everyone & ~reached
        return self._verdicts[senders]


class Flood:
    """The records that a node holds. `digest` is the low 32 bits of the exclusive or of their tags."""

    def __init__(self, params: SpsParams, own: Mapping[int, Row], ports: tuple[int, ...], luck: int) -> None:
        self.params = params
        self.rows: dict[int, Row] = {}
        self.digest = 0
        self._degree = len(ports)
        # Well-linked nodes make the best relays. Leaving a record to them costs it hops, which `rounds` cannot spare.
        self._coverage = Coverage(min(self._degree, 0x7FFF) << 48 | luck, ports, defers=params.rounds is None)
        self._wakes = self._ranks_told = 0
        self._fresh: dict[int, int] = {}  # Tags new since the last wake, with the ports that sent them.
        self._skipped: dict[int, int] = {}
        self._log: list[Batch] = []
        self._asked: set[int] = set()
        self._announced: dict[int, int] = {}  # By port: its count of batches,
        self._complete: dict[int, int] = {}  # the first of them that has not arrived,
        self._beyond: dict[int, set[int]] = {}  # and the later ones that have.
        self._add(own.items(), 0)

    def absorb(self, port: int, body: Records) -> None:
        """Take in a neighbour's batch, in any order and any number of times."""
        if body.ranks:
            self._coverage.learn(port, body.ranks)
        if body.batches > self._announced.get(port, 0):
            self._announced[port] = body.batches
        if body.tags and len(self.rows) < MOST_RECORDS:
            self._add(zip(body.tags, body.rows, strict=True), 1 << port)
            complete, beyond = self._complete.get(port, 0), self._beyond.setdefault(port, set())
            if body.number >= complete:
                beyond.add(body.number)
            while complete in beyond:
                beyond.remove(complete)
                complete += 1
            self._complete[port] = complete

    def _add(self, records: Iterable[tuple[int, Row]], sender: int) -> None:
        rows, fresh = self.rows, self._fresh
        for tag, row in records:
            if tag not in rows:
                rows[tag] = row
                fresh[tag] = sender
                self.digest ^= tag & 0xFFFF_FFFF
            elif tag in fresh:
                fresh[tag] |= sender

    def repeat(self, numbers: Iterable[int]) -> None:
        """Send these batches again at the next wake."""
        self._asked.update(number for number in numbers if number < len(self._log))

    def close(self, port: int) -> None:
        """A neighbour has stopped early, so what was left to it must be looked at again."""
        self._coverage.close(port)
        self._fresh |= self._skipped
        self._skipped = {}

    def missing(self, port: int) -> list[int]:
        """The first few batches of this neighbour's that were lost. None while news flows: it may make them good."""
        first, announced = self._complete.get(port, 0), self._announced.get(port, 0)
        if self._fresh or first >= announced:
            return []
        beyond = self._beyond.get(port, ())
        return list(islice((number for number in range(first, announced) if number not in beyond), MOST_ASKED))

    def bodies(self, wanted: bool) -> list[tuple[Any, ...]]:
        """This wake's `Records`, at least one. `wanted` is false once every neighbour has shown this node's digest."""
        fresh, self._fresh = self._fresh, {}
        if self.params.whole_table:
            # The paper repeats the table until all have every record. Short of a fixed count, digests show when.
            table = list(self.rows) if wanted or self.params.rounds is not None else []
            return [(RECORDS, 0, 0, *batch) for batch in self._batches(table)] or [(RECORDS, 0)]
        ranks = self._ranks()
        # Neighbours send their lists at about the same wake as this node, and with them it can skip more.
        waits = self._coverage.defers and self._wakes < 2
        self._wakes += 1
        due = []
        for tag, senders in fresh.items():
            if waits and senders:
                self._fresh[tag] = senders
            elif not self._coverage.reaches_all(senders):
                due.append(tag)
            elif self.params.budget is not None:
                self._skipped[tag] = senders
        first_new = len(self._log)
        self._log += self._batches(due)
        count = len(self._log)
        numbers = [*sorted(self._asked), *range(first_new, count)]
        self._asked.clear()
        bodies: list[tuple[Any, ...]] = [(RECORDS, count, number, *self._log[number]) for number in numbers]
        if ranks:
            last = bodies.pop() if bodies else (RECORDS, count, 0, (), ())
            bodies.append((*last, ranks))
        return bodies or [(RECORDS, count)]

    def _batches(self, tags: list[int]) -> list[Batch]:
        size = self.params.batch
        pieces = (tags[first : first + size] for first in range(0, len(tags), size))
        return [(piece, [self.rows[tag] for tag in piece]) for piece in pieces]

    def _ranks(self) -> list[int]:
        """Its own rank at the first wake, and the whole list at the first later wake that knows it."""
        known = self._coverage.ranks
        if self._ranks_told == 0:
            self._ranks_told = 1
            return [self._coverage.rank]
        if self._ranks_told == 1 and len(known) == self._degree:
            self._ranks_told = 2
            return [self._coverage.rank, *(known[port] for port in sorted(known))]
        return []
