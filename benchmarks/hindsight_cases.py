"""Finished tables with known changes. Each case is `case(rng) -> (table, change rows, options)`."""

import numeric_scenarios as laws
import numpy as np
import pandas as pd
import scenarios as spins
from scipy.signal import lfilter
from steady_laws import MORE, remembered


def chains(rng, rows):
    return laws.STEADY["added"](rng, rows)


def link(table, rows, source, target, correlation):
    table[rows, target] = (
        correlation * table[rows, source] + np.sqrt(1 - correlation**2) * table[rows, target]
    )
    return table


def weak_link(rng):
    return link(chains(rng, 3000), slice(1500, None), 7, 14, 0.25), [1500], {}


def short_table(rng):
    return link(chains(rng, 400), slice(200, None), 7, 14, 0.7), [200], {}


def toggling(rng):
    """One link comes and goes nine times."""
    return (
        link(chains(rng, 5000), np.arange(5000) // 500 % 2 == 1, 7, 14, 0.6),
        list(range(500, 5000, 500)),
        {},
    )


def close_together(rng):
    table = link(chains(rng, 3000), slice(1400, None), 7, 14, 0.7)
    return link(table, slice(1550, None), 2, 19, 0.7), [1400, 1550], {}


def episode(rng):
    return link(chains(rng, 3000), slice(1400, 1600), 7, 14, 0.7), [1400, 1600], {}


def near_the_end(rng):
    return link(chains(rng, 3000), slice(2850, None), 7, 14, 0.7), [2850], {}


def gradual(rng):
    """Over 400 rows."""
    table, strength = chains(rng, 3000), 0.6 * np.clip((np.arange(3000) - 1300) / 400, 0, 1)
    table[:, 14] = strength * table[:, 7] + np.sqrt(1 - strength**2) * table[:, 14]
    return table, [1500], {}


def levels(rng):
    """From half a spread to a thousand, and a link in the column that moved most."""
    table = link(chains(rng, 4000), slice(3200, None), 7, 14, 0.6)
    for row, column, size in ((800, 2, 0.5), (1600, 14, 1000), (2400, 11, 4)):
        table[row:, column] += size
    return table, [800, 1600, 2400, 3200], {}


def short_fault(rng):
    table = chains(rng, 3000)
    table[1500:1525, 3] += 8
    return table, [1500, 1525], {}


def staircase(rng):
    table = rng.standard_normal((2400, 3))
    table[:, 0] += np.repeat([0, 2, 1, 4, 2, 0, 3, 1], 300)
    return table, list(range(300, 2400, 300)), {}


def step_in_slow(rng):
    table = laws.STEADY["slow"](rng, 3000)
    table[1500:, 3] += 3
    return table, [1500], {}


def large_offset(rng):
    """Under a slow load, one sensor reads seven times its noise too high, for a while."""
    table = laws.STEADY["offset"](rng, 3000)
    table[1000:2000, 5] += 1
    return table, [1000, 2000], {}


def spreads(rng):
    table = chains(rng, 3000)
    table[1000:, 3] *= 1.5
    table[2000:] *= 2
    return table, [1000, 2000], {}


def stuck(rng):
    table = chains(rng, 3000)
    table[1500:, 3] = table[1500, 3]
    return table, [1500], {}


def network(rng):
    """All correlations go between 0.2 and 0.6, four times."""
    loading = np.sqrt(np.where(np.arange(3000) // 600 % 2, 0.6, 0.2))[:, None]
    table = loading * rng.standard_normal((3000, 1)) + np.sqrt(1 - loading**2) * rng.standard_normal(
        (3000, 20)
    )
    return table, [600, 1200, 1800, 2400], {}


def heavy_tails(rng):
    table, rows = laws.four_changes(rng)
    return table / np.sqrt(rng.chisquare(3, (3000, 1)) / 3), rows, {}


def with_gaps(rng):
    table, rows = laws.four_changes(rng)
    table[rng.random(table.shape) < 0.1] = table[1400:1500] = np.nan
    table[rng.random(table.shape) < 0.002] += 50
    return table, rows, {}


def with_cycle(rng):
    table, rows = laws.four_changes(rng)
    return (
        table + 3 * np.sin(2 * np.pi * (np.arange(3000)[:, None] / 96 + rng.random(20))),
        rows,
        {"period": 96},
    )


def with_load(rng):
    """The load's own step is no change."""
    table, rows = laws.four_changes(rng)
    load = laws.STEADY["slow"](rng, 3000)[:, :1] + 5 * (np.arange(3000) >= 1450)[:, None]
    return np.hstack([table + load * np.linspace(-2, 2, 20), load]), rows, {"given": [20]}


def two_columns(rng):
    return link(rng.standard_normal((1000, 2)), slice(400, None), 0, 1, 0.5), [400], {}


def two_valued(rng):
    return spins.five_changes(rng), list(range(1500, 9000, 1500)), {}


def rare_events(rng):
    return spins.table(spins.sparse, rng, 6000, 12_000), [6000], {}


def mixed(rng):
    """A status comes to follow a number, and later a flag's rate doubles."""
    table = pd.DataFrame(chains(rng, 3000)[:, :6], columns=list("abcdef"))
    drive = np.where(np.arange(3000) >= 1000, 0.7 * table["b"], 0) + np.where(
        np.arange(3000) >= 1000, 0.71, 1
    ) * rng.standard_normal(3000)
    table["status"] = np.array(["idle", "run", "boost"])[np.digitize(drive, [-0.4, 0.6])]
    table["flag"] = rng.random(3000) < np.where(np.arange(3000) >= 2000, 0.4, 0.2)
    return table, [1000, 2000], {}


def eight_steps(rng):
    """Of 20 spreads, 60 rows apart, in one column of three."""
    table = rng.standard_normal((540, 3))
    table[:, 0] += 20 * (np.arange(540) // 60 % 2)
    return table, list(range(60, 540, 60)), {}


def two_modes(rng):
    """Forty switches between idle and full load, 20 to 100 rows apart."""
    lengths = rng.integers(20, 100, 41)
    running = np.repeat(np.arange(41) % 2, lengths)[:, None]
    table = running * np.linspace(2, 6, 6) + (0.3 + 0.7 * running) * chains(rng, len(running))[:, :6]
    return table, lengths.cumsum()[:-1].tolist(), {}


def loud_and_quiet(rng):
    """A spread goes between 1 and 8, every 60 rows."""
    table = rng.standard_normal((900, 3))
    table[:, 1] *= 1 + 7 * (np.arange(900) // 60 % 2)
    return table, list(range(60, 900, 60)), {}


def tiny_series(rng):
    return rng.standard_normal((15, 1)) + 10 * (np.arange(15) >= 8)[:, None], [8], {}


def starts_to_climb(rng):
    """One column of five, by eight spreads."""
    table = rng.standard_normal((1500, 5))
    table[:, 2] += 8 * (np.arange(1500) - 700).clip(0) / 800
    return table, [700], {}


def ramp(rng):
    """From one level to another, over 400 rows."""
    level = np.interp(np.arange(1500), [500, 900], [0, 12])
    return level[:, None] + rng.standard_normal((1500, 1)), [500, 900], {}


def zigzag(rng):
    level = np.interp(np.arange(2000), [0, 400, 900, 1500, 2000], [0, 20, 5, 30, 28])
    return level[:, None] + rng.standard_normal((2000, 1)), [400, 900, 1500], {}


def step_on_a_slope(rng):
    rows = np.arange(1000)[:, None]
    return rows / 50 + 4 * (rows >= 600) + rng.standard_normal((1000, 1)), [600], {}


def long_staircase(rng):
    """Thirty steps of five spreads, all upwards."""
    return (
        5 * (np.arange(1550)[:, None] // 50) + rng.standard_normal((1550, 1)),
        list(range(50, 1550, 50)),
        {},
    )


def small_beside_huge(rng):
    rows = np.arange(1500)[:, None]
    return 1e4 * (rows >= 500) + 1.5 * (rows >= 1000) + rng.standard_normal((1500, 1)), [500, 1000], {}


CASES = [
    *(weak_link, short_table, toggling, close_together, episode, near_the_end, gradual, levels, short_fault),
    *(staircase, step_in_slow, large_offset, spreads, stuck, network, heavy_tails, with_gaps, with_cycle),
    *(with_load, two_columns, two_valued, rare_events, mixed, eight_steps, two_modes, loud_and_quiet),
    *(tiny_series, starts_to_climb, ramp, zigzag, step_on_a_slope, long_staircase, small_beside_huge),
]
STEADY = {name: law for name, law in (laws.STEADY | MORE).items() if name != "modes"}
"""In hindsight, each switch of a machine's mode is a change."""
SERIES = {
    "noise": lambda rng, rows: rng.standard_normal((rows, 1)),
    "heavy tails": lambda rng, rows: rng.standard_t(3, (rows, 1)),
    "slope": lambda rng, rows: rng.standard_normal((rows, 1)) + np.linspace(0, 6, rows)[:, None],
    "memory": lambda rng, rows: remembered(rng, rows, 0.9, 1),
    "walk": lambda rng, rows: rng.standard_normal((rows, 1)).cumsum(axis=0),
    "smooth walk": lambda rng, rows: remembered(rng, rows, 0.5, 1).cumsum(axis=0),
    "queue": lambda rng, rows: 1e-3 * rng.random((rows, 1)) + MORE["queues"](rng, rows)[:, :1],
    "latency": lambda rng, rows: np.exp(remembered(rng, rows, 0.95, 1)),
    "wild shocks": lambda rng, rows: lfilter([1], [1, -0.95], rng.standard_t(3, (rows + 99, 1)), axis=0)[99:],
}
"""Steady laws of one column."""
