"""Tables that would pass for edge lists and give a wrong network. The header `source,target` overrules each check."""

import re
from itertools import chain

from topologies.columns import is_measure, is_number
from topologies.errors import InputError, quote
from topologies.network import Network
from topologies.table import Table

ADD_HEADER = "if it lists links, add the header 'source target'"
BETWEEN_NAMES = re.compile(r"[ ,;|]+")


def refuse_wrong_ends(table: Table, ends: tuple[str, str], network: Network) -> None:
    """With no known names to go by, the first two columns are only a guess."""
    source, width, rows, names = table.source, len(table.columns), len(table), network.index
    # A matrix may have its column numbers above it. A few weighted links may have a constant diagonal by chance.
    square = 2 < width <= rows <= width + 1 and (width > 4 or len(network.links) < width)
    diagonal = {cells[at - width] for at, cells in enumerate(table.cells)} if square else ()
    if len(diagonal) == 1 and all(map(is_number, chain(*table.cells[1:]))):
        raise InputError(f"{source} looks like an adjacency matrix: write one link a line, or, {ADD_HEADER}")
    for name in names:
        if name[0] in "([" and not re.search(r"[)\]]", name):
            raise InputError(f"{source} has brackets, as in {quote(name)}: write one link a line, with none")
    if not table.has_header:
        return
    for name in filter(BETWEEN_NAMES.search, names):
        if all(part in names for part in BETWEEN_NAMES.split(name)):
            raise InputError(f"{source} has several nodes in the cell {quote(name)}: write one link a line")
    first, second = (set(table.texts(end)) for end in ends)
    if rows > 2 and first.isdisjoint(second):
        # No two links meet, as in a list of nodes, or a later column has the nodes that the first lacks.
        later = [
            table.texts(name) for name in table.columns[table.columns.index(ends[1]) + 1 :] if not is_measure(name)
        ]
        if len(names) == 2 * rows or any(2 * len(second.intersection(cells)) > len(second) for cells in later):
            raise InputError(
                f"{source}: the columns {quote(ends[0])} and {quote(ends[1])} do not look like a link's ends: "
                "name those 'source' and 'target'"
            )


def refuse_lookalikes(table: Table, sources: list[str], targets: list[str], network: Network) -> None:
    """Positions, counts or an unfamiliar header would each pass for links, and give a wrong network."""
    source, width, rows = table.source, len(table.columns), len(table)
    numeric = all(map(is_number, chain(*table.cells[1:])))
    counts = sources[0], targets[0]
    if rows > 2 and counts[1] == str(rows - 1) and counts[0] == str(len({*sources[1:], *targets[1:]})):
        raise InputError(f"{table.where(0)} may count the nodes and links: delete it, or, {ADD_HEADER}")
    if numeric and width <= 4:
        # Every row has its own id, and what follows is not a network's worth of links among those ids.
        ids_first = width > 2 and len(set(sources)) == rows > 2
        scattered = ids_first and (len(network.components) > 1 or len(network.links) < rows)
        if scattered or not all(map(str.isdecimal, targets)):
            raise InputError(f"{source} looks like positions: give it as --positions with --radius, or, {ADD_HEADER}")
    first_alone = rows > 1 and {sources[0], targets[0]}.isdisjoint(chain(sources[1:], targets[1:]))
    # Names such as n1 and n2, or a and b, have a form in common with the names below them. A header does not.
    if first_alone and not any(is_number(cells[0]) for cells in table.cells):
        forms = set(map(_form, chain(sources[1:], targets[1:])))
        if not {_form(sources[0]), _form(targets[0])} <= forms:
            raise InputError(
                f"{table.where(0)} could be a header or a link from {quote(sources[0])} to {quote(targets[0])}: "
                "make 'source' and 'target' the header"
            )


def _form(name: str) -> str:
    return "letter" if len(name) == 1 else re.sub(r"\d+", "0", name)
