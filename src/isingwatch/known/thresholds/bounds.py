"""The ARLs that can be proved at any size. They are safe, and often a hundred times too low."""

import math

import numpy as np

from isingwatch.known.scan.forests import ForestRule
from isingwatch.known.scan.joint import JointRule
from isingwatch.known.scan.own_rule import OwnRule
from isingwatch.known.scan.procedure import Rule
from isingwatch.known.scan.recursions import CusumRule, MeiRule, log_cosh
from isingwatch.known.scan.windows import WindowRule
from isingwatch.model.coins import divergence, tilted


def guaranteed_arl(rule: Rule, threshold: float) -> float:
    log_arl = _log_bound(rule, threshold)
    return math.inf if log_arl > 700 else max(math.exp(log_arl), 1.0)


def _log_bound(rule: Rule, threshold: float) -> float:
    log_coins = math.log(len(rule.coins))
    if isinstance(rule, CusumRule | JointRule):
        return math.inf if not rule.resets else threshold - (log_coins if isinstance(rule, CusumRule) else 0)
    if isinstance(rule, MeiRule):
        return float(-np.logaddexp.reduce(-threshold * log_cosh(rule.weakest)))
    if isinstance(rule, ForestRule):
        return _forest_bound(rule, threshold)
    if isinstance(rule, OwnRule):
        threshold = rule.least_nats(threshold)
    name, window = rule.score.name, rule.score.window
    if name in ("mixture", "beta"):
        return threshold - log_coins
    if name == "run":
        return (math.ceil(threshold) - 1) * math.log(2) - log_coins
    if name == "window":
        from scipy.special import bdtr

        downs = np.flatnonzero(window * divergence(np.arange(window // 2 + 1) / window, 0.5) >= threshold)
        chance = 2 * float(bdtr(downs[-1], window, 0.5)) if len(downs) else 0.0
        return math.log(window - 1 + 1 / (len(rule.coins) * chance)) if chance else math.inf
    spare = threshold - log_coins - math.log(2)
    clamped = spare - math.log(math.sqrt(_clamped_length(rule, threshold)) + 1)
    return max(clamped, spare - math.log(window) / 2, 2 * spare / 3)


def _clamped_length(rule: WindowRule | ForestRule, threshold: float) -> float:
    """A longer window reaches the threshold only if one of the two tilts at the clamp does."""
    if not rule.score.clamp:
        return math.inf
    biases = np.append(rule.coins.biases, [0.5] if rule.coins.across else [])
    drift = min(divergence(tilted(biases, sign * rule.score.clamp), biases).min() for sign in (1, -1))
    return math.floor(threshold / drift) if drift > 1e-15 else math.inf


def _forest_bound(rule: ForestRule, threshold: float) -> float:
    def log_sets(size: int) -> float:
        return math.log(math.comb(len(rule.coins), size)) + size * math.log(2)

    edges = rule.edges
    windowed = log_sets(edges) + edges / 2 * math.log(rule.score.window)
    short = log_sets(edges) + edges / 2 * math.log(max(_clamped_length(rule, threshold), 1))
    clamped = float(np.logaddexp.reduce([short, *map(log_sets, range(1, edges + 1))]))
    return threshold - min(windowed, clamped)
