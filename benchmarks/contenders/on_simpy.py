"""SimPy: a generator a node and a Store for its inbox, all in one process."""

import time

import job
import numpy as np
import simpy


def gossip(env, node, inboxes):
    neighbours, weights, value = job.NEIGHBOURS[node], job.weights(node), job.START[node]
    inbox, outboxes = inboxes[node], [(inboxes[other], job.NEIGHBOURS[other].index(node)) for other in neighbours]
    rows = np.empty((len(neighbours) + 1, len(value)))
    for _ in range(job.ROUNDS):
        for outbox, port in outboxes:
            outbox.put((port, value))
        # A Store keeps order, so after the tick this round's messages are at its front.
        yield env.timeout(1)
        for _ in neighbours:
            port, theirs = yield inbox.get()
            rows[port] = theirs
        rows[-1] = value
        value = weights @ rows
    return value


def main():
    env = simpy.Environment()
    inboxes = [simpy.Store(env) for _ in range(job.NODES)]
    nodes = [env.process(gossip(env, node, inboxes)) for node in range(job.NODES)]
    began_s = time.perf_counter()
    env.run()
    job.report([node.value for node in nodes], run_s=time.perf_counter() - began_s)


if __name__ == "__main__":
    main()
