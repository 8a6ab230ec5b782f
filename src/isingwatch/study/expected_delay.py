"""The mean delay of a bank when the change comes with the first row, which is the worst case."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from isingwatch.core.arrays import Spins
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.forests import ForestRule
from isingwatch.known.scan.joint import JointRule
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW
from isingwatch.known.scan.own_rule import window_rule
from isingwatch.known.scan.procedure import Bank, Rule
from isingwatch.known.scan.recursions import CusumRule, MeiRule
from isingwatch.known.scan.windows import WindowRule
from isingwatch.known.setup import Setup
from isingwatch.known.thresholds.rates import cusum_moments
from isingwatch.known.thresholds.simulation import row_supply, run_until_alarm, work_of_run
from isingwatch.model.coins import ALONE, divergence, tilted
from isingwatch.model.graph import Pair

_WORK = 0.3e6
_MOST_BATCHES = 40


def path_delay(setup: Setup, ends: Pair) -> float | None:
    """For the watched path with these ends to be cut. None if its bias is left to be learned."""
    columns = setup.question.columns
    for index, bank in enumerate(setup.procedure.banks):
        for coin in np.flatnonzero((np.array(columns)[bank.rule.coins.pairs] == ends).all(axis=1)):
            return expected_delay(bank, columns, setup.first_threshold(index), 0.0, cut=int(coin))
    return None


def expected_delay(
    bank: Bank, columns: Sequence[int], threshold: float, change: float, cut: int | None = None
) -> float:
    """For an edge to vanish (coin `cut`, or the slowest), the known change, or a pair to move by `change`.

    Only the changed coin is counted, except by the rules that add coins up; others can only make it quicker.
    """
    rule, rng = bank.rule, np.random.default_rng(0)
    if isinstance(rule, JointRule):
        return _simulate(rule, threshold, threshold / max(rule.drift, 1e-9), row_supply(rule.after, rng))
    coins = rule.coins
    biases = np.append(coins.biases, [0.5] if coins.across else [])
    if bank.vanished is not None:
        drifts = divergence(bank.vanished, biases)
        speeds = rule.gains[:, 1] - rule.gains[:, 0] if isinstance(rule, MeiRule) else drifts
        coin = int(speeds.argmin()) if cut is None else cut
        moved = float(bank.vanished[coin])
    elif isinstance(rule, CusumRule) and len(coins) == 1:
        coin, moved = 0, float(rule.targets[0])
    else:
        # The fairest coin, and for CuSums the one of its two that faces the change.
        facing = (rule.targets > biases) == (change > 0) if isinstance(rule, CusumRule) else True
        coin = int(np.where(facing, np.abs(biases - 0.5), np.inf).argmin())
        moved = float(tilted(biases[coin], change))
    bias = float(biases[coin])
    nats = rule.nats(threshold) if isinstance(rule, WindowRule) else threshold
    length = nats / max(float(divergence(moved, bias)), 1e-12)

    if isinstance(rule, CusumRule) and rule.resets:
        return cusum_moments(bias, float(rule.targets[coin]), moved, threshold)[0]
    if bank.name == "run":
        run = math.ceil(threshold)
        rate = sum((1 - p) * p**run / (1 - p**run) for p in (moved, 1 - moved))
        return 1 / rate if rate else math.inf
    if isinstance(rule, ForestRule):
        assert bank.law is not None
        unchanged, moving = row_supply(bank.law, rng, columns), coins.groups == coins.groups.max()
        first, second = int(moving.argmin()), int(moving.argmax())

        def joined(size: int) -> Spins:
            rows = unchanged(size)
            rows[:, moving] *= (_tosses(rng, size, moved) * rows[:, first] * rows[:, second])[:, None]
            return rows

        return _simulate(rule, threshold, length, joined)

    alone: Rule
    if isinstance(rule, MeiRule):
        alone, length = MeiRule(Coins.listed(2, [(0, 1)], [bias]), rule.strongest[coin : coin + 1]), threshold
    elif isinstance(rule, WindowRule):
        alone = window_rule(rule.score, Coins.listed(2, [(0, ALONE)], [bias]))
    else:
        alone = CusumRule(Coins.listed(2, [(0, ALONE)], [bias]), rule.targets[coin : coin + 1], resets=False)
    return _simulate(
        alone,
        threshold,
        length,
        lambda size: np.column_stack([_tosses(rng, size, moved), np.ones(size, np.int8)]),
    )


def _simulate(rule: Rule, threshold: float, length: float, draw: Callable[[int], Spins]) -> float:
    """Infinite if a change of this size is too weak for the rule's longest window, or for its clamp."""
    if length > (2 * LONGEST_WINDOW if isinstance(rule, WindowRule | ForestRule) else 1e7):
        return math.inf
    size = math.ceil(1.5 * length) + 32
    work, rows, alarms, runs = _WORK, 0, 0, 0
    while runs < 10 or (work > 0 and runs < 2000):
        read, _, alarmed = run_until_alarm(rule, threshold, [lambda: draw(size)] * _MOST_BATCHES)
        rows, alarms, runs = rows + len(read), alarms + alarmed, runs + 1
        work -= work_of_run(rule, len(read)) * (1 + len(read) // size) / 2
    return rows / alarms if alarms else math.inf


def _tosses(rng: np.random.Generator, size: int, bias: float) -> Spins:
    return np.where(rng.random(size) < bias, np.int8(1), np.int8(-1))
