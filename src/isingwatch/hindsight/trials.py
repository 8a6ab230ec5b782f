"""A step between two sets of trials, which are independent of each other whatever their rows do."""

import math

import numpy as np
from scipy.special import ndtri_exp, stdtr

from isingwatch.core.arrays import Floats, Integers


def between_trials(values: Floats, split: int, trials: Integers) -> tuple[float, float]:
    """A step's evidence and size, by Welch's test on trials. One with rows on both sides is a pair."""
    seen, count = values == values, trials.max() + 1
    means, pulls, rows, units = [], [], [], []
    for side in (seen & (np.arange(len(seen)) < split), seen & (np.arange(len(seen)) >= split)):
        own = len(np.unique(trials[side]))
        if own < 2:
            return 0.0, 0.0
        means.append(values[side].mean())
        pulls.append(
            np.bincount(trials[side], values[side] - means[-1], count) / side.sum() * (own / (own - 1)) ** 0.5
        )
        rows.append(side.sum())
        units.append(own)
    parts = np.array([pull @ pull for pull in pulls]) + 1e-300
    freedom = 1 / ((parts / parts.sum()) ** 2 / (np.array(units) - 1)).sum()
    if len(np.unique(trials[seen])) < sum(units):
        freedom = min(units) - 1
    # Trials are never taken to be steadier than independent rows would make them.
    least = (np.diff(values[seen]) ** 2).mean() / 2 * (1 / rows[0] + 1 / rows[1])
    size = means[1] - means[0]
    score = abs(size) / max(((pulls[1] - pulls[0]) ** 2).sum(), least, 1e-300) ** 0.5
    return float(ndtri_exp(math.log(max(stdtr(freedom, -score), 1e-300))) ** 2 / 2), float(size)
