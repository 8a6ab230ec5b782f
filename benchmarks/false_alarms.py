"""The mean run length of the default monitor on rows with no change, as a multiple of `arl`.

python benchmarks/false_alarms.py [--runs N] [--arl N] [--data FOLDER] [--only NAME,NAME]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import scenarios

import isingwatch as iw

NODES = 20


def coins(rng, rows, rate):
    return (rng.random((rows, NODES)) < rate).astype(np.int8)


def with_gaps(rng, rows):
    return np.where(rng.random((rows, NODES)) < 0.1, np.nan, coins(rng, rows, 0.5))


def autoregressive(rng, rows, memories):
    from scipy.signal import lfilter

    noise = rng.standard_normal((rows + 500, len(memories)))
    noise[:, 1::2] = 0.6 * noise[:, ::2] + 0.8 * noise[:, 1::2]
    return np.column_stack([lfilter([1], [1, -m], noise[:, i]) for i, m in enumerate(memories)])[500:]


def mixed_memory(rng, rows):
    return np.sign(autoregressive(rng, rows, np.resize([0, 0, 0.5, 0, 0.95, 0.95, 0.8, 0.98, 0, 0.9], NODES)))


def bursts(rng, rows):
    return autoregressive(rng, rows, [0.8] * NODES) > 3


def held_readings(rng, rows):
    """Half of the columns are read in every tenth row, and filled forward."""
    values = rng.standard_normal((rows, NODES))
    values[:, ::2] = values[np.arange(rows) // 10 * 10, ::2]
    return values


def repeated_rows(rng, rows, chance):
    return coins(rng, rows, 0.5)[np.cumsum(rng.random(rows) > chance) - 1]


def moving_averages(rng, rows):
    sums = rng.standard_normal((rows + 20, NODES)).cumsum(axis=0)
    return (sums[20:] - sums[:-20]) / 20


def seldom_read(rng, rows):
    """Half of the columns are slow sensors with a value in every tenth row, and empty between."""
    values = np.full((rows, NODES), np.nan)
    values[:, 1::2] = rng.standard_normal((rows, NODES // 2))
    values[::10, ::2] = autoregressive(rng, len(values[::10]), [0.8] * (NODES // 2))
    return values


def drifting_rates(rng, rows):
    phases = rng.uniform(0, 2 * np.pi, NODES)
    rates = 0.5 + 0.2 * np.sin(np.arange(rows)[:, None] / 300 + phases)
    rates += 0.2 * (np.arange(rows)[:, None] // 700 % 2 - 0.5)
    return rng.random((rows, NODES)) < rates


def daily_cycle(rng, rows):
    day = np.sin(2 * np.pi * np.arange(rows)[:, None] / 240)
    shared = rng.standard_normal((rows, 1)) * (1 + day) / 2
    return 2 * day + shared + rng.standard_normal((rows, NODES))


def shuffled_signs(folder):
    import pandas as pd

    signs = np.sign(np.diff(pd.read_csv(folder / "stocks_20/sp500_dataset.csv.gz", index_col=0), axis=0))
    signs[signs == 0] = np.nan
    return lambda rng, rows: signs[rng.integers(len(signs), size=rows)]


LAWS = {
    "fair": (partial(coins, rate=0.5), {}),
    "biased": (partial(coins, rate=0.8), {}),
    "chains": (partial(scenarios.added, after=False), {}),
    "factor": (partial(scenarios.node, after=False), {}),
    "missing 10%": (with_gaps, {}),
    "sparse 3%": (partial(coins, rate=0.03), {}),
    "sparse 1%": (partial(coins, rate=0.01), {}),
    "prices": (lambda rng, rows: autoregressive(rng, rows, [1] * NODES), {}),
    "sticky 0.5": (partial(scenarios.sticky, memory=0.5), {}),
    "sticky 0.8": (partial(scenarios.sticky, memory=0.8), {}),
    "sticky 0.95": (partial(scenarios.sticky, memory=0.95), {}),
    "mixed memory": (mixed_memory, {}),
    "rare bursts": (bursts, {}),
    "held readings": (held_readings, {}),
    "repeated rows 20%": (partial(repeated_rows, chance=0.2), {}),
    "repeated rows 80%": (partial(repeated_rows, chance=0.8), {}),
    "moving averages": (moving_averages, {}),
    "seldom read": (seldom_read, {}),
    "drifting rates": (drifting_rates, {"shifts": False}),
    "daily cycle": (daily_cycle, {"period": 240}),
}


def run_length(law, settings, train, arl, runs):
    """Rows watched per first alarm, with runs cut short at four times `arl`, and its standard error."""
    watched = alarms = 0
    for seed in range(runs):
        table = law(np.random.default_rng([seed, train]), train + 4 * arl)
        monitor = iw.Monitor(train=train, arl=arl, first=True, **settings)
        alarms += len(monitor.update(table))
        watched += max(monitor.rows - monitor.training_rows, 0)
    mean = watched / max(alarms, 1) / arl
    return mean, mean / np.sqrt(max(alarms, 1))


def delay_of_a_copy(law, settings, seed):
    """From row 1,200 on, column 13 is a copy of column 4. None if an alarm came first."""
    table = law(np.random.default_rng([seed, 1]), 12_000)
    table[1200:, 13] = table[1200:, 4]
    found = iw.watch(table, train=1000, arl=2000, first=True, **settings)
    return np.inf if not found else found[0].row - 1199 if found[0].row >= 1200 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--arl", type=int, default=2000)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--only")
    options = parser.parse_args()
    laws = dict(LAWS)
    if options.data.is_dir():
        laws["stock signs, shuffled"] = shuffled_signs(options.data), {}
    print("| Rows | `train=100` | `train=1000` | Median delay of a copy |\n|---|---|---|---|")
    for name, (law, settings) in laws.items():
        if options.only is None or name.startswith(tuple(options.only.split(","))):
            found = [run_length(law, settings, train, options.arl, options.runs) for train in (100, 1000)]
            delay = np.median([wait for seed in range(11) if (wait := delay_of_a_copy(law, settings, seed))])
            cells = [f"{mean:.2f} ± {error:.2f} |" for mean, error in found]
            print(f"| {name} |", *cells, f"{delay:.0f} |", flush=True)


if __name__ == "__main__":
    main()
