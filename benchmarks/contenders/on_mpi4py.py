"""mpi4py by hand: a rank a node, with persistent requests on numpy buffers."""

import job
import numpy as np
from mpi4py import MPI
from ranks import WORLD, time_and_report

neighbours, weights = job.NEIGHBOURS[WORLD.rank], job.weights(WORLD.rank)
rows = np.tile(job.START[WORLD.rank], (len(neighbours) + 1, 1))
own = rows[-1]
requests = [WORLD.Recv_init(rows[k], other) for k, other in enumerate(neighbours)]
requests += [WORLD.Send_init(own, other) for other in neighbours]


def gossip():
    for _ in range(job.ROUNDS):
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
        own[:] = weights @ rows
    return own


time_and_report(gossip)
