"""Slow, obvious versions of the rules, straight from their definitions."""

import itertools
import math

import networkx as nx
import numpy as np
from scipy.special import betaln, expit, logit, xlogy


def score(name, bias, ups, downs, clamp=0.0):
    ups, downs = np.asarray(ups, float), np.asarray(downs, float)
    null = ups * math.log(bias) + downs * math.log(1 - bias)
    if name == "run":
        return np.where((ups == 0) | (downs == 0), ups + downs, 0)
    if name == "mixture":
        return betaln(1 + ups, 1 + downs) - null
    if name == "beta":
        centre = math.floor(bias * 64 + 0.5) / 64
        alpha, beta = 0.5 + 7 * centre, 0.5 + 7 * (1 - centre)
        return betaln(alpha + ups, beta + downs) - betaln(alpha, beta) - null
    rate = ups / np.maximum(ups + downs, 1)
    allowed = [
        np.maximum(rate, expit(logit(bias) + 2 * clamp)),
        np.minimum(rate, expit(logit(bias) - 2 * clamp)),
    ]
    return np.max([xlogy(ups, new) + xlogy(downs, 1 - new) for new in allowed], axis=0) - null


def stream(spins, pair):
    return spins[:, pair[0]] * (1 if pair[1] < 0 else spins[:, pair[1]])


def counts_back(tosses):
    """Ups and downs of the last 1, 2, ... rows."""
    return np.cumsum(tosses[::-1] > 0), np.cumsum(tosses[::-1] < 0)


def window_statistic(spins, pairs, biases, name, clamp=0.0, window=65_536):
    """After the last row. NaN if no window is possible."""
    best = -math.inf
    for pair, bias in zip(pairs, biases, strict=True):
        ups, downs = counts_back(stream(spins[-65_536:], pair))
        allowed = (ups + downs <= window) & (ups + downs >= (window if name == "window" else 1))
        best = max(best, score(name, bias, ups[allowed], downs[allowed], clamp).max(initial=-math.inf))
    return best if best > -math.inf else math.nan


def mei_statistic(against, weakest, strongest):
    ups, downs = counts_back(against)
    gains = [1 if theta == math.inf else theta / math.log(math.cosh(theta)) for theta in (weakest, strongest)]
    steps = [(ups - downs) * gain for gain in gains]
    return (ups + downs + np.minimum(*steps))[ups + downs > 0].max(initial=-math.inf)


def forest_statistic(spins, groups, edges, exactly, clamp):
    pairs = [(a, b) for a, b in itertools.combinations(range(len(groups)), 2) if groups[a] != groups[b]]
    scores = {pair: score("glr", 0.5, *counts_back(stream(spins, pair)), clamp) for pair in pairs}
    best = -math.inf
    for size in [edges] if exactly else range(1, edges + 1):
        for chosen in itertools.combinations(pairs, size):
            if nx.is_forest(nx.MultiGraph([(groups[a], groups[b]) for a, b in chosen])):
                best = max(best, sum(scores[pair] for pair in chosen).max())
    return best


def first_alarm(statistics, threshold):
    return next((row for row, value in enumerate(statistics) if value >= threshold), None)
