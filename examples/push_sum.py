"""Push-sum (Kempe, Dobra and Gehrke, 2003): gossiplab run examples/push_sum.py:PushSum -p rounds=300"""

from nodeagent import Protocol


class PushSum(Protocol):
    class Params(Protocol.Params):
        rounds: int = 200

    def start(self):
        self.total, self.weight = self.random.uniform() if self.data is None else self.data, 1.0

    def wake(self):
        self.estimate = self.total / self.weight
        if self.round >= self.params.rounds:
            return self.stop()
        shares = len(self.ports) + 1  # One for each neighbour, and one to keep.
        self.total, self.weight = self.total / shares, self.weight / shares
        self.send((self.total, self.weight))

    def receive(self, port, message):
        self.total, self.weight = self.total + message[0], self.weight + message[1]

    def result(self):
        return {"average": self.estimate}
