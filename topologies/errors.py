"""The error for bad input, and the limits past which input is refused."""

from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice

MAX_NODES = 500_000
MAX_LINKS = 5_000_000
MAX_FILE_BYTES = 200_000_000
# Enough to list every parameter of a built-in protocol.
MOST_CHOICES = 15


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


def nearest(name: str, choices: Collection[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else a few of them."""
    by_lower_case = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(name.casefold(), by_lower_case, n=1):
        return f"did you mean {quote(by_lower_case[close[0]])}?"
    shown = ", ".join(map(quote, islice(choices, MOST_CHOICES))) + ", …" * (len(choices) > MOST_CHOICES)
    return f"choose from {shown}" if choices else "there are none to choose from"
