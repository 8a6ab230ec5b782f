"""Scores of the kinds that a researcher might write, for the benchmarks and tests of `rule=score`."""

import numpy as np
from scipy.special import betaln, xlogy


def glr(heads, tosses, bias):
    tails = tosses - heads
    return xlogy(heads, heads / (tosses * bias)) + xlogy(tails, tails / (tosses * (1 - bias)))


def pearson(heads, tosses, bias):
    return (heads - tosses * bias) ** 2 / (2 * tosses * bias * (1 - bias))


def jeffreys(heads, tosses, bias):
    tails = tosses - heads
    return betaln(heads + 0.5, tails + 0.5) - np.log(np.pi) - heads * np.log(bias) - tails * np.log1p(-bias)


def damped(heads, tosses, bias):
    return glr(heads, tosses, bias) * tosses / (tosses + 20)


def rises_only(heads, tosses, bias):
    return np.where(heads > tosses * bias, glr(heads, tosses, bias), 0)


def spreads(heads, tosses, bias):
    """Not in nats, and not convex."""
    return np.sqrt(2 * glr(heads, tosses, bias).clip(0))


def one_tilt(heads, tosses, bias):
    return heads - tosses * np.log1p(bias * (np.e - 1))


def from_100_to_400(heads, tosses, bias):
    return np.where((tosses >= 100) & (tosses <= 400), glr(heads, tosses, bias), -np.inf)


def powers_of_two(heads, tosses, bias):
    return np.where(np.log2(tosses) % 1 == 0, glr(heads, tosses, bias), -np.inf)


SCORES = [glr, pearson, jeffreys, damped, rises_only, spreads, one_tilt, from_100_to_400, powers_of_two]
