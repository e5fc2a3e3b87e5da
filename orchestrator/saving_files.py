"""Files that appear whole or not at all, and CSV that a spreadsheet cannot take for formulas."""

import csv
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.validation import ScenarioError

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A draft beside `path` to write to. It takes the place of `path` only if the block ends well."""
    draft = path.with_name(f".{secrets.token_hex(4)}{path.suffix}")
    try:
        yield draft
        settle(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def settle(draft: Path, path: Path) -> None:
    """Rename a finished file. It reaches the disk first, so that a power cut cannot leave its name on an empty one."""
    with draft.open("rb") as stream:
        os.fsync(stream.fileno())
    draft.replace(path)


def check_new_file(path: Path, option: str, overwrite: bool) -> None:
    """Refuse, before any work, a file that cannot be written or that exists already."""
    if path.is_dir():
        raise ScenarioError(f"{option} {path} is a folder: name a file")
    if path.exists() and not overwrite:
        raise ScenarioError(f"{option} {path} exists already: choose another name, or add --overwrite")
    if path.exists() and not path.is_file():
        raise ScenarioError(f"{option} {path} is not an ordinary file: name one")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ScenarioError(f"{option} {path}: there is no folder {path.parent} that can be written to: choose another")


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would compute gets a leading apostrophe, and so does text that starts with one."""
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("'", "\t", "\r"))):
        return "'" + value
    return value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """None is an empty cell. All text is quoted, since some spreadsheets also split bare cells at a semicolon."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(as_cell, header))
        writer.writerows(map(as_cell, row) for row in rows)
