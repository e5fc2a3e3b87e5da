"""What runs inside one node. `Protocol` is all that a new protocol needs."""

from nodeagent.protocol import Protocol
from nodeagent.stopping import HorizonProtocol

__all__ = ["HorizonProtocol", "Protocol"]
