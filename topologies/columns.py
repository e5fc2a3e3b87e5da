"""The column and attribute names that have a meaning, and what a cell may hold."""

import re

X = ("x", "x_m", "pos_x", "x_pos", "x_coord", "easting")
Y = ("y", "y_m", "pos_y", "y_pos", "y_coord", "northing")
Z = ("z", "z_m", "pos_z", "z_pos", "z_coord")
LONGITUDE = ("longitude", "lon", "long", "lng")
LATITUDE = ("latitude", "lat")
COORDINATES = frozenset(X + Y + Z + LONGITUDE + LATITUDE)
IDS = ("id", "name", "mac", "node", "node_id", "nodeid", "mote", "mote_id", "moteid", "sensor", "sensor_id")

ENDS = (
    ("source", "target"),
    ("source", "destination"),
    ("source", "dest"),
    ("source_id", "target_id"),
    ("src", "dst"),
    ("src", "dest"),
    ("from", "to"),
    ("from_id", "to_id"),
    ("from_node", "to_node"),
    ("fromnodeid", "tonodeid"),
    ("sender", "receiver"),
    ("node1", "node2"),
    ("node_1", "node_2"),
    ("node_a", "node_b"),
    ("id1", "id2"),
)
# These may also be byte counts, times or coordinates, so they are a link's ends only as the first two columns.
LEADING_ENDS = (("tx", "rx"), ("u", "v"), ("start", "end"), ("origin", "destination"))
LOSS = ("loss", "pdr", "loss_forward", "loss_backward")

KNOWN = COORDINATES.union(*ENDS, *LEADING_ENDS, LOSS, ["id", "weight"])

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"})
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?%?")


def key(name: str) -> str:
    """A column's name without its letter case and unit: 'Pos X (m)' is 'pos_x'."""
    return "_".join(re.split(r"[(\[]", name.casefold())[0].replace("%", "").split())


def is_measure(name: str) -> bool:
    return key(name) in (*LOSS, "weight")


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None
