"""All the stations in this process, stepped in the order of virtual time."""

import time
from heapq import heapify, heappop, heappush

from nodeagent.loading import Loaded
from nodeagent.station import Station
from nodeagent.wire import TICK
from orchestrator.engines.base import Engine, Gathered, Progress, Watch
from orchestrator.planning import Job

WATCH_EVERY_S = 0.1


class Simulator(Engine):
    def run(self, job: Job, gathered: Gathered, watch: Watch) -> None:
        began = time.perf_counter()
        # A broadcast is decoded once for all its receivers, who take it in within a tick or two.
        loaded = Loaded(job.setup, shared_payloads=3 * len(job.plans) + 16)
        stations = {plan.life.station: Station(job.setup, plan, loaded) for plan in job.plans}
        launched = time.perf_counter()
        gathered.launch_s = launched - began
        try:
            _drive(stations, loaded.kind.answers, watch)
        finally:
            gathered.run_s = time.perf_counter() - launched
            gathered.outcomes.update((n, it.outcome or it.interrupt()) for n, it in stations.items())


def _drive(stations: dict[int, Station], answers: bool, watch: Watch) -> None:
    audiences = {number: [stations[peer] for peer in station.peers] for number, station in stations.items()}
    queue = [(station.next_time, number) for number, station in stations.items()]
    heapify(queue)
    steps, watched = 0, time.perf_counter()
    while queue:
        now, number = heappop(queue)
        station = stations[number]
        if station.next_time != now:
            continue
        for envelope in station.step():
            for receiver in (stations[envelope.to],) if envelope.to else audiences[number]:
                if answers:
                    due = receiver.next_time
                    receiver.accept(envelope)
                    if receiver.next_time < due:
                        heappush(queue, (receiver.next_time, receiver.number))
                else:
                    receiver.accept(envelope)
        if station.outcome is None:
            heappush(queue, (station.next_time, number))
        steps += 1
        if not steps & 63 and time.perf_counter() > watched + WATCH_EVERY_S:
            ended = sum(other.ending is not None for other in stations.values())
            watch(Progress(len(stations), ended, len(stations), now // TICK))
            watched = time.perf_counter()
