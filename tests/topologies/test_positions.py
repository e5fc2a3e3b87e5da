import math
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from topologies import InputError, from_positions, geometry, read_positions


@pytest.fixture(params=["grid", "tree"])
def either_search(request, monkeypatch):
    if request.param == "tree":
        monkeypatch.setattr(geometry, "GRID_NODES", 0)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("id,x,y\na,0,0\nb,3,4\nc,3,9.5\n", "abc"),
        ("Y (m);X (m);note\n0;0;\n4;3;\n9,5;3;far\n", "012"),
        ("id y (m) x (m)\na 0 0\nb 4 3\nc 9.5 3\n", "abc"),
        ("id,x,y,z\na,0,0,\nb,3,4,\nc,3,9.5,\n", "abc"),
        ("5 0 0\n6 3 4\n8 3 9.5\n", "568"),
        ("5 0 0\n6 3 4\n8 3 9,5\n", "568"),
        ("Lab floor plan, final\na 0 0\nb 3 4\nc 3 9.5\n", "abc"),
        ("id,x,y,t\na,0,0,20\nb,3,4,21\na,0,0,22\nc,3,9.5,23\n", "abc"),
        ("0 0\n3 4\n3 9.5\n", "012"),
        ("# x y id\n0 0 7\n3 4 8\n3 9.5 9\n", "012"),
        ("1.0e+00 0 0\n2.0e+00 3 4\n3.0e+00 3 9.5\n", "123"),
    ],
)
def test_forms_of_one_layout(content, names, save):
    network = read_positions(save(content), 5)
    assert (network.names, network.links) == (tuple(names), ((0, 1),))
    assert network.positions == ((0, 0), (3, 4), (3, 9.5))


@pytest.mark.parametrize(
    "content", ["x,y,z\n.5,0,0\n.5,0,5\n.5,1,10\n", ".5 0 0\n.5 0 5\n.5 1 10\n", "a .5 0 0\nb .5 0 5\nc .5 1 10\n"]
)
def test_three_dimensions(content, save):
    assert read_positions(save(content), 5).links == ((0, 1),)


def test_the_id_is_never_a_model_column(save):
    path = save("temp,x,y,mote\n20,0,0,a\n21,1,0,b\n")
    assert read_positions(path, 1, model_columns=["Temp", "x"]).names == ("0", "1")
    assert read_positions(path, 1, "MOTE").names == ("a", "b")


def test_an_id_column_that_is_not_first_gets_a_notice(save):
    assert "give it as --id" in read_positions(save("x,y,Name\n0,0,a\n"), 1).notices[0]


def test_degrees_that_are_named_x_and_y_get_a_notice(save):
    path = save("X,Y\n8.001,50.001\n8.002,50.003\n8.004,50.002\n")
    assert "name them longitude and latitude" in read_positions(path, 100).notices[0]
    assert read_positions(path, 0.003).notices == ()


def test_a_data_frame_is_read_by_its_columns():
    frame = pd.DataFrame({"t": [7, 8, 9], "y": [0, 4, 9.5], "x": [0, 3, 3]}, index=pd.Index([*"abc"], name="mote"))
    network = from_positions(frame, 5)
    assert (network.names, network.links, network.positions[2]) == (tuple("abc"), ((0, 1),), (3, 9.5))
    with pytest.raises(InputError):
        from_positions({(0, 0): (5, 5), (0, 1): (9, 9)}, 1)  # networkx's `pos`: the keys are no coordinates.


@pytest.mark.parametrize("origin", [0, 5_400_000])
def test_decimals_exactly_one_radius_apart_are_linked(origin, either_search):
    line = [(float(f"{origin}.{tenth}"), 0) for tenth in range(10)]
    assert len(from_positions(line, 0.1).links) == 9
    assert from_positions(line, 0.09999).links == ()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_links_match_a_search_of_all_pairs(dimensions, either_search):
    points = np.random.default_rng(1).integers(-9, 9, (150, dimensions))
    expected = [(a, b) for a, b in combinations(range(150), 2) if sum((points[a] - points[b]) ** 2) <= 25]
    assert list(from_positions(points, 5).links) == expected


def test_points_in_cells_that_share_a_number_are_not_linked():
    far = geometry.ROW_CELLS + 0.5
    assert from_positions([(1.5, 0.5), (0.5, far), (1.5, 1)], 1).links == ((0, 2),)


def test_latitude_and_longitude_measure_metres_across_the_date_line(save):
    path = save("name,lat,lon\na,60,179.9995\nb,60,-179.9995\nc,60.001,179.9995\n")
    degree_m = 111_195
    assert read_positions(path, 0.499e-3 * degree_m).links == ()
    assert read_positions(path, 0.501e-3 * degree_m).links == ((0, 1),)
    assert read_positions(path, 1.001e-3 * degree_m).links == ((0, 1), (0, 2))


@pytest.mark.parametrize("header", ["x,y", "lon,lat"])
def test_a_missing_radius_is_refused_with_the_least_that_connects(header, save):
    points = np.random.default_rng(2).random((30, 2))
    path = save("\n".join([header, "40,40", "40,40", "40,40.1", *(f"{x},{y}" for x, y in points)]))
    with pytest.raises(InputError) as refusal:
        read_positions(path, None)
    radius = float(re.search(r"--radius ([\d.]+)", str(refusal.value))[1])
    assert len(read_positions(path, radius).components) == 1
    assert len(read_positions(path, 0.98 * radius).components) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x,y\na,0,0\na,1,1\n", "line 3 repeats the id 'a'"),
        ("id,x,y\na,0,0\nb,NA,1\n", "line 3 has no 'x'"),
        ("id,x (m),y (m),z (cm)\na,0,0,0\n", "in one unit"),
        ("id,lat,lon\na,120,0\n", "not within ±90"),
        ("id,east,up\na,0,0\n", "no coordinates"),
        ("source,target\n1,2\n", "--topology"),
        ("120 0 0\n35 1 1\n77 2 2\n", "'id x y' or 'x y z'"),
        ("1 2 3 4 5\n2 3 4 5 6\n", "add a header"),
    ],
)
def test_bad_tables(content, message, save):
    with pytest.raises(InputError, match=message):
        read_positions(save(content), 1)


@pytest.mark.parametrize("points", [[], [1, 2], [[1, 2], [1, 2, 3]], [[0, math.nan]], [["a", "b"]]])
def test_bad_arrays(points):
    with pytest.raises(InputError):
        from_positions(points, 1)
