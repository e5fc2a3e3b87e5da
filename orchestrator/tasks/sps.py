"""`sps`: from the user's settings to the nodes' parameters and records, and from their regions to a verdict."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from nodeagent.channel import frame_count
from nodeagent.estimators.region import NEGLIGIBLE, Floats, Region
from nodeagent.links import SCENARIO_STREAM
from nodeagent.protocols.sps import Sps
from nodeagent.protocols.sps_wire import LARGEST_VALUE, MOST_ASKED, MOST_PARAMETERS, MOST_SUMS, SpsParams, width_bytes
from nodeagent.randomness import derive, word
from nodeagent.wire import MAX_PAYLOAD_BYTES, NEVER
from orchestrator.link_faults import LinkTable, delivery_chance
from orchestrator.reach import Reach
from orchestrator.result import NodeResult
from orchestrator.scenario import Scenario
from orchestrator.tasks import sps_data
from orchestrator.tasks.base import Answer, Task, Verdict, read_params
from orchestrator.tasks.sps_data import Dataset
from orchestrator.timeline import Timeline
from orchestrator.validation import ScenarioError, UnusedOption
from topologies import Network

SPS_STREAM = 4
NOISE, TAGS, TIES = range(3)

# The horizon rule's fields and a body's own, at their usual lengths.
HEADER_BYTES = 32
# Every node computes and returns a region of about m·n² numbers.
MOST_REGION_NUMBERS = 1_000_000
# Nodes in consensus never hold the same bits. They agree if their boxes are this close, as a share of each side.
AGREEMENT = 0.01
# If fewer messages of sums than this arrive, a few dozen nodes need minutes to agree.
LEAST_CHANCE = 0.01


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """What `-p` may set. None stands for a default that depends on the data or on another setting."""

    strategy: Literal["flooding", "consensus", "mixed"] = "flooding"
    m: Annotated[int, Meta(ge=2, le=MOST_SUMS)] = 10
    q: Annotated[int, Meta(ge=1)] = 1
    shaped: bool = True
    whole_table: bool = False
    rounds: Annotated[int, Meta(ge=0, le=10**8)] | None = None
    budget: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    step: Annotated[float, Meta(ge=1e-30, le=1e30)] | None = None
    bits: Annotated[int, Meta(ge=4, le=64)] | None = None
    tolerance: Annotated[float, Meta(ge=1e-13, le=1)] | None = None
    truth: tuple[Annotated[float, Meta(ge=-1e12, le=1e12)], ...] = (0.2, 0.3, 0.4)
    noise: Literal["gaussian", "laplace", "cauchy", "uniform", "varying"] = "gaussian"
    variance: Annotated[float, Meta(ge=0, le=1e24)] = 0.1


PAPER = {"shaped": False, "whole_table": True, "bits": 64, "variance": 115}


class SpsTask(Task):
    protocol = Sps

    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        given = dict(scenario.params)
        if isinstance(given.get("truth"), int | float):
            given["truth"] = [given["truth"]]
        settings = read_params((PAPER if scenario.preset else {}) | given, Settings)
        generated = scenario.data is None and scenario.response is None
        _refuse_unused(scenario, settings, generated)
        seed, nodes = derive(scenario.seed, SCENARIO_STREAM, SPS_STREAM), len(network.names)
        self.truth = list(settings.truth) if generated else None
        if generated:
            dataset = sps_data.generate(nodes, settings.truth, settings.noise, settings.variance, word(seed, NOISE))
        else:
            dataset = sps_data.read(scenario, network)
        self.dataset = dataset
        self.agreed = params = _node_params(settings, dataset, generated, scenario.mtu, word(seed, TIES) >> 11)
        self.params = msgspec.structs.asdict(params)
        self.schedule = "sync" if scenario.preset else "phased"
        record_bytes = _record_bytes(dataset, params.decimals) * min(params.batch, len(dataset.owners))
        self.payload_bytes = HEADER_BYTES + record_bytes
        outgrows = len(dataset.owners) * (params.dimension + 1) > params.consensus_values
        if params.strategy == "consensus" or (params.strategy == "mixed" and outgrows):
            self.payload_bytes = HEADER_BYTES + 40 + params.consensus_values * width_bytes(params.bits, 256)
            self._check_frames()
        if params.rounds is not None:
            self.payload_bytes = 0  # A node stops on time even if nothing gets through.

        records: list[list[list[float]]] = [[] for _ in range(nodes)]
        rows, tag_seed = np.column_stack([dataset.regressors, dataset.measurements]).tolist(), word(seed, TAGS)
        for number, (owner, row) in enumerate(zip(dataset.owners, rows, strict=True)):
            records[owner].append([word(tag_seed, number) >> 1, *row])
        self.data = records
        self.relays = records.count([])
        self.notices += dataset.notices
        if self.relays:
            self.notices.append(f"{self.relays:,} of {nodes:,} nodes have no complete row, and only relay")
        self._least_squares = cache(self._fit)
        self._covers: dict[bytes, bool] = {}
        self._landmarks: list[tuple[Floats, Floats]] = []

    def _check_frames(self) -> None:
        """A message of sums is lost with any of its frames, so its chance falls exponentially with its length."""
        scenario, frames = self.scenario, frame_count(self.payload_bytes, self.scenario.mtu)
        if frames == 1:
            return
        kinds = LinkTable(scenario, self.network).kinds(Timeline(scenario, self.network).network_at(NEVER - 1))
        # A link that loses even single frames is the planner's to report.
        alive = [faults for faults in kinds if delivery_chance(faults, 1) >= LEAST_CHANCE]
        chance, alone = min(((delivery_chance(it, frames), delivery_chance(it, 1)) for it in alive), default=(1, 1))
        if chance >= alone / 2:
            return
        rate = f"{chance:.0%}" if chance >= LEAST_CHANCE else f"under {LEAST_CHANCE:.0%}"
        message = (
            f"a message of sums takes about {frames:,} frames of --mtu {scenario.mtu}, and on the worst link {rate} "
            "arrive whole: use -p strategy=flooding, a smaller -p m or a larger --mtu"
        )
        if chance < LEAST_CHANCE and self.agreed.rounds is None and scenario.max_ticks is None:
            raise ScenarioError(f"{message}, or set --max-ticks to wait")
        self.notices.append(message)

    def ticks_needed(self, reach: Reach) -> int:
        params = self.agreed
        if params.rounds is not None:
            return 50 + 2 * params.rounds
        needed = 200 + 20 * reach.hops + 4 * len(self.dataset.owners) // (params.batch * MOST_ASKED)
        if params.strategy != "flooding":
            needed += int(3 * (5 - math.log(params.tolerance)) * reach.mixing_ticks)
        return needed

    def judge(self, answer: Answer | None, members: tuple[int, ...]) -> Verdict:
        if self.truth is None:
            return Verdict(self._least_squares(members))
        if answer is None or "region" not in answer:  # Another program in the place of a node need not give one.
            return Verdict(self.truth)
        key = msgspec.msgpack.encode(answer["region"])
        if key not in self._covers:
            self._covers[key] = Region.from_json(answer["region"]).contains(self.truth)
        return Verdict(self.truth, self._covers[key])

    def _fit(self, members: tuple[int, ...]) -> list[float] | None:
        """What a central computer would estimate from these nodes' rows, if that is unique."""
        held = np.isin(self.dataset.owners, members)
        regressors = self.dataset.regressors[held]
        scales = np.linalg.norm(regressors, axis=0)
        if not scales.all():
            return None
        solution, _, rank, _ = np.linalg.lstsq(regressors / scales, self.dataset.measurements[held], NEGLIGIBLE)
        return (solution / scales).tolist() if rank == len(scales) else None

    def essence(self, answer: Answer) -> Any:
        exact = [answer.get("estimate"), answer.get("box")]
        if self.agreed.strategy == "flooding" or None in exact:
            return exact
        numbers = np.column_stack([np.array(part, float) for part in exact])
        for place, (landmark, reach) in enumerate(self._landmarks):
            if np.isclose(numbers, landmark, rtol=0, atol=reach, equal_nan=True).all():
                return place
        if len(self._landmarks) == len(self.network.components) + 8:  # A truncated run may have an answer a node.
            return exact
        widths = numbers[:, 2:] - numbers[:, 1:2]
        self._landmarks.append((numbers, AGREEMENT * np.where(np.isnan(widths), np.abs(numbers[:, :1]), widths)))
        return len(self._landmarks) - 1

    def describe(self, answer: Answer) -> str:
        return "no estimate" if answer.get("estimate") is None else self.describe_truth(answer["estimate"])

    def describe_truth(self, truth: Any) -> str:
        return ", ".join(f"{value:.3g}" for value in truth[:3]) + ", …" * (len(truth) > 3)

    def remarks(self, nodes: Sequence[NodeResult]) -> list[str]:
        answers = [(node.name, node.result) for node in nodes if node.result and node.result.get("box")]
        reasons = Counter(node.result.get("reason") for node in nodes if node.result)
        live = sum(node.outcome not in ("crashed", "failed") for node in nodes)
        noun = "node" if live == len(nodes) else "surviving node"
        lines = [f"at {count:,} of {live:,} {noun}s the region is {why}" for why, count in reasons.items() if why]
        if answers:
            essences = [str(self.essence(answer)) for _, answer in answers]
            commonest, count = Counter(essences).most_common(1)[0]
            name, answer = answers[essences.index(commonest)]
            where = f"every {noun}" if count == live else f"node {name}" + f" and {count - 1:,} more" * (count > 1)
            lines.insert(0, f"outer box of the {100 * answer['level']:g}% region at {where}:{self._sides(answer)}")
        if self.truth is None and self.agreed.strategy == "mixed":
            lines.append("the truth column is plain least squares; mixed weighs the records unequally")
        if any(node.right is False for node in nodes):
            lines.append(f"a region of this level misses the truth in {100 * self.agreed.q / self.agreed.m:g}% of runs")
        return lines

    def _sides(self, answer: Answer) -> str:
        names, lines = self.dataset.names, []
        estimates = [f"{value:.7g}" for value in answer["estimate"] or ()] or ["no estimate"] * len(names)
        for name, estimate, (low, high) in zip(names, estimates, answer["box"], strict=True):
            low, high = -math.inf if low is None else low, math.inf if high is None else high
            lines.append(f"\n  {name:<{max(map(len, names))}}  {estimate:>12}  in [{low:.7g}, {high:.7g}]")
        return "".join(lines)

    def extras(self, nodes: Sequence[NodeResult]) -> dict[str, Any]:
        """Each distinct region is kept once, in `regions`, and a node's `region` becomes its place there."""
        regions: dict[bytes, tuple[int, Any]] = {}
        for node in nodes:
            if node.result and isinstance(saved := node.result.get("region"), dict):
                place, _ = regions.setdefault(msgspec.msgpack.encode(saved), (len(regions), saved))
                node.result = node.result | {"region": place}
        verdicts = [node.right for node in nodes if node.right is not None]
        return {
            "coverage": sum(verdicts) / len(verdicts) if verdicts else None,
            "parameters": list(self.dataset.names),
            "relays": self.relays,
            "regions": [saved for _, saved in regions.values()],
        }


def _refuse_unused(scenario: Scenario, settings: Settings, generated: bool) -> None:
    idle = {"flooding": ("tolerance",), "consensus": ("step", "whole_table"), "mixed": ()}[settings.strategy]
    for name in scenario.params:
        if name in idle:
            raise UnusedOption.of(
                f"params.{name}", f"-p {name} has no effect on {settings.strategy}: drop it, or change -p strategy"
            )
        if name in ("truth", "noise", "variance") and not generated:
            raise UnusedOption.of(f"params.{name}", f"-p {name} is for generated data: drop it, or drop --data")
    if generated and (scenario.regressors is not None or scenario.id):
        raise ScenarioError("--regressors and --id name columns of a table: add --data FILE and --response COLUMN")
    if settings.step and "bits" in scenario.params and settings.strategy == "flooding":
        raise ScenarioError("-p step and -p bits both set how finely flooding rounds: give one of them")
    if scenario.track is not None and settings.strategy != "flooding":
        raise ScenarioError("--track follows how many records a node holds: use flooding, or --min-ticks in its place")
    if settings.q >= settings.m:
        raise ScenarioError(f"the level is 1 − q/m, so -p q={settings.q} needs a larger m than {settings.m}")
    if not 1 <= len(settings.truth) <= MOST_PARAMETERS:
        raise ScenarioError(f"-p truth has {len(settings.truth)} values: give 1 to {MOST_PARAMETERS}")


def _node_params(settings: Settings, dataset: Dataset, generated: bool, mtu: int | None, tie_seed: int) -> SpsParams:
    dimension, floods = len(dataset.names), settings.strategy != "consensus"
    bits = settings.bits or _sum_bits(settings, generated)
    step = _step(settings, dataset, generated) if floods else None
    decimals: tuple[int | None, ...] = ()
    if floods and not generated:
        plain = step is not None or bits == 64 or mtu is not None
        measured = None if plain else sps_data.exact_decimals(dataset.measurements)
        decimals = (*map(sps_data.exact_decimals, dataset.regressors.T), measured)
    whitens = settings.strategy != "flooding" and not generated
    params = SpsParams(
        strategy=settings.strategy,
        m=settings.m,
        q=settings.q,
        shaped=settings.shaped,
        tie_seed=tie_seed,
        rounds=settings.rounds,
        budget=settings.budget,
        dimension=dimension,
        whole_table=settings.whole_table,
        # A payload is lost with any of its frames, so a batch fits in one.
        batch=max(1, (min(mtu or 1 << 18, 1 << 18) - HEADER_BYTES) // _record_bytes(dataset, decimals)),
        decimals=decimals,
        step=step,
        fixed_length=mtu is not None or (bits == 64 and step is None),
        bits=bits,
        tolerance=settings.tolerance or (1e-10 if bits == 64 else 1e-5),
        units=tuple(map(tuple, sps_data.whitening(dataset.regressors).tolist())) if whitens else (),
    )
    if params.m * dimension**2 > MOST_REGION_NUMBERS:
        raise ScenarioError(f"m·n² for n parameters must not pass {MOST_REGION_NUMBERS:,}: lower -p m")
    if 8 * params.consensus_values > MAX_PAYLOAD_BYTES - 200 and params.strategy != "flooding":
        raise ScenarioError(
            f"m = {params.m} and {dimension} parameters make {params.consensus_values:,} sums, too many for one "
            "payload: lower -p m, or use -p strategy=flooding"
        )
    return params


def _sum_bits(settings: Settings, generated: bool) -> int:
    """Sums hold signal and noise together, and the region needs the noise's digits. A table's noise is unknown."""
    if not (generated and settings.variance):
        return 48
    signal_bits = math.frexp(max(map(abs, settings.truth)) / math.sqrt(settings.variance))[1]
    return min(16 + max(0, signal_bits - 2), 56)


def _step(settings: Settings, dataset: Dataset, generated: bool) -> float | None:
    """None sends measurements as they are. That is the default for a table: any step read off its measurements would
    depend on the noise, and the level would no longer be provably exact."""
    step, bits = settings.step, settings.bits or 16
    if step is None and bits < 64 and (generated or settings.bits):
        span = 16 * math.sqrt(settings.variance) if generated else float(np.ptp(dataset.measurements))
        step = max(2.0 ** (math.frexp(span)[1] - bits), 1 / LARGEST_VALUE) if span else None
    if step and np.abs(dataset.measurements).max() / step > LARGEST_VALUE / 2:
        raise ScenarioError(f"a step of {step:g} is too fine for these measurements: use -p bits=64, or a larger step")
    return step


def _record_bytes(dataset: Dataset, decimals: tuple[int | None, ...]) -> int:
    """The longest record, whatever its measurement: a tag, a row's header, its regressors and a float64."""
    regressors = sum(9 if places is None else 5 for places in decimals[:-1]) if decimals else len(dataset.names)
    return 9 + 1 + regressors + 9
