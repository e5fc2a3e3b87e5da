"""Networks from node positions and a radio range."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from topologies import columns
from topologies.errors import InputError, check_size, quote
from topologies.files import FilePath
from topologies.geometry import check_radius, connecting_radius, links_within, rounded_up
from topologies.network import Network, Point
from topologies.table import Table, read_table

EARTH_RADIUS_M = 6_371_008.8
# Squared distances must stay finite.
MAX_COORDINATE = 1e100
LENGTH_UNIT = re.compile(r"[_(\[]([mck]?m|ft|mi)\b", re.IGNORECASE)


def read_positions(
    path: FilePath, radius: float | None, id_column: str | None = None, model_columns: Collection[str] = ()
) -> Network:
    """Link the rows of a table that lie within the radius, which is in metres for latitude and longitude."""
    if Path(path).suffix.lower() in (".graphml", ".gml", ".json", ".edges"):
        raise InputError(f"{path} is a graph, not a table of positions: give it as --topology")
    return _from_table(read_table(path), radius, id_column, model_columns)


def _from_table(table: Table, radius: float | None, id_column: str | None, model_columns: Collection[str]) -> Network:
    check_size(table.source, nodes=len(table))
    if not table.has_header:
        table, id_column = _name_columns(table, id_column)
    notices = list(table.notices)
    x, y, z, longitude, latitude = map(
        table.find, (columns.X, columns.Y, columns.Z, columns.LONGITUDE, columns.LATITUDE)
    )
    if x and y:
        axes = {x: MAX_COORDINATE, y: MAX_COORDINATE}
        if z and any(value is not None for value in table.numbers(z)):
            axes[z] = MAX_COORDINATE
        if (longitude and latitude) or (z in axes and any(columns.key(name) == "z" for name in model_columns)):
            notices.append(f"{table.source}: distances come from the columns {', '.join(map(quote, axes))}")
    elif longitude and latitude:
        axes = {longitude: 360, latitude: 90}
    elif any(table.find([source]) and table.find([target]) for source, target in columns.ENDS):
        raise InputError(f"{table.source} lists links, not positions: give it as --topology")
    else:
        raise InputError(
            f"{table.source} has no coordinates among its columns {', '.join(map(quote, table.columns[:8]))}: "
            "name them x and y, or latitude and longitude"
        )
    points = tuple(zip(*(_coordinates(table, name, bound) for name, bound in axes.items()), strict=True))
    if len({unit[1].lower() for name in axes if (unit := LENGTH_UNIT.search(name))}) > 1:
        raise InputError(f"{table.source} has the columns {', '.join(map(quote, axes))}: give them all in one unit")
    ids = table.id_column(id_column, model_columns)
    # A table of measurements may have many rows for a node.
    places = dict(zip(table.ids(ids, points) if ids else map(str, range(len(table))), points, strict=True))
    if id_column is None:
        notices += table.overlooked_ids(ids)
    if x and y and _may_be_degrees(points, radius):
        notices.append(
            f"{table.source}: the radius dwarfs the layout; if x and y are degrees, name them longitude and latitude"
        )
    network = _link(table.source, places, tuple(places.values()), radius, geographic=not (x and y))
    return replace(network, notices=tuple(notices))


def from_positions(positions: Iterable[Iterable[float]], radius: float | None) -> Network:
    """Link the rows of an N × 2 or N × 3 array, or of a DataFrame or a mapping of columns, within the radius."""
    if hasattr(positions, "items"):
        return _from_table(Table.from_columns(cast(Any, positions), "positions"), radius, None, ())
    try:
        points = tuple(tuple(map(float, point)) for point in positions)
    except (TypeError, ValueError):
        points = ()
    if set(map(len, points)) not in ({2}, {3}):
        raise InputError("the positions are not an N × 2 or N × 3 array of numbers: give one row a node")
    check_size("the network", nodes=len(points))
    for node, point in enumerate(points):
        if not all(abs(value) <= MAX_COORDINATE for value in point):
            raise InputError(f"node {node} is at {point}: give it finite coordinates")
    return _link("a network from positions", map(str, range(len(points))), points, radius, geographic=False)


def _may_be_degrees(points: Sequence[Point], radius: float | None) -> bool:
    """Mapping programs export longitude and latitude as X and Y, and a radius in metres then dwarfs them."""
    if len(points) < 3 or not all(abs(point[0]) <= 360 and abs(point[1]) <= 90 for point in points):
        return False
    return 0 < 50 * max(math.dist(point[:2], points[0][:2]) for point in points) < (radius or 0)


def _name_columns(table: Table, id_column: str | None) -> tuple[Table, str | None]:
    """Tell `id x y` from `x y z` in a table with no header."""
    width, first = len(table.columns), table.texts(table.columns[0])
    if id_column is not None:
        id_at = table.columns.index(table.column(id_column))
    elif width == 3 and all(map(columns.is_number, first)):
        whole = all(map(str.isdecimal, first))
        numbers = [float(cell) for cell in first] if whole else []
        distinct = len(set(numbers))
        if whole and distinct == len(first) and (numbers == sorted(numbers) or max(numbers) <= 2 * len(first)):
            id_at = 0
        elif 2 * distinct <= len(first):
            id_at = None
        else:
            raise InputError(f"{table.source} could be 'id x y' or 'x y z': add one of these as a header row")
    else:
        id_at = 0 if width > 2 else None
    axes = width - (id_at is not None)
    if axes not in (2, 3):
        raise InputError(
            f"{table.source} has {width} column{'s' * (width > 1)} and no header: add a header row that names x and y"
        )
    names = list("xyz"[:axes])
    if id_at is not None:
        names.insert(id_at, "id")
    assumed = [f"{table.source} has no header: read as '{' '.join(names)}'"]
    return replace(table, columns=tuple(names), notices=(*table.notices, *assumed)), None if id_at is None else "id"


def _coordinates(table: Table, name: str, bound: float) -> list[float]:
    values = []
    for row, value in enumerate(table.numbers(name)):
        if value is None:
            raise InputError(f"{table.where(row)} has no {quote(name)}: fill it in, or delete the row")
        if abs(value) > bound:
            raise InputError(
                f"{table.where(row)}, column {quote(name)}: {value:g} is not within ±{bound:g}: "
                "check the column's name and unit"
            )
        values.append(value)
    return values


def _link(
    source: str, names: Iterable[str], points: tuple[Point, ...], radius: float | None, *, geographic: bool
) -> Network:
    # On a sphere, the straight chord through it grows with the distance over its surface.
    in_space: Sequence[Point] = [_on_earth(*point) for point in points] if geographic else points
    if radius is None:
        least = connecting_radius(in_space)
        if least is None:
            raise InputError(f"{source} needs a radius: give --radius, the range of a node's radio")
        if geographic:
            least = 2 * EARTH_RADIUS_M * math.asin(min(1, least / (2 * EARTH_RADIUS_M)))
        unit = " (metres)" if geographic else ""
        raise InputError(f"{source} needs a radius: --radius {rounded_up(least or 1)}{unit} connects every node")
    check_radius(radius)
    if geographic:
        radius = 2 * EARTH_RADIUS_M * math.sin(min(math.pi, radius / EARTH_RADIUS_M) / 2)
    return Network(tuple(names), links_within(in_space, radius), points)


def _on_earth(longitude: float, latitude: float) -> Point:
    east, north = math.radians(longitude), math.radians(latitude)
    from_axis = EARTH_RADIUS_M * math.cos(north)
    return from_axis * math.cos(east), from_axis * math.sin(east), EARTH_RADIUS_M * math.sin(north)
