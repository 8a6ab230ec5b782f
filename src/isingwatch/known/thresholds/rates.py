"""False-alarm rates by formula, added over the coins of a bank as if they never alarmed together."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.known.scan.contour import Contour
from isingwatch.known.scan.forests import ForestRule
from isingwatch.known.scan.kernels.scores import BENT, NEVER, score
from isingwatch.known.scan.own_rule import OwnRule
from isingwatch.known.scan.procedure import Rule
from isingwatch.known.scan.recursions import CusumRule, MeiRule, log_cosh
from isingwatch.known.scan.windows import WindowRule
from isingwatch.known.thresholds.kernels import STEPS_PER_OCTAVE, cusum_run_length, window_rates
from isingwatch.model.coins import divergence

_LENGTHS = 2 ** (np.arange(17 * STEPS_PER_OCTAVE) / STEPS_PER_OCTAVE)
_MOST_KINDS = 48
_FOREST_SAMPLES = 14_000
_MOST_CUSUM_STATES = 2e6
_STEEPEST = 0.25
"""The formula needs a smooth boundary. Around a jump, nats rise only as this power of the length."""


@dataclass(frozen=True)
class Hazard:
    """False alarms per row, each kind of which cannot come in the first `lags` rows."""

    lags: Floats
    rates: Floats
    shares: Floats | None = None
    """Roughly each coin's part in them, in the order of `Coins.spelled_out`, where that is not equal."""

    @property
    def rate(self) -> float:
        return float(self.rates.sum())

    @property
    def lag(self) -> float:
        """The median lag."""
        order = np.argsort(self.lags)
        return float(self.lags[order][np.searchsorted(self.rates[order].cumsum(), self.rate / 2)])

    def arl(self, factor: float = 1.0) -> float:
        """The area under the chance of no alarm yet, if the rates are `factor` times as large."""
        live = self.rates * factor > 1e-300
        if not live.any():
            return math.inf
        order = np.argsort(self.lags[live])
        lags, rates = self.lags[live][order], factor * self.rates[live][order].cumsum()
        spent = rates[:-1] * np.diff(lags)
        survival = np.exp(-np.concatenate([[0], spent.cumsum()]))
        return float(lags[0] + (survival * np.append(-np.expm1(-spent), 1) / rates).sum())


Formula = Callable[[float], Hazard]


def formula(rule: Rule) -> Formula:
    if isinstance(rule, WindowRule):
        return _run_formula(rule) if rule.score.name == "run" else _window_formula(rule)
    if isinstance(rule, CusumRule):
        return _cusum_formula(rule)
    if isinstance(rule, ForestRule):
        return _forest_formula(rule)
    # The rest only give the shape of the rate, for simulation to scale. Mei's is also a true bound.
    if isinstance(rule, MeiRule):
        drifts = log_cosh(rule.weakest)
        return lambda budget: Hazard(np.full(len(drifts), budget / 2), *[np.exp(-budget * drifts)] * 2)
    drift = max(rule.drift, 1e-9)
    return lambda nats: Hazard(np.array([nats / drift / 2]), np.array([min(drift, 0.3) * math.exp(-nats)]))


def has_steps(rule: Rule) -> bool:
    """Whether the formula is close, and jumps where the true rate does."""
    return rule.survey.is_smooth if isinstance(rule, OwnRule) else isinstance(rule, WindowRule | CusumRule)


def cusum_moments(bias: float, target: float, true_bias: float, threshold: float) -> tuple[float, float]:
    """The mean and standard deviation of the run length of the CuSum from `bias` to `target`."""
    if target < bias:
        bias, target, true_bias = 1 - bias, 1 - target, 1 - true_bias
    up, down = math.log(target / bias), math.log((1 - target) / (1 - bias))
    drift = float(divergence(target, bias))
    if drift < 1e-12 or (threshold > 600 and true_bias == bias):
        return math.inf, math.inf
    if 4 * (threshold + 30) / drift * (threshold / (up - down) + 2) < _MOST_CUSUM_STATES:
        return cusum_run_length(up, down, true_bias, threshold)
    # Many small steps: a Brownian motion, with Siegmund's allowance for overshooting either end.
    mean, spread = (
        true_bias * up + (1 - true_bias) * down,
        (up - down) * math.sqrt(true_bias * (1 - true_bias)),
    )
    tilt = 1.0 if true_bias == bias else -2 * mean / spread**2 or 1e-3
    height = min(tilt * (threshold + 1.166 * min(spread, 0.3)), 600)
    length = (math.expm1(height) - height) / abs(tilt * mean or spread**2 * tilt**2 / 2)
    return length, length - min(threshold / drift, length) / 2


def _window_formula(rule: WindowRule) -> Formula:
    coins = rule.coins
    # Under a built-in score, a coin and its mirror image alarm alike.
    keys = coins.biases if isinstance(rule, OwnRule) else np.minimum(coins.biases, 1 - coins.biases)
    chosen, counts, nearest = _sample_of_kinds(keys)
    biases = np.append(coins.biases[chosen], 0.5)
    counts = np.append(counts, coins.across)

    def hazard(threshold: float) -> Hazard:
        rates = np.zeros((len(biases), len(_LENGTHS)))
        used = np.flatnonzero(counts)
        contour = rule.survey.contour(biases[used], threshold) if isinstance(rule, OwnRule) else None
        for place, kind in enumerate(used):
            if contour is None:
                window_rates(rule.score.shape, biases[kind], threshold, rates[kind])
            else:
                _add_own_rates(rule, contour, place, biases[kind], rates[kind])
        each = rates.sum(axis=1)
        return Hazard(_LENGTHS - 1, counts @ rates, np.append(each[nearest], each[-1]))

    return hazard


def _add_own_rates(rule: WindowRule, contour: Contour, place: int, bias: float, rates: Floats) -> None:
    """Those of the GLR, bent to the contour of a user's score."""
    least, logs = contour.nats[place], np.log(contour.lengths)
    if (level := least.min()) >= NEVER:
        return
    if level < 1:
        # Such windows alarm almost as soon as they are full, which no formula for rare events covers.
        length = contour.lengths[(least < 1).any(axis=0).argmax()]
        rates[int(STEPS_PER_OCTAVE * math.log2(length))] += 1 / length
        least, level = np.maximum(least, 1), 1.0
    nats = np.empty_like(least)
    for side, chance in enumerate((bias, 1 - bias)):
        if has_steps(rule) and contour.is_plain(place, side):
            # Windows too short to alarm get a level just out of their reach.
            alarms, utmost = least[side] < NEVER, -contour.lengths * math.log(chance)
            nats[side] = np.where(
                alarms, least[side], np.maximum(least[side, alarms.argmax()], utmost + 1e-3)
            )
        else:
            # A smooth boundary under the true one has more false alarms, so it errs on the safe side.
            nats[side] = (least[side] * np.exp(_STEEPEST * np.abs(logs[:, None] - logs))).min(axis=1)
    shape = np.concatenate([[BENT], rule.score.shape[1:], logs, (np.minimum(nats, 1e9) - level).ravel()])
    window_rates(shape, bias, level, rates)


def _run_formula(rule: WindowRule) -> Formula:
    def hazard(threshold: float) -> Hazard:
        run = min(math.ceil(threshold), 1000)
        lag = max(run - 1.5, 0)
        return Hazard(np.array([lag]), np.array([len(rule.coins) / (2.0**run - 1 - lag)]))

    return hazard


def _cusum_formula(rule: CusumRule) -> Formula:
    biases, targets = rule.coins.biases, rule.targets
    chosen, counts, nearest = _sample_of_kinds(divergence(targets, biases))

    def hazard(threshold: float) -> Hazard:
        moments = np.array([cusum_moments(biases[i], targets[i], biases[i], threshold) for i in chosen])
        # A run length is nearly a fixed lag and then an exponential wait.
        waits = np.clip(moments[:, 1], 1e-3, 1e300)
        lags = np.clip(np.minimum(moments[:, 0], 1e300) - waits, 0, None)
        lags = np.minimum(lags, 2 * (threshold + 1) / np.maximum(divergence(targets, biases)[chosen], 1e-12))
        rates = 1 / np.maximum(moments[:, 0] - lags, 1e-3)
        return Hazard(lags, counts * rates, np.append(rates[nearest], 0))

    return hazard


def _forest_formula(rule: ForestRule) -> Formula:
    """The chance that the best scores of one window add up to the threshold, times its share of a clump."""
    tails, weights = _top_tails(len(rule.coins), rule.edges)
    lengths = np.unique(np.minimum(np.rint(_LENGTHS[_LENGTHS < 5000]), rule.score.window))
    sums = np.empty((len(lengths), len(weights)))
    for length, row in zip(lengths, sums, strict=True):
        downs = np.arange(length // 2 + 1)
        ways = np.concatenate([[0], np.log((length - downs[:-1]) / downs[1:]).cumsum()])
        rarity = (length - 1) * math.log(2) - np.logaddexp.accumulate(ways)
        scores = np.array([score(rule.score.shape, 0.5, length - count, count) for count in downs])
        row[:] = scores[np.searchsorted(-rarity, -tails).clip(max=len(downs) - 1)].sum(axis=1)
    spans = np.gradient(lengths) if len(lengths) > 1 else np.ones(1)

    def hazard(threshold: float) -> Hazard:
        below, chances, above = ((sums >= threshold + shift) @ weights for shift in (-1, 0, 1))
        # Nearby windows score like a random walk, whose tilt is the slope of the tail.
        tilt = min(math.log((below.sum() + 1e-300) / (above.sum() + 1e-300)) / 2, 1.0)
        steps = max(tilt, 0.2) ** 2 * threshold / lengths
        firsts = np.minimum(steps * np.exp(-0.583 * np.sqrt(2 * steps)), 1)
        rates = chances * firsts**2 * spans
        rates[-1] += chances[-1] * firsts[-1]
        return Hazard(lengths - 1, rates)

    return hazard


def _top_tails(pairs: int, edges: int) -> tuple[Floats, Floats]:
    """Weighted samples of -ln(tail probability) for the best few of many independent pairs."""
    rng, tilts = np.random.default_rng(0), np.array([0.0, 0.35, 0.6, 0.78, 0.89, 0.95, 0.98])
    tilt = np.repeat(tilts, _FOREST_SAMPLES // len(tilts))
    # Above the next best, the top few are independent exponentials.
    floor = -np.log(np.maximum(rng.beta(edges + 1 - tilt * edges, pairs - edges), 1e-300))
    tails = floor[:, None] + rng.exponential(size=(len(tilt), edges)) / (1 - tilt[:, None])
    log_means = [
        math.lgamma(edges + 1 - each * edges)
        - math.lgamma(pairs + 1 - each * edges)
        + math.lgamma(pairs + 1)
        - math.lgamma(edges + 1)
        - edges * math.log(1 - each)
        for each in tilts
    ]
    log_ratios = np.logaddexp.reduce(np.outer(tails.sum(axis=1), tilts) - log_means, axis=1)
    return tails, np.exp(-log_ratios) * len(tilts) / len(tilt)


def _sample_of_kinds(keys: Floats) -> tuple[Integers, Integers, Integers]:
    """Coins that stand for all: their indices, how many each stands for, and which stands for each coin."""
    _, chosen, nearest, counts = np.unique(
        np.round(keys, 11), return_index=True, return_inverse=True, return_counts=True
    )
    if len(chosen) <= _MOST_KINDS:
        return chosen, counts, nearest
    order = np.argsort(keys, kind="stable")
    nearest[order] = np.arange(len(keys)) * _MOST_KINDS // len(keys)
    counts = np.bincount(nearest)
    return order[counts.cumsum() - (counts + 1) // 2], counts, nearest
