"""Finds the table in a text: its separator, comments, title and header."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import chain

from topologies.columns import ENDS, KNOWN, MISSING, SPREADSHEET_ERROR, is_number, key
from topologies.errors import InputError, quote

# A spreadsheet's #N/A or #DIV/0! is a cell. A code fence and Excel's "sep=;" say nothing that the rows do not.
COMMENT = re.compile(rf"(?!{SPREADSHEET_ERROR.pattern})#|%|//|```|sep=.?$")
# Any " # " but one between a word and a number that ends its cell.
REMARK = re.compile(r"(?<![^\W\d]) # | # (?!\d+[a-z]? *(?:[\t;,|]|$))")
# Two column names such as "Station A" and "Station B".
PAIR = re.compile(r"(\D{2,})[a1]\n\1[b2]", re.IGNORECASE)
SAMPLE_ROWS = 100
# Min and Max are also names, so they count only as a pair.
SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|std?\.? ?dev|std|(min|max)(imum)?)[:.]?", re.I
)

Row = list[str]


@dataclass
class Layout:
    header: Row | None
    rows: list[Row]
    """Stripped cells, without the empty ones at a row's end."""
    lines: list[int]
    separator: str
    notices: list[str]


def find_layout(text: str, source: str, max_rows: int) -> Layout:
    # Counting lines is quick. The slack is for titles and comments; the exact limits apply to the network.
    if text.count("\n") - text.count("\n\n") > max_rows + SAMPLE_ROWS:
        raise InputError(f"{source} has more than the limit of {max_rows:,} rows: use a smaller network")
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {number} has a NUL byte: save the file as plain UTF-8 text")
    lines = unicodedata.normalize("NFC", text).split("\n")
    comments = {}
    for number, line in enumerate(lines, 1):
        if COMMENT.match(line.lstrip()):
            comments[number], lines[number - 1] = line.strip(), ""
    separator = _cut_remarks(lines)
    layout = Layout(None, *_split(lines, separator, source), separator, [])
    if layout.rows:
        _take_header(layout, comments, source, quoted=lines[layout.lines[0] - 1].startswith('"'))
    if not layout.rows:
        raise InputError(f"{source} has no rows of data: add some, or remove the # or % that makes them comments")
    _check_rows(layout, comments, source)
    _check_summaries(layout, source)
    _note_short_rows(layout, lines, source)
    return layout


def _cut_remarks(lines: list[str]) -> str:
    """Cut "# remark" from the ends of lines, and give the separator. Between separators, "Pole # 4" is a cell."""
    marked = {at: line for at, line in enumerate(lines) if " # " in line and '"' not in line}
    for at, line in marked.items():
        lines[at] = REMARK.split(line, maxsplit=1)[0]
    separator = _separator(lines)
    if not marked:
        return separator
    full = max(line.count(separator) for line in lines)
    cells = {cell.strip() for line in lines for cell in line.split(separator)}
    for at, line in marked.items():
        before, _, after = line.partition(" # ")
        word = before.rpartition(separator)[2].strip()
        # In "a,b # 15" the number is a remark after all, if b is a cell of its own elsewhere.
        if separator == " " or is_number(word) or (separator not in after and word in cells):
            lines[at] = before
        elif lines[at].count(separator) < full == line.count(separator):
            end = line.find(" # ", line.rfind(separator))
            lines[at] = line if end < 0 else line[:end]
    return separator


def _separator(lines: list[str]) -> str:
    """The mark that most lines have equally often. `csv.Sniffer` is misled by titles and by decimal commas."""
    filled = [line for line in lines if line.strip()]
    sample = [re.sub(r'"[^"]*"', "_", line).strip() for line in filled[:SAMPLE_ROWS]]
    body = sample[len(sample) // 2 :]

    def regularity(mark: str) -> int:
        if 2 * sum(mark in line for line in body) <= len(body):
            return 0
        return Counter(line.count(mark) for line in sample if mark in line).most_common(1)[0][1]

    best = max("\t;,|", key=regularity)
    words = [line.split() for line in body]
    if best == "," and all(len(row) > 1 and all(is_number(word) for word in row if "," in word) for row in words):
        # The commas are decimal, unless they end a word, as in "1, 2".
        return "," if any(word.endswith(",") for word in chain(*words)) else "\t" if regularity("\t") else " "
    if best == "\t" and all(map(is_number, chain(*words))) and any(re.search(r"\S +\S", line) for line in body):
        return " "
    return best if regularity(best) else " "


def _split(lines: list[str], separator: str, source: str) -> tuple[list[Row], list[int]]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(
        (line.rstrip() + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, numbers, start = [], [], 1
    try:
        for cells in reader:
            row = list(map(str.strip, cells))
            while row and not row[-1]:
                row.pop()
            if row:
                rows.append(row)
                numbers.append(start)
            start = reader.line_num + 1
    except csv.Error as error:
        cause = str(error).replace("\t", "tab")
        raise InputError(f"{source}, line {start} cannot be split into cells ({cause}): check its quotes") from None
    return rows, numbers


def _take_header(layout: Layout, comments: dict[int, str], source: str, *, quoted: bool) -> None:
    """Move the header, if there is one, out of the rows, and drop any title above the table."""
    rows, spaced = layout.rows, layout.separator == " "
    # R quotes its header and writes no name over its row names.
    if quoted and layout.separator in " \t" and {len(row) for row in rows[1:]} == {len(rows[0]) + 1}:
        rows[0].insert(0, "")
    sample = rows[:SAMPLE_ROWS]
    body = sample[len(sample) // 2 :]
    width = max(map(len, body))
    # The data start at the first row that has numbers where the later rows have them.
    patterns = {tuple(map(is_number, row)) for row in body if any(map(is_number, row))}
    first_data = next((at for at, row in enumerate(sample) if tuple(map(is_number, row)) in patterns), len(sample))
    lead = [_with_units(row) if spaced else row for row in sample[:first_data]]

    # "node1,node2" is a header above Ada and Bo, but a link above node3 and node4.
    pair = PAIR.fullmatch("\n".join(sorted(rows[0][:2]))) if lead and (width == 2 or not patterns) else None
    is_link = pair is not None and any(cell.startswith(pair[1]) for cell in chain(*rows[1:]))
    if is_link:
        layout.notices.append(f"{source}: took line {layout.lines[0]} as a link; delete it if it is a header")

    def is_header(at: int) -> bool:
        row = lead[at]
        if at == 0 and pair:
            return not is_link
        if _known(row) >= 2:
            is_sentence = spaced and len(row) > width and 2 * _known(row) <= len(row)
            # Nodes may be named x and y, but then the names come up again.
            return not is_sentence and ((at == 0 and max(map(len, row)) > 1) or _is_wording(rows[at], rows))
        if spaced:
            return bool(patterns) and len(row) == width and _is_wording(rows[at], rows)
        fits = len(row) >= width or (len(row) > 1 and at == first_data - 1)
        return bool(patterns) and fits and (not row[0] or _is_wording(rows[at], rows))

    # The likeliest first: most known names, then fewest blanks, then nearest the data.
    ranked = sorted(range(first_data), key=lambda at: (_known(lead[at]), -lead[at].count(""), at), reverse=True)
    at = next(filter(is_header, ranked), None)
    if at is not None:
        layout.header, title = lead[at], at
    else:
        title = 0
        while title < first_data and (patterns or len(rows[title]) == 1 < width) and _is_wording(rows[title], rows):
            title += 1
        above = [_cells(text, layout.separator) for number, text in comments.items() if number < layout.lines[title]]
        layout.header = next((row for row in above[::-1] if len(row) == width and _known(row) >= 2), None)
    if title:
        layout.notices.append(f"{source}: skipped the title above line {layout.lines[title]}")
    start = title + (at is not None)
    del rows[:start], layout.lines[:start]


def _known(row: Row) -> int:
    return len(KNOWN.intersection(map(key, row)))


def _is_wording(row: Row, rows: list[Row]) -> bool:
    """Has no numbers and names no node: the first link of an edge list may be all words too."""
    words = set(row[:2]) - {""}
    return not any(map(is_number, row)) and all(words.isdisjoint(other[:2]) for other in rows if other != row)


def _with_units(words: Row) -> Row:
    """Join what the spaces in "x (m) y (m)" split."""
    return re.sub(r"\n(?=[(\[])", " ", "\n".join(words)).split("\n")


def _cells(comment: str, separator: str) -> Row:
    text = comment.lstrip("#%/ ")
    return _with_units(text.split()) if separator in " \t" else [cell.strip() for cell in text.split(separator)]


def _check_rows(layout: Layout, comments: dict[int, str], source: str) -> None:
    rows, last = layout.rows, layout.rows[-1]
    if layout.header in rows:
        line = layout.lines[rows.index(layout.header)]
        raise InputError(f"{source}, line {line} repeats the header: delete that line")
    if layout.header and len(rows) > 2 and _is_wording(rows[0], rows):
        texts = [column for column, cell in enumerate(rows[0]) if cell.casefold() not in MISSING]
        if any(all(column < len(row) and is_number(row[column]) for row in rows[1:]) for column in texts):
            raise InputError(
                f"{source}, line {layout.lines[0]} has words where the other rows have numbers: "
                "if it holds units, delete it"
            )
    if not layout.header and layout.separator == "," and len(rows) > 2 and rows[0] == [*map(str, range(len(last)))]:
        others = zip(*rows[1:], strict=False)
        if any(not any(map(str.isdecimal, column)) for column in others):
            raise InputError(
                f"{source}, line {layout.lines[0]} may be the column numbers that pandas saves: "
                "make the first line a header that names the columns"
            )
    # A name may start with the comment mark, as a hashtag does.
    doubtful = [
        number
        for number, text in comments.items()
        if re.match(r"[#%]\w", text)
        and (cells := _cells(text, layout.separator)) != layout.header
        and len(cells) == len(last)
    ]
    if doubtful:
        layout.notices.append(
            f"{source}: skipped comments that look like rows, from line {doubtful[0]}; "
            "quote a name that starts with # or %"
        )


def _check_summaries(layout: Layout, source: str) -> None:
    """A row of totals or statistics would pass for one more node or record."""
    if tuple(map(key, layout.header or ()))[:2] in ENDS:
        return
    found = [
        (row[0], line)
        for row, line in zip(layout.rows, layout.lines, strict=True)
        if row[0][:1].isalpha() and SUMMARY.fullmatch(row[0]) and all(is_number(cell) for cell in row[1:] if cell)
    ]
    if len(starts := {word[:3].casefold() for word, _ in found}) == 1 and starts < {"min", "max"}:
        return
    linked = {cell for row in layout.rows for cell in row[1:]} if found else ()
    for word, line in found:
        if word not in linked:
            raise InputError(
                f"{source}, line {line} is a {quote(word)} row: delete it, or if it is a node, rename that"
            )


def _note_short_rows(layout: Layout, lines: list[str], source: str) -> None:
    """Some programs leave out the empty cells that end a row, but a cell lost from its middle looks the same."""
    width, separator = len(layout.header or ()), layout.separator
    for row, line in zip(layout.rows, layout.lines, strict=True):
        if len(row) < width and lines[line - 1].count(separator) < width - 1:
            layout.notices.append(
                f"{source}: rows with too few cells, from line {line}, are taken to lack their last ones"
            )
            return
