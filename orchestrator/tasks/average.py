"""`average`: each node starts from a seeded vector in [0, 1)."""

import math
from functools import cache
from typing import Any

import msgspec

from nodeagent.links import SCENARIO_STREAM
from nodeagent.protocols.average import Average, AverageInEpochs
from nodeagent.randomness import Random, derive
from orchestrator.reach import Reach
from orchestrator.scenario import Scenario
from orchestrator.tasks.base import Answer, Task, Verdict, read_params
from topologies import Network

DATA_STREAM = 1


class AverageTask(Task):
    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        self.protocol = AverageInEpochs if scenario.changes_network else Average
        params = read_params(scenario.params, Average.Params)
        self.params = msgspec.structs.asdict(params)
        self.payload_bytes = 16 + 18 * params.dimension
        streams = (Random(derive(scenario.seed, SCENARIO_STREAM, DATA_STREAM, k)) for k in range(len(network.names)))
        self.data = vectors = [[random.uniform() for _ in range(params.dimension)] for random in streams]

        @cache
        def mean(members: tuple[int, ...]) -> list[float]:
            return [math.fsum(column) / len(members) for column in zip(*(vectors[k] for k in members), strict=True)]

        self._mean = mean

    def ticks_needed(self, reach: Reach) -> int:
        return int(50 + 2 * self.params["rounds"] + 10 * reach.hops)

    def judge(self, answer: Answer | None, members: tuple[int, ...]) -> Verdict:
        return Verdict(self._mean(members))

    def essence(self, answer: Answer) -> Any:
        return [round(value, 6) for value in answer["value"]]
