"""The error for bad input, and the limits past which input is refused."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_NODES = 500_000
MAX_LINKS = 5_000_000
MAX_FILE_BYTES = 200_000_000


class InputError(ValueError):
    """A bad file or network option. The message is one line that names the cause and the fix."""


def check_size(source: str, *, nodes: int = 0, links: int = 0) -> None:
    """Refuse a network with no room under the limits."""
    if nodes > MAX_NODES:
        raise InputError(f"{source} has more than the limit of {MAX_NODES:,} nodes: use a smaller network")
    if links > MAX_LINKS:
        raise InputError(f"{source} has more than the limit of {MAX_LINKS:,} links: use a smaller or sparser network")


def quote(value: object) -> str:
    """A user's text, safe to print on one short line."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def nearest(name: str, choices: Iterable[str]) -> str:
    """What to write in place of an unknown name."""
    by_lower_case = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(name.casefold(), by_lower_case, n=1):
        return f"did you mean {quote(by_lower_case[close[0]])}?"
    shown = [quote(choice) for choice in by_lower_case.values()]
    return "choose from " + ", ".join(shown if len(shown) <= 15 else [*shown[:15], "..."])
