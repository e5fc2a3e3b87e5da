import numpy as np
import pandas as pd
import pytest

from topologies import InputError, Table, read_table

CLEAN = "site,temp,rain\nA,1.5,20\nB,-2.25,NA\nC,3,40\n"
SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"−2,25"'),
    "capitals and units": CLEAN.replace("site,temp,rain", "SITE , Temp (°C), Rain [mm]"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "empty columns": "," + CLEAN.replace("\n", ",\n,"),
    "short row": CLEAN.replace(",NA", ""),
    "title": "Survey, spring 2020\nRows,3\n\n" + CLEAN,
    "title of three words": "The spring survey\n" + CLEAN.replace(",", " "),
    "group names": ",weather,weather\n" + CLEAN,
    "comments": "sep=,\n# made, by; a script\n" + CLEAN.replace("40", "40 # wet") + "% the end\n",
    "a number sign in cells": CLEAN.replace("site,", "site,Gauge # ,")
    .replace("\nA", "\nA,")
    .replace("\nB", "\nB,Pole # 4")
    .replace("\nC", "\nC,pole # four"),
    "spreadsheet NA": CLEAN.replace("NA", "#N/A"),
    "R": '"site" "temp" "rain"\n"1" "A" 1.5 20\n"2" "B" -2.25 NA\n"3" "C" 3 40\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them(form, save):
    table = read_table(save(SAVED[form]))
    assert table.texts("site") == ["A", "B", "C"]
    assert table.numbers("temp") == [1.5, -2.25, 3]
    assert table.numbers("rain") == [20, None, 40]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,t\n\n1,2\n2,warm\n", "line 4, column 't': 'warm' is not a number"),
        ("id,t\n1,2\n2,inf\n", "'inf' is not a number"),
        ("id,t\n1,2\n2,1e999\n", "is not a number"),
        ("t,id\n1,1\n#DIV/0!,2\n", "line 3.*not a number"),
        ("id;t\n1;1,022\n2;640\n", "line 2.*thousands separator"),
        ("id;t\n1;1.022\n2;640\n", "line 2.*thousands separator"),
        ("id\tt\n1\t1.022\n2\t6,5\n", "line 2.*thousands separator"),
        ('id,t\n1,"1,022"\n2,6.5\n', "line 2.*thousands separator"),
        ("id,t\n1,2,5\n2,3,5\n", "line 2 has 3 cells and the header has 2"),
        ("id s t\n1 2 3\n2 3\n", "line 3 has 2 cells"),
        ("id,t\n,°C\n1,2\n2,3\n", "line 2.*units"),
        ("id,t\n1,2\n2,3\nTotal,5\n", "line 4 is a 'Total' row"),
        ("id,t\n1,2\n2,3\nMean,2.5\nSD,0.7\n", "line 4 is a 'Mean' row"),
        ("id,t\n1,2\nSubtotal,2\n2,3\nSubtotal,3\n", "line 3 is a 'Subtotal' row"),
        ("id,t\n1,2\n2,3\nMin,2\nMax,3\n", "line 4 is a 'Min' row"),
        ("id\tt\n1\t1.022\n2\t640\n", "line 2.*thousands separator"),
        ("0,1\n0.5,2\n0.25,3\n", "line 1 may be the column numbers"),
        ("# s t\n1 2\n3 4\n", "with no # before it"),
        ("id,t\n1,2\nid,t\n2,3\n", "line 3 repeats the header"),
        ('id,t\n"1,2\n2,3\n', "line 2.*quotes"),
        ("id,t,t\n1,2,3\n", "2 columns named 't'"),
        ("id,tt\n1,2\n", "did you mean 'tt'"),
        ("1,2\n3,4\n", "add a header"),
        ("# nothing\n", "no rows"),
        (" \n", "is empty"),
        ("id,t\né,1\n".encode("latin-1"), "UTF-8"),
        ("id,t\n1,1\n".encode("utf-16"), "UTF-8"),
        ("id,t\n1,1\n".encode("utf-16-le"), "UTF-8"),
        pytest.param("1\n" * 600_000, "limit of 500,000 rows", id="long"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, message, save):
    with pytest.raises(InputError, match=message):
        read_table(save(content)).numbers("t")


def test_another_number_settles_what_a_mark_means(save):
    assert read_table(save("s;t\n0,5;1,022\n")).numbers("t") == [1.022]
    assert read_table(save("s;t\n0.5;1.022\n")).numbers("t") == [1.022]
    assert read_table(save("s,t\n5,1.022\n")).numbers("t") == [1.022]


def test_rows_and_numbers_that_only_resemble_faults_are_read(save):
    assert read_table(save("id,t\nMax,1\nSD,2\nPole # 4,3\n")).texts("id") == ["Max", "SD", "Pole # 4"]
    assert read_table(save("s\tt\n5\t1.022\n6\t2.500\n")).numbers("t") == [1.022, 2.5]
    assert len(read_table(save("0,1\n2,3\n4,5\n"))) == 3


def test_a_row_with_too_few_cells_gets_a_notice(save):
    (notice,) = read_table(save("id,x,t\n1,2,\n2,21.5\n")).notices
    assert "too few cells, from line 3" in notice


def test_the_id_column(save):
    table = read_table(save("Mote,x,t\n7.0,2,3\n8.0,2,3\n"))
    assert table.id_column(None, ["t"]) == "Mote"
    assert table.id_column(None, ["mote"]) is None
    assert table.id_column("T", ["t"]) == "t"
    assert table.texts("mote") == ["7", "8"]
    assert read_table(save("Lat,id\n1,2\n")).id_column(None, []) is None
    assert read_table(save("id,t\n007,1\n1.10,1\n1.0,1\n")).texts("id") == ["007", "1.10", "1.0"]


def test_columns_from_python_keep_every_digit():
    columns = {"id": np.array([1.0, 2.0, 3.0]), "t": np.array([1 / 3, np.nan, 1.234]), "on": [True, None, False]}
    for table in Table.from_columns(columns), Table.from_columns(pd.DataFrame(columns)):
        assert table.texts("id") == ["1", "2", "3"]
        assert table.numbers("T") == [1 / 3, None, 1.234]
        assert table.numbers("on") == [1, None, 0]
    with pytest.raises(InputError, match="2 values in 'a' and 1 in 'b'"):
        Table.from_columns({"a": [1, 2], "b": [1]})


def test_row_numbers_from_pandas_are_not_ids(tmp_path):
    (path := tmp_path / "saved.csv").write_text(",node,t\n0,3,1.5\n1,0,2.5\n")
    assert read_table(path).id_column(None, ["t"]) == "node"
    path.write_text(",t\ngate,1.5\nyard,2.5\n")
    assert read_table(path).texts(read_table(path).id_column(None, ["t"])) == ["gate", "yard"]
