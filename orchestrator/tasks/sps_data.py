"""The records of an SPS run: drawn from the paper's model, or taken from a user's table and matched to nodes.

They feed payloads, so nothing here uses a float logarithm or BLAS, which differ between CPUs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from nodeagent.estimators.region import NEGLIGIBLE, Floats
from nodeagent.protocols.sps_wire import LARGEST_VALUE, MOST_PARAMETERS, MOST_RECORDS
from nodeagent.randomness import Random, derive
from orchestrator.scenario import Scenario
from topologies import InputError, Network, Table, read_table
from topologies.errors import quote

ONE = 1 << 52


@dataclass(frozen=True)
class Dataset:
    """One row for each record."""

    names: tuple[str, ...]  # Of the parameters.
    regressors: Floats
    measurements: Floats
    owners: Sequence[int]  # The node that holds each record.
    notices: tuple[str, ...] = ()


def _sign(random: Random) -> int:
    return 1 - 2 * random.bits(1)


def _gaussian(random: Random) -> float:
    """By rejection from two exponentials."""
    while True:
        size = random.exponential(ONE)
        if 2 * ONE * random.exponential(ONE) >= (size - ONE) ** 2:
            return _sign(random) * size / ONE


def _laplace(random: Random) -> float:
    return _sign(random) * random.exponential(ONE) / ONE * math.sqrt(0.5)


def _cauchy(random: Random) -> float:
    """The slope of a random point of the unit disc."""
    while True:
        across, up = 1 - random.uniform(), random.uniform()
        if across * across + up * up <= 1:
            return _sign(random) * up / across


def _uniform(random: Random) -> float:
    return _sign(random) * random.uniform() * math.sqrt(3)


def _varying(random: Random) -> float:
    """Each node has its own law, and its own scale from 1/8 to 8."""
    law = (_gaussian, _laplace, _uniform, _cauchy)[random.below(4)]
    return 2.0 ** (random.below(7) - 3) * law(random)


# Each is symmetric about 0, with variance 1 or, where it has none, scale 1.
NOISES: dict[str, Callable[[Random], float]] = {
    "gaussian": _gaussian,
    "laplace": _laplace,
    "cauchy": _cauchy,
    "uniform": _uniform,
    "varying": _varying,
}


def generate(nodes: int, truth: Sequence[float], noise: str, variance: float, seed: int) -> Dataset:
    """One record for each node from the model of section IV: ±1 regressors, and no intercept."""
    regressors, measurements = [], []
    for node in range(nodes):
        random = Random(derive(seed, node))
        regressor = [_sign(random) for _ in truth]
        signal = reduce(add, (entry * parameter for entry, parameter in zip(regressor, truth, strict=True)))
        regressors.append(regressor)
        measurements.append(signal + math.sqrt(variance) * NOISES[noise](random))
    names = tuple(f"p{number + 1}" for number in range(len(truth)))
    return Dataset(names, np.array(regressors, float), np.array(measurements), range(nodes))


def read(scenario: Scenario, network: Network) -> Dataset:
    """The user's records: named columns of a file, DataFrame, mapping or array, or two arrays and no table."""
    data, response, regressors = scenario.data, scenario.response, scenario.regressors
    if response is None:
        raise InputError("sps does not know which column was measured: add --response COLUMN")
    if data is None:
        if np.shape(response)[1:] == (1,):
            response = np.ravel(response)
        if np.ndim(response) != 1:
            raise InputError("--response names a column of a table: add --data FILE")
        explaining = {} if regressors is None else _columns(regressors, "x{}")
        data, response, regressors = explaining | {"y": response}, "y", tuple(explaining)
    elif isinstance(data, np.ndarray):
        data = _columns(data, "{}")
    if np.ndim(response) or (regressors is not None and np.ndim(regressors) != 1):
        raise InputError("with a table as data, give response and regressors as the names of its columns")
    table = data if isinstance(data, Table) else read_table(data) if isinstance(data, str) else Table.from_columns(data)
    names = [] if regressors is None else [str(name) for name in regressors]
    return _from_table(table, network, str(response), names, scenario.id, scenario.intercept)


def _columns(matrix: Any, pattern: str) -> dict[str, Any]:
    """An array's fields by name, or else its columns by number from 0."""
    array = np.asarray(matrix)
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2):
        raise InputError(f"an array of shape {array.shape} is not a table: give one row for each record")
    return {pattern.format(number): column for number, column in enumerate(np.atleast_2d(array.T))}


def _from_table(
    table: Table, network: Network, response: str, regressors: Sequence[str], id_column: str | None, intercept: bool
) -> Dataset:
    """The rows that have every value of the model, each with its node."""
    columns = [table.column(name) for name in (*regressors, response)]
    if columns[-1] in columns[:-1]:
        raise InputError(f"{quote(columns[-1])} is the response: take it out of --regressors")
    if not (regressors or intercept):
        raise InputError("the model has no parameter: give --regressors, or leave out --no-intercept")
    if len(regressors) + intercept > MOST_PARAMETERS or len(table) > MOST_RECORDS:
        raise InputError(f"sps takes at most {MOST_PARAMETERS} parameters and {MOST_RECORDS:,} rows: use fewer")
    values = np.array([table.numbers(name) for name in columns], float).T
    complete = ~np.isnan(values).any(axis=1)
    if not complete.any():
        raise InputError(f"no row of {table.source} has all of {', '.join(map(quote, columns))}: use fewer columns")
    for name, sizes in zip(columns, np.abs(values * complete[:, None]).T, strict=True):
        row = int(np.nanargmax(sizes))
        if sizes[row] and not 1 / LARGEST_VALUE <= sizes[row] <= LARGEST_VALUE:
            raise InputError(
                f"{table.where(row)}, column {quote(name)}: its largest value must be from 1e-30 to 1e30 in size: "
                "change the column's unit"
            )
    ids = table.id_column(id_column, columns)
    owners, notices = _owners(table, network, ids)
    if id_column is None:
        notices += table.overlooked_ids(ids)
    if lacking := len(table) - int(complete.sum()):
        notices.append(f"{table.source}: left out {lacking:,} of {len(table):,} rows for a missing value")
    kept = values[complete]
    if intercept and len(kept) > 1 and (constant := np.flatnonzero(np.ptp(kept[:, :-1], axis=0) == 0)).size:
        notices.append(f"{quote(columns[constant[0]])} is constant, like the intercept: drop it, or add --no-intercept")
    return Dataset(
        names=("intercept",) * intercept + tuple(columns[:-1]),
        regressors=np.hstack([np.ones((len(kept), int(intercept))), kept[:, :-1]]),
        measurements=kept[:, -1],
        owners=np.array(owners)[complete].tolist(),
        notices=tuple(each for each in (*table.notices, *notices) if each not in network.notices),
    )


def _owners(table: Table, network: Network, id_column: str | None) -> tuple[list[int], list[str]]:
    nodes = len(network.names)
    if id_column is None:
        notice = f"{table.source} has no id column, so its {len(table):,} rows go to the {nodes:,} nodes in turn"
        numbered = network.names == tuple(map(str, range(nodes)))
        return [row % nodes for row in range(len(table))], [notice] * (len(table) > nodes or not numbered)
    ids = table.texts(id_column)
    for row, name in enumerate(ids):
        if name not in network.index:
            raise InputError(
                f"{table.where(row)}, column {quote(id_column)}: no node is named {quote(name)} (they run from "
                f"{quote(network.names[0])} to {quote(network.names[-1])}): give a --topology or --positions that "
                "has it, or name the id column with --id"
            )
    return [network.index[name] for name in ids], []


def exact_decimals(column: Floats) -> int | None:
    """The fewest decimal places that give back every value exactly, or None if floats are as short."""
    for decimals in range(23):
        whole = np.rint(column * 10.0**decimals)
        if np.abs(whole).max() >= 1 << 32:
            break
        if (whole / 10.0**decimals == column).all():
            return decimals
    return None


def whitening(regressors: Floats) -> Floats:
    """A change of units U that makes the columns of `regressors` @ U orthogonal and of like size, by Gram–Schmidt.

    Sums in the users' units would lose their digits to rounding. U depends on no measurement.
    """

    def mean_product(first: Floats, second: Floats) -> float:
        return float(np.cumsum(first * second)[-1]) / len(first)

    units = np.eye(regressors.shape[1])
    basis: list[tuple[Floats, Floats]] = []
    for column, unit in zip(regressors.T.copy(), units.T, strict=True):
        size = math.sqrt(mean_product(column, column)) or 1.0
        for earlier, earlier_unit in basis * 2:  # The second pass removes what rounding left.
            overlap = mean_product(column, earlier)
            column -= overlap * earlier
            unit -= overlap * earlier_unit
        remainder = math.sqrt(mean_product(column, column))
        independent = remainder > NEGLIGIBLE * size
        unit /= remainder if independent else size
        if independent:
            basis.append((column / remainder, unit))
    return units
