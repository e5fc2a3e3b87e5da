"""Edge lists: a table with one link a row."""

import re
import unicodedata
from dataclasses import replace
from itertools import chain

from topologies import columns
from topologies.columns import is_number
from topologies.draft import Draft
from topologies.errors import MAX_LINKS, InputError, quote
from topologies.layout import Layout, find_layout
from topologies.lookalikes import refuse_lookalikes, refuse_wrong_ends
from topologies.network import Network
from topologies.table import Table

ARROWS = {"-", "--", "->", "<->", "→"}

# networkx.write_edgelist ends each line with a Python dict.
DICT_LINE = re.compile(r"^[^#\n{]+[ \t,;]\{('.*)?\}[ \t]*$", re.MULTILINE)
DICT_LOSS = re.compile(rf"'({'|'.join(columns.LOSS)})': (?:np\.\w+\(|')?([^,)}}']+)", re.IGNORECASE)


def parse_edge_list(text: str, source: str) -> Network:
    dicts: dict[int, dict[str, str]] = {}
    if "{" in text and DICT_LINE.match(re.sub(r"\A(\s*#.*\n)*\s*", "", text)):
        parts = [line.partition("{") for line in text.split("\n")]
        dicts = {line: dict(DICT_LOSS.findall(rest)) for line, (_, _, rest) in enumerate(parts, 1)}
        text = "\n".join(ends for ends, _, _ in parts)
    layout = find_layout(text, source, MAX_LINKS)
    _allow_optional_weights(layout, source)
    table = Table.from_layout(layout, source)
    draft = Draft(source)
    draft.notices += table.notices
    ends = _end_columns(table, draft.notices)
    sources, targets = (_names(table, column) for column in ends)
    for name in dict.fromkeys(chain.from_iterable(zip(sources, targets, strict=True))):
        draft.add_node(name)
    losses = {name: _shares(table, column) for name in columns.LOSS if (column := table.find([name]))}
    if not losses and (unused := [name for name in table.columns if re.search("loss|pdr|prr", name.lower())]):
        draft.notices.append(f"{source}: ignored the column {quote(unused[0])}; name it 'loss' or 'pdr' to use it")
    for row, (a, b) in enumerate(zip(sources, targets, strict=True)):
        line = layout.lines[row]
        attributes = {name: cells[row] for name, cells in losses.items()} if losses else dicts.get(line)
        draft.add_link(a, b, attributes, line)
    network = draft.finish()
    if tuple(map(columns.key, ends)) not in columns.ENDS + columns.LEADING_ENDS:
        refuse_wrong_ends(table, ends, network)
    if not table.has_header and not dicts:
        refuse_lookalikes(table, sources, targets, network)
    return replace(network, notices=network.notices + _near_repeats(network.names, source))


def _allow_optional_weights(layout: Layout, source: str) -> None:
    """Without a header, only a number after the two ends may come and go. Other uneven rows are another format."""
    rows = layout.rows
    if layout.header or len(set(map(len, rows))) == 1:
        return
    if all(len(row) == 2 or (len(row) == 3 and is_number(row[2])) for row in rows):
        layout.rows = [[*row, ""][:3] for row in rows]
        return
    at = next(at for at, row in enumerate(rows) if len(row) != len(rows[0]))
    raise InputError(
        f"{source}, lines {layout.lines[0]} and {layout.lines[at]} have {len(rows[0])} and {len(rows[at])} cells: "
        "write one link a line under a header such as 'source,target', and quote names that contain the separator"
    )


def _end_columns(table: Table, notices: list[str]) -> tuple[str, str]:
    for pair in columns.ENDS:
        source, target = (table.find([name]) for name in pair)
        if source and target:
            return source, target
    if tuple(map(columns.key, table.columns[:2])) in columns.LEADING_ENDS:
        return table.columns[0], table.columns[1]
    if len(columns.COORDINATES.intersection(map(columns.key, table.columns))) >= 2:
        raise InputError(f"{table.source} lists positions, not links: give it as --positions, with --radius")
    if len(table) > 2 and table.columns[1:] == tuple(table.cells[0]):
        raise InputError(f"{table.source} is an adjacency matrix: write one link a line")
    names = [name for name in table.columns[table.starts_with_row_numbers :] if not columns.is_measure(name)]
    if len(names) > 2 and ARROWS.issuperset(table.texts(names[1])):
        del names[1]
    if len(names) < 2 or (table.has_header and _is_half_named(names)):
        raise InputError(
            f"{table.source} has no two columns for a link's ends: "
            "write one link a line, under the header 'source,target'"
        )
    if table.has_header:
        notices.append(f"{table.source}: took the columns {quote(names[0])} and {quote(names[1])} as each link's ends")
    elif len(names) > 2:
        notices.append(f"{table.source} has no header: ignored the columns after each link's two ends")
    return names[0], names[1]


def _is_half_named(names: list[str]) -> bool:
    """A named end outside the first two columns shows that those are not the ends."""
    return not set(chain(*columns.ENDS)).isdisjoint(map(columns.key, names[2:]))


def _names(table: Table, column: str) -> list[str]:
    names = table.texts(column)
    distinct = set(names)
    # Among numbers, NA is a gap. Among words it may be Namibia.
    gaps = {name for name in distinct if name.lower() in columns.MISSING}
    if not "".join(distinct - gaps).isdecimal():
        gaps &= {""}
    if faulty := gaps | {name for name in distinct if "\n" in name or columns.SPREADSHEET_ERROR.fullmatch(name)}:
        row = next(row for row, name in enumerate(names) if name in faulty)
        if "\n" in names[row]:
            raise InputError(f"{table.where(row)} has a line break inside a name: check its quotes")
        raise InputError(f"{table.where(row)} has no node in column {quote(column)}: fill it in, or delete the row")
    return names


def _shares(table: Table, column: str) -> list[str]:
    """No share reaches a thousand, so a comma in one is a decimal mark."""
    unit = "%" if re.search("%|per ?cent|pct", column, re.IGNORECASE) else ""
    cells = (cell.replace(",", ".") for cell in table.texts(column))
    return [cell.removesuffix(unit) + unit if is_number(cell) else cell for cell in cells]


def _near_repeats(names: tuple[str, ...], source: str) -> tuple[str, ...]:
    """A notice of the first two names that may be one node, typed in two ways."""
    seen: dict[str, str] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".").lstrip("0")
        if seen.setdefault(plain, name) != name:
            return (
                f"{source}: {quote(seen[plain])} and {quote(name)} are two nodes; if they are one, spell it one way",
            )
    return ()
