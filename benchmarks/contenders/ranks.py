"""The clock and the gathering that both MPI programs share."""

import time

import job
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def time_and_report(gossip):
    WORLD.Barrier()
    began_s = time.perf_counter()
    values = WORLD.gather(gossip())
    if WORLD.rank == 0:
        job.report(values, run_s=time.perf_counter() - began_s)
