"""Networks: generate them, read them from files, and split them across hosts."""

from topologies.errors import InputError
from topologies.formats import read_topology
from topologies.generated import KINDS, default_radius, generate
from topologies.network import Network
from topologies.node_link import write_network
from topologies.partition import split
from topologies.positions import from_positions, read_positions
from topologies.table import Table, read_table

__all__ = [
    "KINDS",
    "InputError",
    "Network",
    "Table",
    "default_radius",
    "from_positions",
    "generate",
    "read_positions",
    "read_table",
    "read_topology",
    "split",
    "write_network",
]
