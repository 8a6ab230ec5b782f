"""The delay of an active search, by simulation. Its threshold needs no calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from isingwatch.budget.bets import coins_of, couplings_of
from isingwatch.budget.choosing import is_plain_forest
from isingwatch.budget.rates import rates_of_model
from isingwatch.budget.search import Search, alarm_goal
from isingwatch.model import coverage, selection
from isingwatch.model.coins import ALONE, divergence, tilted
from isingwatch.model.graph import Pair, ordered
from isingwatch.model.ising import Ising

_CELLS_AT_ONCE = 2**16
_WORTH_OF_A_NEIGHBOUR = 0.05


@dataclass(frozen=True)
class SimulatedDelay:
    mean: float
    """Rows up to and including the alarm. If no run ended, the rows that passed without one."""
    standard_error: float | None
    runs: int
    """How many runs ended in an alarm."""
    named: float | None
    """The share of them that named the changed edge."""


def hardest_edges(truth: Ising, look_for: str) -> list[Pair]:
    """No formula says which edge a search finds last, so these are the likely ones."""
    if is_plain_forest(truth) and look_for == "removed":
        outermost, strength = selection.worst_correlations(truth), partial(selection.path_strength, truth)
        weakest = min(truth.edges, key=lambda edge: (strength(edge), outermost[list(edge)].min()))
        farthest = min(truth.edges, key=lambda edge: (outermost[list(edge)].min(), strength(edge)))
        return list(dict.fromkeys([weakest, farthest]))
    if is_plain_forest(truth) and len(truth.component_positions) > 1:
        return [coverage.least_seen_pair(truth, selection.centres(truth))]
    pairs = coins_of(truth, look_for)
    couplings, rates = couplings_of(truth, pairs), rates_of_model(truth, pairs).centre
    if look_for == "removed":
        ease = np.where(couplings != 0, divergence(tilted(rates, -couplings), rates), np.inf)
    else:
        # A nearly fair coin, as `calibrate` takes, with few neighbours to lead the readers to it.
        degrees = np.array([len(around) for around in truth.neighbours])[pairs].sum(axis=1)
        is_new = (couplings == 0) & (pairs[:, 1] != ALONE)
        ease = np.where(is_new, np.abs(rates - 0.5) + _WORTH_OF_A_NEIGHBOUR * degrees, np.inf)
    first, second = pairs[ease.argmin()].tolist()
    return [(first, second)]


def simulate_delay(
    new_search: Callable[[int], Search],
    threshold: float,
    changed: Ising,
    edge: Pair,
    *,
    runs: int,
    work: float,
    seed: int,
    only: Sequence[int] | None = None,
) -> SimulatedDelay:
    """Run searches on rows from `changed`, until `runs` have ended or `work` is spent.

    Work is counted in rough arithmetic steps, not in time, so that the result is the same everywhere.
    With `only`, all other nodes never answer.
    """
    rng = np.random.default_rng(seed)
    nodes = len(changed.nodes)
    visible = np.isin(np.arange(nodes), range(nodes) if only is None else only)
    stride = max(256, _CELLS_AT_ONCE // nodes)
    lengths: list[int] = []
    named, rows, spent = 0, 0, 0.0
    spins = np.empty((0, nodes), np.int8)
    while len(lengths) < runs and spent < work:
        search, met = new_search(seed + len(lengths)), False
        cost = search.work_of_row
        while not met and spent < work:
            if not len(spins):
                spins = changed.sample(stride, rng) * visible
            count, met = search.advance(
                spins[: math.ceil(min(stride, (work - spent) / cost))], alarm_goal(threshold)
            )
            spins, rows, spent = spins[count:], rows + count, spent + count * cost
        if met:
            lengths.append(search.rows)
            named += ordered(*search.suspects(1)[0].ends) == edge
    if not lengths:
        return SimulatedDelay(float(rows), None, 0, None)
    # The rows of an unfinished run count too, or long runs would be left out more often than short ones.
    error = float(np.std(lengths, ddof=1)) / math.sqrt(len(lengths)) if len(lengths) > 1 else None
    return SimulatedDelay(rows / len(lengths), error, len(lengths), named / len(lengths))
