"""One of every kind of monitor, each with a table on which it raises alarms."""

from functools import cache

import numpy as np
import pandas as pd
from procedure_scores import jeffreys
from scipy.signal import lfilter

import isingwatch as iw

EDGES = {(0, 1): 0.9, (1, 2): -0.8, (3, 4): 0.8, (4, 5): 1.0, (6, 7): 0.9}
FOREST = iw.Ising(9, EDGES)
JOINED = FOREST.with_coupling(2, 3, 1.0)
BOUNDED = iw.Ising(9, {edge: (0.6, 1.2) if weight > 0 else (-1.2, -0.6) for edge, weight in EDGES.items()})
OPEN_ENDED = iw.Ising(
    9, {edge: (0.6, None) if weight > 0 else (None, -0.6) for edge, weight in EDGES.items()}
)
LOOPY = iw.Ising(9, {**EDGES, (0, 2): -0.3}, {0: 0.2, 4: -0.3})


def spins(model=FOREST):
    """An edge appears at row 400, and another vanishes at row 900."""
    joined = model.with_coupling(2, 3, 1.0)
    stretches = model.sample(400, 1), joined.sample(500, 2), joined.without_edge(6, 7).sample(500, 3)
    table = np.vstack(stretches).astype(float)
    table[np.random.default_rng(4).random(table.shape) < 0.02] = np.nan
    return table


def untidy():
    """Levels, a price, a total, rare events, a late column, an outage and dates."""
    rng = np.random.default_rng(5)
    values = spins() + 0.3 * rng.standard_normal((1400, 9))
    values[:, 2], values[:, 5] = np.nancumsum(values[:, 2]), np.nancumsum(np.exp(values[:, 5]))
    values[:, 8] = rng.random(1400) < 0.02
    values[:330, 0], values[1000:1150, 1] = np.nan, np.nan
    return pd.DataFrame(values, pd.date_range("2020-01-01", periods=1400), list("abcdefghi"))


def sensors(seed=7):
    """Slow sensors on one load, with a fault that ends, an outage that ends, and then a new link."""
    rng = np.random.default_rng(seed)
    shocks = rng.standard_normal((1400, 5))
    shocks[1100:, 4] = 0.9 * shocks[1100:, 3] + 0.44 * shocks[1100:, 4]
    values = lfilter([1], [1, -0.9], shocks + 0.5 * rng.standard_normal((1400, 1)), axis=0)
    values[400:450, 1] += 20
    values[700:710] -= 40
    return values


def categories():
    """Three columns of codes, two of which are equal for a while, beside a number."""
    rng = np.random.default_rng(8)
    codes = rng.integers(4, size=(1400, 3))
    codes[500:900, 2] = codes[500:900, 0]
    return np.column_stack([codes, rng.standard_normal(1400)])


KINDS = {
    "learned": lambda: (spins(), None, {"train": 200}),
    "learned, untidy": lambda: (untidy(), None, {"train": 200}),
    "learned, no shifts": lambda: (spins(), None, {"train": 200, "shifts": False}),
    "learned, period": lambda: (untidy(), None, {"train": 200, "period": 7}),
    "learned, added": lambda: (spins(), None, {"train": 200, "look_for": "added", "rule": "glr"}),
    "learned, values": lambda: (sensors(), None, {"train": 300}),
    "learned, categories": lambda: (categories(), None, {"train": 300, "categorical": [0, 1, 2]}),
    "learned, told": lambda: (
        untidy().assign(on=1.0 * (np.arange(1400) % 150 > 20)),
        None,
        {
            "train": 200,
            "when": "on",
            "settle": "3d",
            "exclude": [(60, 90), ("2021-08-01", "60d", ["b", "c*"])],
            "direction": {"d": "up"},
            "adopt": "300d",
        },
    ),
    "reference": lambda: (sensors(), None, {"reference": sensors(9)[:400]}),
    "fitted": lambda: (spins(), iw.fit(FOREST.sample(500, 6)), {}),
    "structure only": lambda: (spins(), iw.Ising(9, dict.fromkeys(EDGES)), {"train": 200}),
    "known": lambda: (spins(), FOREST, {}),
    "loopy": lambda: (spins(LOOPY), LOOPY, {}),
    "glr": lambda: (spins(), FOREST, {"look_for": "added", "rule": "glr"}),
    "mixture": lambda: (spins(), FOREST, {"look_for": "added", "rule": "mixture"}),
    "run": lambda: (spins(), FOREST, {"look_for": "added", "rule": "run"}),
    "window": lambda: (spins(), FOREST, {"look_for": "added", "rule": "window", "window": 60}),
    "added, structure only": lambda: (
        spins(),
        iw.Ising(9, dict.fromkeys(EDGES)),
        {"look_for": "added", "train": 200},
    ),
    "own score": lambda: (spins(), FOREST, {"rule": jeffreys}),
    "own pairs": lambda: (spins(), OPEN_ENDED, {"representatives": [(0, 2), (3, 4), (3, 5), (6, 7)]}),
    "several edges": lambda: (spins(), FOREST, {"look_for": "added", "max_edges": 2}),
    "centres": lambda: (spins(), FOREST, {"look_for": "added", "representatives": "centres"}),
    "cusum": lambda: (spins(), FOREST, {"look_for": "removed"}),
    "mei": lambda: (spins(), BOUNDED, {"look_for": "removed", "rule": "mei"}),
    "paths": lambda: (spins(), BOUNDED, {"look_for": "removed", "representatives": "fewest"}),
    "change known": lambda: (spins(), FOREST, {"after": JOINED}),
    "budget": lambda: (spins(), FOREST, {"budget": 4}),
    "budget, loopy": lambda: (spins(LOOPY), LOOPY, {"budget": 4}),
    "budget, fitted": lambda: (untidy(), iw.fit(untidy()[:400]), {"budget": 5}),
}


@cache
def example(kind):
    """The table, a function that makes a fresh monitor, and the alarms and notes of one whole batch."""
    table, model, settings = KINDS[kind]()

    def make(**more):
        return iw.Monitor(model, **settings, **more)

    monitor = make()
    return table, make, monitor.update(table), monitor.take_notes()
