"""What each direction of each link does to payloads."""

from typing import Any

from nodeagent.plan import LinkFaults
from nodeagent.schedule import GRAIN
from nodeagent.wire import TICK
from orchestrator.notation import Spec, delay_ticks
from orchestrator.scenario import Chance, Scenario
from orchestrator.validation import ScenarioError, check_keys, convert
from topologies import Network

_KEYS = ("loss", "burst", "duplicate", "corrupt", "delay")
_PERFECT = LinkFaults()


class LinkTable:
    """The options set every link, a file's loss adds to that, and `--link` has the last word."""

    def __init__(self, scenario: Scenario, network: Network) -> None:
        common = _fields({key: getattr(scenario, key) for key in _KEYS}, "--")
        own: dict[tuple[int, int], dict[str, Any]] = {
            link: {"loss": loss + scenario.loss * (1 - loss)} for link, loss in network.loss.items()
        }
        for entry in scenario.link:
            if isinstance(entry, str):
                spec = Spec("link", entry, network)
                settings, (a, b) = spec.settings(), spec.link()
            else:
                spec, settings = Spec("link", str(entry), network), dict(entry)
                names = convert(settings.pop("nodes", ()), tuple[str | int, ...], f"{spec.label}: nodes")
                a, b = spec.link(list(map(str, names)))
            check_keys(settings, (*_KEYS, "oneway"), "--link key")
            oneway = convert(settings.pop("oneway", False), bool, f"{spec.label}: oneway")
            if not settings:
                raise spec.error("say what the link does, such as A,B@loss=0.5")
            for link in [(a, b)] if oneway else [(a, b), (b, a)]:
                own.setdefault(link, {}).update(_fields(settings, f"{spec.label}: "))
        self._common = _unless_perfect(common)
        self._own = {link: _unless_perfect(common | fields) for link, fields in own.items()}

    def between(self, sender: int, receiver: int) -> LinkFaults | None:
        return self._own.get((sender, receiver), self._common)

    def kinds(self, network: Network) -> dict[LinkFaults, tuple[int, int]]:
        """Each distinct kind of faulty link in this network, with the sender and receiver of one."""
        links = network.links if self._own else network.links[:1]
        directions = (ends for a, b in reversed(links) for ends in ((b, a), (a, b)))
        return {faults: ends for ends in directions if (faults := self.between(*ends))}


def delivery_chance(faults: LinkFaults, frames: int) -> float:
    """Roughly how often a payload of this many frames gets through."""
    in_burst = faults.burst_start / (faults.burst_start + faults.burst_end)
    return ((1 - faults.loss) * (1 - in_burst * faults.burst_loss)) ** frames * (1 - faults.corrupt)


def _unless_perfect(fields: dict[str, Any]) -> LinkFaults | None:
    faults = LinkFaults(**fields)
    return None if faults == _PERFECT else faults


def _fields(settings: dict[str, Any], prefix: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in settings.items():
        if value is None or value == ():
            continue
        if key == "delay":
            fields[key] = tuple(GRAIN * round(ticks * TICK / GRAIN) for ticks in delay_ticks(value, prefix + key))
        elif key == "burst":
            chances = convert(value, tuple[Chance, ...], prefix + key)
            if len(chances) not in (2, 3) or not chances[1]:
                raise ScenarioError(f"{prefix}burst needs START,END[,LOSS], with an END above 0, such as 0.05,0.25")
            fields.update(zip(("burst_start", "burst_end", "burst_loss"), (*chances, 1.0), strict=False))
        else:
            fields[key] = convert(value, Chance, prefix + key)
    return fields
