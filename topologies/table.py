"""Tables as people save them, with cells read as text or as numbers on request."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any

from topologies.columns import COORDINATES, IDS, MISSING, is_number, key
from topologies.errors import MAX_NODES, InputError, nearest, quote
from topologies.files import FilePath, decode, read_bytes
from topologies.layout import Layout, find_layout

# 1,234 and 1.234 are each a thousand and more in some countries, and little over one in others.
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
WHOLE_FLOAT = re.compile(r"\d{1,20}\.0+|\d(\.\d+)?[eE]\+\d\d?")


@dataclass(frozen=True, repr=False)
class Table:
    """Named columns of equal length. Rows count from 0, and `len` gives their number."""

    source: str
    columns: tuple[str, ...]
    """The header's names. A column with no name goes by its number, from "1"."""
    cells: tuple[Sequence[str], ...]
    """By column, then by row."""
    lines: Sequence[int] | None = None
    has_header: bool = True
    notices: tuple[str, ...] = ()
    separator: str = ","

    @staticmethod
    def from_columns(columns: Mapping[Any, Iterable[Any]], source: str = "the data") -> Table:
        """A table from a DataFrame, or from a mapping of names to arrays."""
        try:
            given = list(columns.items())
            # A DataFrame's named index is a column. It is the first, and so the ids, unless it plainly is not.
            index: Any = getattr(columns, "index", None)
            if getattr(index, "name", None) is not None and index.name not in columns:
                is_not_ids = index.dtype.kind == "M" or any(key(str(name)) in IDS for name, _ in given)
                given.insert(len(given) if is_not_ids and key(str(index.name)) not in IDS else 0, (index.name, index))
            named = [(str(name), [str(cell).strip() for cell in values]) for name, values in given]
        except (AttributeError, TypeError):
            raise InputError(f"{source} is not a table: give a DataFrame, or a mapping of names to columns") from None
        if not named or not named[0][1]:
            raise InputError(f"{source} has no rows: give at least one")
        for name, cells in named:
            if len(cells) != len(named[0][1]):
                raise InputError(
                    f"{source} has {len(named[0][1])} values in {quote(named[0][0])} and {len(cells)} in "
                    f"{quote(name)}: give every column one value a row"
                )
        return Table(source, tuple(name for name, _ in named), tuple(cells for _, cells in named))

    @staticmethod
    def from_layout(layout: Layout, source: str) -> Table:
        rows, header = layout.rows, layout.header or []
        width = len(header) or len(rows[0])
        for row, line in zip(rows, layout.lines, strict=True):
            # Only separators can show which cell a short row lacks.
            if len(row) != width and (layout.separator == " " or (layout.header and len(row) > width)):
                raise InputError(
                    f"{source}, line {line} has {len(row)} cell{'s' * (len(row) > 1)} and "
                    f"{'the header' if header else f'line {layout.lines[0]}'} has {width}: "
                    "give each row a cell for each column, and quote cells that contain the separator"
                )
        columns = [
            (name or str(number), cells or [""] * len(rows))
            for number, (name, cells) in enumerate(zip_longest(header, zip_longest(*rows, fillvalue="")), 1)
            if name or any(cells or ())
        ]
        names, cells = zip(*columns, strict=True)
        return Table(source, names, cells, layout.lines, bool(header), tuple(layout.notices), layout.separator)

    def __len__(self) -> int:
        return len(self.cells[0])

    def __repr__(self) -> str:
        return f"Table({self.source!r}, columns={self.columns}, rows={len(self)})"

    def line(self, row: int) -> int:
        """The file's line that holds this row. With no file, the row's number from 1."""
        return self.lines[row] if self.lines else row + 1

    def where(self, row: int) -> str:
        """The start of a message about this row."""
        return f"{self.source}, {'line' if self.lines else 'row'} {self.line(row)}"

    def column(self, name: str) -> str:
        """The table's own spelling of a column's name, which may differ in letter case or add a unit."""
        for spelling in str, str.casefold, key:
            # A unit in the request must match: "t (F)" is not "t (C)".
            wanted = name.strip() if spelling is str else name.strip().casefold()
            matches = [column for column in self.columns if spelling(column) == wanted]
            if len(matches) > 1:
                raise InputError(f"{self.source} has {len(matches)} columns named {quote(name)}: rename all but one")
            if matches:
                return matches[0]
        hint = nearest(name, self.columns) if self.has_header else "add a header row of words, with no # before it"
        raise InputError(f"{self.source} has no column {quote(name)}: {hint}")

    def find(self, names: Iterable[str]) -> str | None:
        """The first column that has one of these meanings."""
        spellings = {key(column): column for column in self.columns}
        name = next((name for name in names if name in spellings), None)
        if name is not None and sum(key(column) == name for column in self.columns) > 1:
            raise InputError(f"{self.source} has several columns named {quote(name)}: rename all but one")
        return None if name is None else spellings[name]

    def texts(self, name: str) -> list[str]:
        """A column as names. Whole numbers that a program saved as floats (7.0) lose the point."""
        cells = self._cells(name)
        floats = {cell: Decimal(cell) for cell in set(cells) if WHOLE_FLOAT.fullmatch(cell)}
        if floats and all(cell.isdecimal() or cell in floats for cell in cells if cell):
            whole = {cell: str(int(value)) for cell, value in floats.items() if value == int(value)}
            if len(whole) == len(floats):
                return [whole.get(cell, cell) for cell in cells]
        return list(cells)

    def numbers(self, name: str) -> list[float | None]:
        """A column as finite numbers, with None where a cell is blank or NA."""
        name = self.column(name)
        cells, marks = self._cells(name), self._decimal_marks
        # Semicolons are the habit of countries in which 1.234 is over a thousand. Their spreadsheets also save tabs,
        # and only 640 beside 1.234 hints at that.
        if not marks and self.separator != ";" and not (self.separator == "\t" and any(map(str.isdecimal, cells))):
            marks = {"."}
        return [self._number(cell, row, name, marks) for row, cell in enumerate(cells)]

    @property
    def starts_with_row_numbers(self) -> bool:
        """pandas and R save them as a first column with no name, which the reader calls "1"."""
        if not (self.has_header and self.columns[0] == "1" and len(self.columns) > 1):
            return False
        return all(text.isdecimal() for text in self.texts("1"))

    def id_column(self, explicit: str | None = None, model_columns: Collection[str] = ()) -> str | None:
        """The explicit column, or else the first if that is neither a coordinate nor in the model."""
        if explicit is not None:
            return self.column(explicit)
        first = self.columns[self.starts_with_row_numbers]
        in_model = not {first.casefold(), key(first)}.isdisjoint(name.strip().casefold() for name in model_columns)
        return None if in_model or key(first) in COORDINATES else first

    def overlooked_ids(self, chosen: str | None) -> list[str]:
        """A notice if `id_column` passed over a column whose name says that it holds the ids."""
        labels = [name for name in self.columns if key(name) in IDS]
        if not labels or chosen in labels:
            return []
        return [f"{self.source}: {quote(labels[0])} is not the first column; give it as --id to name nodes by it"]

    def ids(self, name: str, places: Sequence[object]) -> list[str]:
        """A column that names each row's node: no blanks, and no name in two places."""
        texts = self.texts(name)
        seen: dict[str, object] = {}
        for row, (text, place) in enumerate(zip(texts, places, strict=True)):
            if not text or seen.setdefault(text, place) != place:
                fault = f"repeats the id {quote(text)} at another position" if text else "has no id"
                raise InputError(
                    f"{self.where(row)} {fault} in column {quote(name)}: "
                    "give each node its own id, or name another column with --id"
                )
        return texts

    def _cells(self, name: str) -> Sequence[str]:
        return self.cells[self.columns.index(self.column(name))]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some number in the table can only be using for decimals."""
        cells = list(chain(*self.cells))
        return {
            mark
            for mark in ".,"
            if any(mark in cell and is_number(cell) and not GROUPED.fullmatch(cell) for cell in cells)
        }

    def _number(self, cell: str, row: int, name: str, decimal_marks: set[str]) -> float | None:
        lower = cell.lower()
        if lower in MISSING:
            return None
        if lower in ("true", "false"):
            return float(lower == "true")
        fault = "is not a number: write one, or NA for a missing value"
        if GROUPED.fullmatch(cell) and decimal_marks != {cell[-4]}:
            fault = (
                "may have a decimal mark or a thousands separator: save it with commas between cells and plain numbers"
            )
        elif is_number(cell) and not cell.endswith("%"):
            value = float(cell.replace(",", ".").replace("−", "-"))
            if math.isfinite(value):
                return value
        raise InputError(f"{self.where(row)}, column {quote(name)}: {quote(cell)} {fault}")


def read_table(path: FilePath) -> Table:
    """Read a table whose cells are set apart by commas, semicolons, tabs, bars or spaces."""
    source = str(path)
    return Table.from_layout(find_layout(decode(read_bytes(path), source), source, MAX_NODES), source)
