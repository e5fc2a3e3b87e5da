"""DISROPT: its own consensus algorithm, on a rank a node."""

import job
from disropt.agents import Agent
from disropt.algorithms import Consensus
from ranks import WORLD, time_and_report

neighbours = job.NEIGHBOURS[WORLD.rank]
weights = dict(zip(neighbours, job.weights(WORLD.rank)[:-1].tolist(), strict=True))
agent = Agent(in_neighbors=neighbours, out_neighbors=neighbours, in_weights=weights)
consensus = Consensus(agent, initial_condition=job.START[WORLD.rank])


def gossip():
    consensus.run(iterations=job.ROUNDS)
    return consensus.get_result()


time_and_report(gossip)
