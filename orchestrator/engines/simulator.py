"""All the stations in this process, stepped in the order of virtual time."""

import time
from heapq import heappop, heappush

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
    # Who is due at each time. In lock step all share one entry, which saves most of the heap's work.
    due: dict[int, list[Station]] = {}
    times: list[int] = []

    def schedule(station: Station) -> None:
        if (others := due.get(station.next_time)) is None:
            due[station.next_time] = [station]
            heappush(times, station.next_time)
        else:
            others.append(station)

    for station in stations.values():
        schedule(station)
    steps, watched = 0, time.perf_counter()
    while times:
        now = heappop(times)
        for station in due.pop(now):
            if station.next_time != now:
                continue
            for envelope in station.step():
                audience = (stations[envelope.to],) if envelope.to else audiences[station.number]
                if answers:
                    for receiver in audience:
                        before = receiver.next_time
                        receiver.accept(envelope, True)
                        if receiver.next_time < before:
                            schedule(receiver)
                else:
                    for receiver in audience:
                        receiver.accept(envelope, True)
            if station.outcome is None:
                schedule(station)
            steps += 1
            if not steps & 15 and time.perf_counter() > watched + WATCH_EVERY_S:
                ended = sum(other.ending is not None for other in stations.values())
                watch(Progress(len(stations), ended, len(stations), now // TICK))
                watched = time.perf_counter()
