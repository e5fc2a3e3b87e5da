"""The true size over time, and how long the nodes took to follow each change in it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from math import inf
from operator import itemgetter

from nodeagent.wire import TICK
from orchestrator.result import Change, History, Series
from orchestrator.timeline import Timeline

Moment = tuple[int, list[list[int]]]


def components_over_time(timeline: Timeline) -> Iterator[Moment]:
    """At the start, and at each tick with a planned fault: the components of the nodes that are alive."""
    for tick in sorted({0, *(fault.tick for fault in timeline.faults)}):
        components = timeline.network_at(tick * TICK).components
        yield tick, [component for component in components if timeline.is_alive(component[0], tick * TICK)]


def true_sizes(nodes: int, course: Iterable[Moment]) -> list[Series]:
    """The size of each node's component, from each tick at which it changes."""
    series: list[Series] = [[] for _ in range(nodes)]
    for tick, components in course:
        sizes = {node: len(component) for component in components for node in component}
        for node, own in enumerate(series):
            if not own or own[-1][1] != sizes.get(node):
                own.append((tick, sizes.get(node)))
    return series


def changes(course: Iterable[Moment], histories: list[History], follows: Callable[[float, int], bool]) -> list[Change]:
    moments = [(tick, set(map(tuple, components))) for tick, components in course]

    def delay(place: int, component: tuple[int, ...]) -> float:
        """Looks just before each later fault, since even one that changes no size starts the estimates again."""
        tick = moments[place][0]
        for later, components in chain(islice(moments, place + 1, None), [(inf, set())]):
            held = [_last_before(later, histories[node].estimate) for node in component]
            settled, estimate = max(since for since, _ in held), held[0][1]
            agreed = all(value == estimate for _, value in held)
            if estimate is not None and agreed and settled >= tick and follows(estimate, len(component)):
                return settled - tick
            if component not in components:
                break
        return inf

    found = []
    for place, (tick, components) in enumerate(moments[1:], 1):
        if fresh := components - moments[place - 1][1]:
            noticed = max(delay(place, component) for component in fresh)
            found.append(
                Change(tick, sorted(map(len, fresh), reverse=True), None if noticed == inf else round(noticed, 2))
            )
    return found


def _last_before(tick: float, series: Series) -> tuple[float, float | None]:
    place = bisect_left(series, tick, key=itemgetter(0))
    return series[place - 1] if place else (0, None)
