"""`ems` and `bas`, by default and as the cardinality paper has them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec

from nodeagent import Protocol, bitfields
from nodeagent.estimators import continuous, joint, lcm
from nodeagent.protocols import bas, cardinality, ems
from nodeagent.protocols.cardinality import AverageConsensus, MaxConsensus
from nodeagent.wire import TICK
from orchestrator.link_faults import LinkTable
from orchestrator.reach import Reach
from orchestrator.result import NodeResult
from orchestrator.scenario import Scenario
from orchestrator.tasks.base import Answer, Task, Verdict, read_params
from orchestrator.validation import ScenarioError, UnusedOption, check_keys, convert
from topologies import Network

HEADER_BYTES = 28
ERROR_CHANCE = 1e-6

RelativeError = Annotated[float, msgspec.Meta(gt=0, lt=1)]


def ems_task(scenario: Scenario, network: Network) -> Task:
    return (PaperEmsTask if scenario.preset else EmsTask)(scenario, network)


def bas_task(scenario: Scenario, network: Network) -> Task:
    return (PaperBasTask if scenario.preset else BasTask)(scenario, network)


class SizeTask(Task):
    """An answer is an exact size, or an estimate that may come with an interval."""

    exact = False

    def read(self, given: Mapping[str, Any], shape: type[Protocol.Params] | None = None) -> dict[str, Any]:
        return msgspec.structs.asdict(read_params(given, shape or self.protocol.Params))

    def judge(self, answer: Answer | None, members: tuple[int, ...]) -> Verdict:
        size = len(members)
        if answer and self.exact:
            return Verdict(size, answer["size"] == size)
        if answer and answer["interval"]:
            return Verdict(size, answer["interval"][0] <= size <= answer["interval"][1])
        return Verdict(size)

    def essence(self, answer: Answer) -> Any:
        # Another CPU's log, or a port's, may differ in the last bits.
        return float(f"{answer['size']:.9g}")

    def describe(self, answer: Answer) -> str:
        if self.exact:
            return f"{answer['size']:,}"
        if not answer["interval"]:
            return _rounded(answer["size"])
        low, high = map(_rounded, answer["interval"])
        return f"{_rounded(answer['size'])} ({answer['level']:.0%}: {low} to {high})"

    def describe_truth(self, truth: Any) -> str:
        return f"{truth:,}"

    def follows(self, estimate: float, size: int) -> bool:
        return estimate == size or not self.exact

    def remarks(self, nodes: Sequence[NodeResult]) -> list[str]:
        if not self.exact:
            return []
        lines = []
        unsure = [node.component_size for node in nodes if not node.right and node.outcome in ("timeout", "stopped")]
        largest, max_size = max(unsure, default=0), self.params["max_size"]
        if largest > max_size:
            lines.append(f"{largest:,} nodes are more than max_size={max_size:,} allows: raise -p max_size")
        elif unsure and self.params["bits"] < self.bits_for(largest):
            bits = self.params["bits"]
            lines.append(f"bits={bits} may be too few for {largest:,} nodes: try -p bits={self.bits_for(largest)}")
        if chance := max((node.result["error_chance"] for node in nodes if node.result), default=0):
            when = "even with perfect consensus, " if self.scenario.preset else ""
            lines.append(f"{when}the chance of a wrong size is up to {chance:.2g}")
        return lines

    def bits_for(self, size: int) -> int:
        raise NotImplementedError

    def hopeless(self) -> bool:
        """Whether every component is over `max_size`, and no planned fault can bring it under."""
        scenario = self.scenario
        shrinks = scenario.crash or scenario.churn or scenario.partition or scenario.cut
        return self.exact and not shrinks and min(map(len, self.network.components)) > self.params["max_size"]


class EmsTask(SizeTask):
    protocol = ems.Ems

    class Options(ems.Ems.Params, frozen=True, kw_only=True):
        error: RelativeError | None = None

    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        _refuse_preset_only(scenario.params, ems.Ems, MaxConsensus)
        self.params = self.read(scenario.params, self.Options)
        _apply_error(self.params, scenario.params, ems.MAX_TRIALS)
        self.payload_bytes = HEADER_BYTES + bitfields.length(self.params["trials"], self.params["bits"])

    def ticks_needed(self, reach: Reach) -> int:
        return 100 + 10 * reach.hops


class BasTask(SizeTask):
    protocol = bas.Bas
    exact = True

    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        given = scenario.params
        _refuse_preset_only(given, bas.Bas, AverageConsensus)
        params = self.params = self.read(given)
        if "max_size" not in given:
            # Only the order of magnitude reaches the nodes, as the paper's Assumption 10 allows.
            while params["max_size"] < len(network.names):
                params["max_size"] *= 8
        if "bits" not in given:
            params["bits"] = self.bits_for(params["max_size"])
        if "trials" not in given:
            while joint.error_chance(params["max_size"], params["trials"]) >= ERROR_CHANCE:
                params["trials"] += 1
        if "lockstep" not in given:
            params["lockstep"] = scenario.schedule == "sync"
        delay = max((faults.delay[1] for faults in LinkTable(scenario, network).kinds(network)), default=0)
        if "delay_ticks" not in given:
            params["delay_ticks"] = delay // TICK
        if "over_relax" not in given:
            # Over-relaxing on totals that arrive a wake late rings. In lock step, a delay under a tick changes nothing.
            params["over_relax"] = delay < (TICK if scenario.schedule == "sync" else TICK // 10)
        self.payload_bytes = HEADER_BYTES + bitfields.length(params["trials"] + 1, params["bits"] + 4)

    def bits_for(self, size: int) -> int:
        """Rounding can leave each link of a path a step apart, and the ends must agree to 0.15/S: so S², and room."""
        return min(bas.MAX_BITS, 8 + 2 * (max(size, 128) - 1).bit_length())

    def ticks_needed(self, reach: Reach) -> int:
        if self.hopeless():
            return 50 + 4 * reach.hops
        # With a step on each link coarser than the tolerance, shares soon stand still and waiting cannot help.
        coarse = 1 << self.params["bits"] < 4 * max(map(len, self.network.components)) * reach.hops
        return 200 + 20 * reach.hops + (0 if coarse else 20 * reach.mixing_ticks)


class PaperTask(SizeTask):
    schedule = "poisson"

    def read(self, given: Mapping[str, Any], shape: type[Protocol.Params] | None = None) -> dict[str, Any]:
        """The paper's T is T_q with T_m = 0."""
        check_keys(given, ("T", *(shape or self.protocol.Params).__struct_fields__), "parameter")
        _refuse_together(given, "T", "T_q", "T_m")
        _refuse_together(given, "rounds", "T", "T_q", "T_m", "stop")
        named = {"T_q" if key == "T" else key: value for key, value in given.items()}
        if "T" in given:
            convert(given["T"], cardinality.Steps, "-p T")
        return super().read(named, shape)

    def waiting_ticks(self) -> int:
        """How long the stop rule itself may take, where an estimate is up to ten times too large."""
        params = self.params
        return int(2 * (params["rounds"] or params["T_q"] + 10 * params["T_m"] * len(self.network.names)))


class PaperEmsTask(PaperTask):
    protocol = MaxConsensus

    class Options(MaxConsensus.Params, frozen=True, kw_only=True):
        error: RelativeError | None = None

    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        self.params = self.read(scenario.params, self.Options)
        _refuse_idle(scenario.params, self.params, ("bits", "error") if self._bernoulli() else ("theta",))
        _apply_error(self.params, scenario.params, cardinality.MAX_TRIALS)
        self.payload_bytes = bitfields.length(self.params["trials"], self.params["bits"])

    def _bernoulli(self) -> bool:
        return bool(self.params["distribution"] == "bernoulli")

    def ticks_needed(self, reach: Reach) -> int:
        return 50 + 10 * reach.hops + self.waiting_ticks()

    def remarks(self, nodes: Sequence[NodeResult]) -> list[str]:
        if self._bernoulli() and any(node.outcome == "stopped" and node.result is None for node in nodes):
            return ["every trial's maximum is 1, so the estimate is infinite: raise -p theta or -p trials"]
        return []


class PaperBasTask(PaperTask):
    protocol = AverageConsensus

    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        self.params = self.read(scenario.params)
        self.exact = self.params["distribution"] == "bernoulli"
        _refuse_idle(scenario.params, self.params, () if self.exact else ("p", "max_size"))
        self.payload_bytes = 1 + bitfields.length(self.params["trials"] + 1, self.params["bits"])

    def bits_for(self, size: int) -> int:
        """Proposition 15's precision, in shares that are 1/(1 + d) of a node's values."""
        mean_degree = 2 * len(self.network.links) // len(self.network.names)
        return lcm.bits_needed(self.params["max_size"]) + max(0, mean_degree.bit_length() - 2)

    def ticks_needed(self, reach: Reach) -> int:
        ticks = 50 + 4 * reach.hops + (0 if self.hopeless() else 3 * reach.mixing_ticks)
        if self.scenario.loss:
            # Each lost message takes weight with it. Once that has run out, waiting cannot help.
            ticks = min(ticks, int(self.params["bits"] / 3 / self.scenario.loss))
        return ticks + self.waiting_ticks()

    def remarks(self, nodes: Sequence[NodeResult]) -> list[str]:
        lossy = self.scenario.loss or self.scenario.burst or self.scenario.corrupt
        if lossy and not all(node.right for node in nodes):
            return ["one lost message spoils the paper's average: drop --preset paper for a count that survives loss"]
        return super().remarks(nodes)


def _apply_error(params: dict[str, Any], given: Mapping[str, Any], max_trials: int) -> None:
    """Turn `error` into `trials`."""
    _refuse_together(given, "error", "trials")
    if error := params.pop("error"):
        params["trials"] = continuous.trials_for(error, max_trials)
        if params["trials"] > max_trials:
            low, high = continuous.max_interval(1, max_trials)
            raise ScenarioError(
                f"-p error={error:g} needs more than {max_trials:,} trials: give at least {(high - low) / 2 + 5e-5:.4f}"
            )


def _refuse_together(given: Mapping[str, Any], key: str, *others: str) -> None:
    for other in others:
        if key in given and other in given:
            raise ScenarioError(f"-p {key} and -p {other} set the same thing: drop one")


def _refuse_idle(given: Mapping[str, Any], params: Mapping[str, Any], idle: Sequence[str]) -> None:
    for key in idle:
        if key in given:
            raise UnusedOption.of(
                f"params.{key}", f"-p {key} has no effect with distribution={params['distribution']}: drop it"
            )


def _refuse_preset_only(given: Mapping[str, Any], default: type[Protocol], paper: type[Protocol]) -> None:
    for key in given:
        if key in (*paper.Params.__struct_fields__, "T") and key not in default.Params.__struct_fields__:
            raise UnusedOption.of(f"params.{key}", f"-p {key} belongs to the paper's algorithm: add --preset paper")


def _rounded(size: float) -> str:
    return f"{size:,.{2 if size < 10 else 1 if size < 100 else 0}f}"
