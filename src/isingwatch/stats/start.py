"""When a change began."""

import numpy as np

from isingwatch.core.arrays import Floats, Integers


def start_quantiles(log_likelihoods: Floats, shares: list[float], inflation: float = 1.0) -> Integers:
    """The candidate starts that have these shares of the posterior at or before them."""
    weights = np.cumsum(np.exp((log_likelihoods - log_likelihoods.max()) / inflation))
    return np.asarray(np.searchsorted(weights, np.multiply(shares, weights[-1])), np.int64)


def start_interval(log_likelihoods: Floats, inflation: float = 1.0) -> tuple[int, int]:
    """The first and last candidate start of the central 90% of the posterior."""
    first, last = start_quantiles(log_likelihoods, [0.05, 0.95], inflation)
    return int(first), int(last)
