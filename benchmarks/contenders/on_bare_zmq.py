"""The floor: one forked process a node and ZeroMQ links, with no faults, counters or checks."""

import gc
import mmap
import os
import tempfile
import time
import traceback

import job
import numpy as np
import zmq

# A frame is the vector, then the sender (two bytes) and the round's parity.
VECTOR_BYTES = job.START[0].nbytes


class Gate:
    """A barrier of two pipes: nodes write a byte to one, and wait for the launcher's bytes on the other."""

    def __init__(self) -> None:
        self._arrivals, self._arrive = os.pipe()
        self._passes, self._admit = os.pipe()

    def wait(self) -> None:
        os.write(self._arrive, b".")
        os.read(self._passes, 1)

    def open_when_full(self) -> float:
        missing = job.NODES
        while missing:
            missing -= len(os.read(self._arrivals, missing))
        full_s = time.perf_counter()
        os.write(self._admit, bytes(job.NODES))
        return full_s


def label(node: int, parity: int) -> bytes:
    return node.to_bytes(2) + bytes([parity])


def live(node: int, folder: str, results: np.ndarray, bound: Gate, wired: Gate, done: Gate) -> None:
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    neighbours, context = job.NEIGHBOURS[node], zmq.Context()
    mouth, ear = context.socket(zmq.XPUB), context.socket(zmq.SUB)
    mouth.setsockopt(zmq.XPUB_VERBOSE, 1)
    mouth.bind(f"ipc://{folder}/{node}")
    ear.setsockopt(zmq.SUBSCRIBE, b"")
    bound.wait()
    for other in neighbours:
        ear.connect(f"ipc://{folder}/{other}")
    for _ in neighbours:
        mouth.recv()

    # A neighbour is at most one round ahead, so two inboxes are enough.
    degree, weights, value = len(neighbours), job.weights(node), job.START[node]
    inboxes, missing = [[b""] * (degree + 1) for _ in (0, 1)], [degree, degree]
    places = {label(other, parity): (parity, k) for k, other in enumerate(neighbours) for parity in (0, 1)}
    labels, send, receive = [label(node, 0), label(node, 1)], mouth.send, ear.recv
    wired.wait()
    for step in range(job.ROUNDS):
        now = step % 2
        own = inboxes[now][degree] = value.tobytes()
        send(own + labels[now])
        while missing[now]:
            frame = receive()
            parity, k = places[frame[VECTOR_BYTES:]]
            inboxes[parity][k] = frame[:VECTOR_BYTES]
            missing[parity] -= 1
        missing[now] = degree
        value = weights @ np.frombuffer(b"".join(inboxes[now])).reshape(degree + 1, -1)
    results[node] = value
    done.wait()


def main() -> None:
    results = np.frombuffer(mmap.mmap(-1, job.START.nbytes)).reshape(job.START.shape)
    gates = Gate(), Gate(), Gate()
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        began_s = time.perf_counter()
        for node in range(job.NODES):
            if not os.fork():
                try:
                    live(node, folder, results, *gates)
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(0)
        _, wired_s, done_s = [gate.open_when_full() for gate in gates]
        for _ in range(job.NODES):
            os.wait()
    job.report(results, launch_s=wired_s - began_s, run_s=done_s - wired_s)


if __name__ == "__main__":
    main()
