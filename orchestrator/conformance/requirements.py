"""The numbered requirements of docs/wire.md, and what it is to break one."""

from typing import Any

TITLES = {
    "P1": "Payloads are msgpack in its shortest forms",
    "P2": "Every valid payload is accepted",
    "P3": "A malformed payload changes nothing, and is reported",
    "P4": "Extreme payloads are survived",
    "P5": "The tag is drawn from the seed",
    "H1": "One Gossip at each wake",
    "H2": "The largest tag, least hops and largest radius spread",
    "H3": "Only a port's newest Gossip counts",
    "H4": "The generation spreads and counts changes",
    "H5": "Calm counts agreement",
    "H6": "Done comes neither early nor never",
    "H7": "Calm waits for may_stop",
    "H8": "The higher epoch wins",
    "H9": "A port change starts an epoch",
    "H10": "Done is passed on, and gives an answer only to those that agreed",
    "H11": "GaveUp is raised and passed on",
    "H12": "A stopped node repeats its goodbye only when asked",
    "E1": "Codes are drawn from the seed",
    "E2": "The digest is the CRC of the codes",
    "E3": "Each code is the largest heard",
    "E4": "The body holds the news in the shorter form",
    "E5": "A differing digest is repaired",
    "E6": "Overtaken and repeated bodies are absorbed",
    "E7": "The result is the estimate of the agreed codes",
    "B1": "Trials are drawn from the seed",
    "B2": "Totals go in the shortest string",
    "B3": "The holdings decode to the digest",
    "B4": "Shares follow the holdings",
    "B5": "Loss, duplicates and reordering lose no mass",
    "B6": "An answer that no longer fits is withdrawn",
    "B7": "Runaway holdings start a cautious epoch",
    "B8": "The result is the agreed size",
    "F1": "Own records are quantized and sent",
    "F2": "Batches are numbered and bounded",
    "F3": "The digest covers each tag once",
    "F4": "A new record is forwarded once, unchanged",
    "F5": "Missing batches are asked for",
    "F6": "An asked batch is sent again",
    "F7": "The result is the agreed table",
    "S1": "The program answers every event in time",
    "S2": "The program writes one well-formed reply to each",
    "S3": "The program reports its epochs",
    "T1": "The agent waits for its neighbours and for go",
    "T2": "Envelopes are well formed and keep their promises",
    "T3": "Bad frames are dropped and counted",
    "T4": "A payload that fails its check is dropped and counted",
    "T5": "The agent flags its stop, and leaves after its neighbours stop",
    "T6": "The outcome gives the ending and the counts",
    "T7": "A late node waits for its ports",
}

MAX_SHOWN = 300


class Breach(Exception):
    def __init__(self, requirement: str, subject: str, expected: str, came: str) -> None:
        super().__init__(f"{subject}\n  expected: {expected}\n  came:     {came}")
        self.requirement = requirement


class Stalled(Breach):
    """Nothing came in time. Further cases would only wait as long again."""


class Checks:
    """Notes which requirements a case has put to the test."""

    def __init__(self) -> None:
        self.met: set[str] = set()

    def equal(self, requirement: str, subject: str, expected: Any, came: Any) -> None:
        if not same(expected, came):
            raise Breach(requirement, subject, shown(expected), shown(came))
        self.met.add(requirement)

    def that(self, requirement: str, subject: str, holds: bool, expected: str, came: Any) -> None:
        if not holds:
            raise Breach(requirement, subject, expected, shown(came))
        self.met.add(requirement)


def same(expected: Any, came: Any) -> bool:
    """Python takes 1, 1.0 and true for equal, and a neighbour that reads the payload does not."""
    if type(expected) is not type(came):
        return False
    if isinstance(expected, dict):
        return expected.keys() == came.keys() and all(same(expected[key], came[key]) for key in expected)
    if isinstance(expected, list | tuple):
        return len(expected) == len(came) and all(map(same, expected, came))
    return bool(expected == came)


def shown(value: Any) -> str:
    """A msgpack value as docs/wire.md writes it."""
    if isinstance(value, bytes):
        text = f"<{value[:MAX_SHOWN].hex()}>"
    elif isinstance(value, list | tuple):
        text = f"[{', '.join(map(shown, value[:MAX_SHOWN]))}]"
    elif isinstance(value, dict):
        text = ", ".join(f"{key} {shown(item)}" for key, item in value.items())
    elif isinstance(value, bool):
        text = str(value).lower()
    else:
        text = "nil" if value is None else str(value)
    return text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "…"
