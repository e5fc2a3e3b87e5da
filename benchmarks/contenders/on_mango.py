"""mango-agents: a forked process a node, each with its own TCP container, so that nothing relays messages."""

import asyncio
import multiprocessing
import time

import job
import mango

HOST = "127.0.0.1"


class Node(mango.Agent):
    def __init__(self, node):
        super().__init__()
        self.node, self.mixer, self.ready = node, job.Mixer(node), asyncio.Event()

    def handle_message(self, content, meta):
        self.mixer.hear(*content)
        if self.mixer.ready():
            self.ready.set()

    async def gossip(self, neighbours):
        for step in range(job.ROUNDS):
            content = [self.node, step, self.mixer.value.tolist()]
            for neighbour in neighbours:
                await self.send_message(content, neighbour)
            while not self.mixer.ready():
                self.ready.clear()
                await self.ready.wait()
            self.mixer.mix()
        return self.mixer.value.tolist()


async def live(node, ports, barrier, results):
    container = mango.create_tcp_container((HOST, 0))
    agent = container.register(Node(node), suggested_aid="node")
    async with mango.activate(container):
        ports[node] = container.addr[1]
        barrier.wait()
        neighbours = [mango.AgentAddress((HOST, ports[other]), "node") for other in job.NEIGHBOURS[node]]
        results.put((node, await agent.gossip(neighbours)))
        await asyncio.to_thread(barrier.wait)


def main():
    fork = multiprocessing.get_context("fork")
    ports, barrier, results = fork.RawArray("i", job.NODES), fork.Barrier(job.NODES + 1), fork.SimpleQueue()
    for node in range(job.NODES):
        fork.Process(target=lambda node=node: asyncio.run(live(node, ports, barrier, results))).start()
    barrier.wait()
    began_s = time.perf_counter()
    values = dict(results.get() for _ in range(job.NODES))
    job.report(map(values.get, range(job.NODES)), run_s=time.perf_counter() - began_s)
    barrier.wait()


if __name__ == "__main__":
    main()
