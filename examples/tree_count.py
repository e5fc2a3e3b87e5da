"""An exact count over a spanning tree: gossiplab run examples/tree_count.py:TreeCount

The node with the horizon rule's largest tag is the root. Counts of subtrees flow up to it, and its total flows back.
Each message repeats its sender's whole state, so loss only delays it. A change of ports starts a new tree.
"""

from nodeagent import HorizonProtocol


class TreeCount(HorizonProtocol):
    # The total, once it is known. Until then: the sender's name, its parent's, and its subtree's size if that is final.
    Body = int | tuple[bytes, bytes | None, int | None]

    def start(self):
        self.name = self.random.bits(48).to_bytes(6)
        super().start()

    def begin(self):
        self.root, self.parent = self.tag, None

    def gossip(self):
        bodies = [other.body for other in self.heard.values() if other.tag == self.tag]
        total = self.digest or next((body for body in bodies if isinstance(body, int)), None)
        count = None
        if total is None:
            if self.root != self.tag:
                # A node keeps its first parent in each tree, so no subtree is ever counted twice.
                self.root, self.parent = self.tag, bodies[0][0]
            children = [size for _, parent, size in bodies if parent == self.name]
            if len(bodies) == len(self.ports) and None not in children:
                count = 1 + sum(children)
            if self.parent is None:
                total = count
        self.digest = self.estimate = total
        return total or (self.name, self.parent, count)

    def answer(self):
        return {"size": self.digest}
