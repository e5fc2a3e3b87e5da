"""Networks: generate them, read them from files, and split them across hosts."""

from topologies.errors import InputError
from topologies.generated import KINDS, default_radius, generate
from topologies.network import Network

__all__ = ["KINDS", "InputError", "Network", "default_radius", "generate"]
