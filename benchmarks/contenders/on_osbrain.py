"""osBrain: an agent a node, with PUSH and PULL over ipc."""

import os
import tempfile
import time

# By default the name server listens for broadcasts on every interface, and socket files go to the home folder.
os.environ |= {"PYRO_NS_BCHOST": "127.0.0.1", "XDG_RUNTIME_DIR": tempfile.gettempdir()}

import job
from osbrain import Agent, run_agent, run_nameserver


class Node(Agent):
    def listen(self, node):
        self.node, self.mixer, self.begun = node, job.Mixer(node), False
        return self.bind("PULL", handler="hear", transport="ipc")

    def wire(self, neighbours, collector):
        self.links = [f"link{k}" for k in range(len(neighbours))]
        for link, address in zip(self.links, neighbours, strict=True):
            self.connect(address, alias=link)
        self.connect(collector, alias="collector")

    def begin(self):
        self.begun = True
        self.speak()

    def speak(self):
        # A list pickles several times faster than an array.
        message = (self.node, self.mixer.step, self.mixer.value.tolist())
        for link in self.links if self.mixer.step < job.ROUNDS else ["collector"]:
            self.send(link, message)

    def hear(self, message):
        # The first message starts a node, which is quicker than a proxy call to each.
        if not self.begun:
            self.begin()
        self.mixer.hear(*message)
        while self.mixer.ready():
            self.mixer.mix()
            self.speak()


class Collector(Agent):
    def listen(self):
        self.values, self.done_s = {}, None
        return self.bind("PULL", handler="hear", transport="ipc")

    def hear(self, message):
        node, _, self.values[node] = message
        if len(self.values) == job.NODES:
            self.done_s = time.monotonic()


def main():
    nameserver = run_nameserver()
    collector = run_agent("collector", base=Collector)
    collector_address = collector.listen()
    agents = [run_agent(f"node{node}", base=Node) for node in range(job.NODES)]
    addresses = [agent.listen(node) for node, agent in enumerate(agents)]
    for agent, neighbours in zip(agents, job.NEIGHBOURS, strict=True):
        agent.wire([addresses[other] for other in neighbours], collector_address)

    began_s = time.monotonic()
    agents[0].begin()
    while not (done_s := collector.get_attr("done_s")):
        time.sleep(0.05)
    values = collector.get_attr("values")
    job.report(map(values.get, range(job.NODES)), run_s=done_s - began_s)
    nameserver.shutdown()


if __name__ == "__main__":
    main()
