"""A user's protocol that stands still in mid-run until a file exists, so that a test can act at that moment."""

import os
import time

from nodeagent import Protocol


class Gated(Protocol):
    class Params(Protocol.Params, frozen=True):
        gate: str = "/"

    def start(self):
        self.heard = 0

    def wake(self):
        if self.round == 3 and not os.path.exists(self.params.gate):  # noqa: PTH110
            os.write(2, b"at the gate\n")
            while not os.path.exists(self.params.gate):  # noqa: PTH110
                time.sleep(0.05)
        self.send(self.round)
        if self.round == 12:
            self.stop()

    def receive(self, port, message):
        self.heard += 1

    def result(self):
        return {"heard": self.heard, "ports": len(self.ports)}
