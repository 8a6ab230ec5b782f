"""Fleets that share a baseline: their false alarms with delays beside them, and the turbofans.

    python benchmarks/pools.py [--only steady|turbofans] [--runs N] [--laws A,B]

The turbofans need the data sets, in `data/` or the folder that ISINGWATCH_DATA names.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import isingwatch as iw

UNITS, COLUMNS, ARL = 10, 4, 300
LAWS = {
    "Noise": {"memory": 0},
    "Memory of 0.5": {},
    "Memory of 0.9": {"memory": 0.9},
    "Random walks": {"memory": 1},
    "Heavy tails": {"freedom": 4},
    "One common factor": {"common": 1},
    "A daily cycle": {"daily": 4},
}
POOLS = {
    # The number of other machines in the reference, and the rows of each.
    "30 units of 30 rows": (30, 30),
    "8 units of 500 rows": (8, 500),
}


def machine(random, rows, *, memory=0.5, freedom=None, common=0, daily=0, link=None, shift=None):
    """Hourly rows about levels of its own. From row `link` on the second column follows the first by 0.6,
    and from row `shift` on it is higher by three spreads of what is new in each row."""
    size = rows + 200, COLUMNS
    shocks = random.standard_t(freedom, size) if freedom else random.normal(size=size)
    shocks += common * random.normal(size=(size[0], 1))
    if link is not None:
        shocks[200 + link :, 1] = 0.6 * shocks[200 + link :, 0] + 0.8 * shocks[200 + link :, 1]
    values = lfilter([1], [1, -memory], shocks, axis=0)[200:] + 10 * random.normal(size=COLUMNS)
    if shift is not None:
        values[shift:, 1] += 3
    hours = random.integers(24) + np.arange(rows)
    values += daily * np.sin(2 * np.pi * (hours[:, None] / 24 + np.arange(COLUMNS) / 7))
    times = pd.Timestamp("2025-01-06") + pd.to_timedelta(hours, "h")
    return pd.DataFrame(values).add_prefix("sensor_").assign(time=times)


def fleet(random, units, rows, first=0, **law):
    machines = (machine(random, rows, **law).assign(unit=first + unit) for unit in range(units))
    return pd.concat(machines).sort_values("time", kind="stable", ignore_index=True)


def raised(seed, pool, rows, law, **change):
    """The alarms of a fleet that is watched against a reference of other machines."""
    random = np.random.default_rng([seed, rows])
    # Each unit of a reference needs two periods.
    (members, length), period = pool, "1d" if "daily" in law else None
    reference = fleet(random, members, max(length, 48 * bool(period)), first=100, **law)
    table = fleet(random, UNITS, rows, **law, **change)
    alarms = iw.watch(table, by="unit", reference=reference, arl=ARL, period=period)
    return [alarm for alarm in alarms if alarm.resolves is None and alarm.worsens is None]


def delays(seed, pool, law, kind, row, rows=400):
    """One for each unit, all of which change."""
    alarms = raised(seed, pool, row + rows, law, **{kind: row})
    found = [alarm for alarm in alarms if alarm.row >= row and "sensor_1" in alarm.suspects]
    return [min((a.row - row + 1 for a in found if a.unit == unit), default=np.inf) for unit in range(UNITS)]


def steady(runs, laws):
    changes, rows = [("link", 40), ("link", 400), ("shift", 40), ("shift", 400)], 1520
    heads = " | ".join(f"{kind.capitalize()} at row {row}" for kind, row in changes)
    print(f"| Rows | Pool | False alarms | Allowed | {heads} |\n" + "|---" * (4 + len(changes)) + "|")
    for name in laws:
        for title, pool in POOLS.items():
            count = sum(len(raised(seed, pool, rows, LAWS[name])) for seed in range(runs))
            medians = (
                np.median([delays(seed, pool, LAWS[name], *change) for seed in range(max(runs // 5, 1))])
                for change in changes
            )
            shown = " | ".join(f"{each:.0f}" if each < np.inf else "missed" for each in medians)
            print(f"| {name} | {title} | {count} | {runs * (rows - 20) // ARL} | {shown} |", flush=True)
    print()


def engines_watched(is_reference):
    """How many cycles before its end each other engine is first warned of, and the alarms in the first 30."""
    engines = pd.read_csv(Path(os.environ.get("ISINGWATCH_DATA", "data"), "turbofans", "engines.csv.gz"))
    reference = engines[is_reference(engines.unit) & (engines.cycle <= 30)]
    others = engines[~is_reference(engines.unit)]
    alarms = [a for a in iw.watch(others, by="unit", time="cycle", reference=reference) if a.resolves is None]
    leads = [
        life - min((a.time for a in alarms if a.unit == unit and a.time > 30), default=life)
        for unit, life in others.groupby("unit").cycle.max().items()
    ]
    return np.array(leads), sum(alarm.time <= 30 for alarm in alarms)


def turbofans():
    print(
        "| Reference | Warned of | Median cycles left | Fewest | Alarms in the first 30 |\n"
        + "|---" * 5
        + "|"
    )
    halves = {
        "Engines 1 to 30": lambda unit: unit <= 30,
        "Engines 31 to 60": lambda unit: unit > 30,
        "The odd ones": lambda unit: unit % 2 == 1,
        "The even ones": lambda unit: unit % 2 == 0,
    }
    for name, is_reference in halves.items():
        leads, early = engines_watched(is_reference)
        warned = f"{(leads > 0).sum()} of {len(leads)}"
        print(f"| {name} | {warned} | {np.median(leads):g} | {leads.min()} | {early} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["steady", "turbofans"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--laws", default=",".join(LAWS))
    options = parser.parse_args()
    if options.only in (None, "steady"):
        steady(options.runs, options.laws.split(","))
    if options.only in (None, "turbofans"):
        turbofans()


if __name__ == "__main__":
    main()
