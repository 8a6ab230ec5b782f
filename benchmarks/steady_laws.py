"""More steady laws, `law(rng, rows)`, each hard in a way that those of numeric_scenarios.py are not."""

import numpy as np
from scipy.signal import lfilter

COLUMNS = 10


def remembered(rng, rows, memory, columns=COLUMNS):
    shocks = rng.standard_normal((rows + 3000, columns))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[3000:]


def garch(rng, rows):
    """Returns whose variance feeds on their own size, each column on its own."""
    shocks = 0.5 * rng.standard_normal((rows + 500, 1)) + 0.87 * rng.standard_normal((rows + 500, COLUMNS))
    variances = np.ones(COLUMNS)
    for row in shocks:
        row *= np.sqrt(variances)
        variances = 0.03 + 0.09 * row**2 + 0.88 * variances
    return shocks[500:]


def outbursts(rng, rows):
    """About every 400 rows, a column is four times as loud for five."""
    loud = lfilter(np.ones(5), 1, rng.random((rows, COLUMNS)) < 1 / 400, axis=0) > 0
    return rng.standard_normal((rows, COLUMNS)) * (1 + 3 * loud)


def lognormal(rng, rows):
    """Latencies: skewed, with memory and a common load."""
    return np.exp(0.6 * remembered(rng, rows, 0.9, 1) + 0.8 * remembered(rng, rows, 0.7))


def cauchy(rng, rows):
    return rng.standard_cauchy((rows, COLUMNS))


def pink(rng, rows):
    """Noise with the same power in each octave, down to 4,000 rows."""
    return sum(remembered(rng, rows, np.exp(-1 / 4**octave)) for octave in range(6))


def walks(rng, rows):
    """Random walks with noise on top."""
    return rng.standard_normal((rows, COLUMNS)).cumsum(axis=0) + 2 * rng.standard_normal((rows, COLUMNS))


def thermostats(rng, rows):
    """Sawtooth cycles of uneven length."""
    turns = np.cumsum(rng.gamma(4, 1 / 4, (rows, COLUMNS)) / np.linspace(30, 150, COLUMNS), axis=0)
    return turns % 1 + 0.03 * rng.standard_normal((rows, COLUMNS))


def rain(rng, rows):
    """Zero but for wet spells."""
    return np.maximum(0.6 * remembered(rng, rows, 0.9, 1) + 0.8 * remembered(rng, rows, 0.8) - 1, 0) ** 2


def queues(rng, rows):
    """Queues at 80% of their capacity."""
    surplus = np.cumsum(rng.poisson(0.8, (rows + 500, COLUMNS)) - 1, axis=0)
    return (surplus - np.minimum.accumulate(surplus))[500:].astype(float)


def turnover(rng, rows):
    """Servers on one load. Every 1,300 rows one leaves, and another arrives."""
    values = remembered(rng, rows, 0.5, 1) + 0.5 * rng.standard_normal((rows, 12))
    for place in range(4):
        row = 1500 + 1300 * place + rng.integers(200)
        values[row:, 4 + place] = values[:row, place] = np.nan
    return values


def exact(rng, rows):
    """Three sensors, and columns worked out with no noise: sums, a product, a ramp and a wave."""
    first, second, third = (remembered(rng, rows, memory, 1)[:, 0] for memory in (0, 0.9, 0.99))
    time = np.arange(rows)
    derived = [first + second, 1.8 * third + 32, (5 + first) * (5 + second), 0.37 * time, np.sin(time / 7)]
    return np.column_stack([*derived, third, second, first])


MORE = {
    law.__name__: law
    for law in (garch, outbursts, lognormal, cauchy, pink, walks, thermostats, rain, queues, turnover, exact)
}
