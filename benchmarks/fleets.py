"""Fleets and clocks: their false alarms, each with a delay beside it, and what a fleet costs.

    python benchmarks/fleets.py [--only fleets|clocks|cost] [--runs N] [--units 500] [--rows 2000]

A fleet's run length is in rows of each unit, which is time. Costs are CPU time in one process.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from reading_speed import command, write_csv
from scipy.signal import lfilter

import isingwatch as iw

UNITS, TRAIN, ARL = 20, 500, 1000
DAY = 288


def sensors(random, times, link=None, columns=4):
    """Columns with some memory. From row `link` on, the second has a correlation of 0.6 with the first."""
    values = random.normal(size=(len(times), columns))
    if link is not None:
        values[link:, 1] = 0.6 * values[link:, 0] + 0.8 * values[link:, 1]
    table = pd.DataFrame(lfilter([1], [1, -0.5], values, axis=0).round(4)).add_prefix("sensor_")
    return table.assign(time=times)


def clock(rows, step="5min"):
    return pd.date_range("2025-01-06", periods=rows, freq=step)


def stacked(tables, order):
    table = pd.concat([table.assign(unit=unit) for unit, table in enumerate(tables)])
    return table if order == "In blocks" else table.sort_values("time", kind="stable")


def fleet(seed, order, rows, linked=None):
    """Arriving units come 100 rows apart. The `linked` one changes 300 rows after its training."""
    random, times = np.random.default_rng([seed, rows]), clock(rows)
    starts = np.arange(UNITS) * 100 * (order == "Arriving")
    links = [TRAIN + 300 if unit == linked else None for unit in range(UNITS)]
    return stacked(
        [sensors(random, times[start:], link) for start, link in zip(starts, links, strict=True)], order
    )


def raised(table, **settings):
    return [alarm for alarm in iw.watch(table, **settings) if alarm.resolves is None]


def delay(alarms, row, unit=None):
    found = (
        a for a in alarms if a.unit == unit and a.row >= row and {"sensor_0", "sensor_1"} <= set(a.suspects)
    )
    return next((alarm.row - row + 1 for alarm in found), np.inf)


def fleets(runs):
    print("| Units | False alarms | Allowed | Median delay |\n|---|---|---|---|")
    settings, watched = {"by": "unit", "train": TRAIN, "arl": ARL}, 4 * ARL
    for order in ("Interleaved", "In blocks", "Arriving"):
        count = sum(len(raised(fleet(seed, order, TRAIN + watched), **settings)) for seed in range(runs))
        delays = [
            delay(raised(fleet(seed, order, 3200, seed % UNITS), **settings), TRAIN + 300, seed % UNITS)
            for seed in range(runs)
        ]
        print(f"| {order} | {count} | {runs * watched // ARL} | {np.median(delays):.0f} |", flush=True)
    alone = [sensors(np.random.default_rng(seed), clock(1500), TRAIN + 300) for seed in range(5 * runs)]
    delays = [delay(raised(table, train=TRAIN, arl=ARL), TRAIN + 300) for table in alone]
    print(f"| One unit alone | | | {np.median(delays):.0f} |\n")


def with_gaps(random, times):
    """About one in 288 rows, of up to 71."""
    kept = np.ones(len(times), bool)
    for start in random.integers(0, len(times), len(times) // DAY):
        kept[start : start + random.integers(1, 72)] = False
    return kept


def whole(random, times):
    return np.ones(len(times), bool)


def trading(random, times):
    return (times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 16)


CLOCKS = {
    # The rows that are kept, the sizes of the daily and the weekly cycle, the step, and train.
    "No cycle and no gaps": (whole, 0, 0, "5min", "7d"),
    "Gaps": (with_gaps, 0, 0, "5min", "7d"),
    "A daily cycle": (whole, 4, 0, "5min", "7d"),
    "A daily cycle, with gaps": (with_gaps, 4, 0, "5min", "7d"),
    "A daily cycle, in trading hours": (trading, 4, 0, "5min", "14d"),
    "Daily and weekly cycles, with gaps": (with_gaps, 4, 4, "15min", "4w"),
    "A daily cycle, trained on 1.7 days": (whole, 4, 0, "5min", 500),
    "A daily cycle, trained on 8 hours": (whole, 4, 0, "1min", 500),
}


def on_clock(seed, rows, keep, daily, weekly, step, link=None):
    """The columns move on while no row is taken. The daily cycle has steep sides, as working hours do."""
    random, times = np.random.default_rng([seed, rows]), clock(5 * rows, step)
    kept = np.flatnonzero(keep(random, times))[:rows]
    times = times[: kept[-1] + 1]
    table = sensors(random, times, link and kept[link])
    days = ((times - times[0]) / pd.Timedelta("1D")).to_numpy()[:, None]
    cycle = daily * np.tanh(3 * np.sin(2 * np.pi * (days + random.random(4))))
    table.iloc[:, :4] += cycle + weekly * (days % 7 >= 5)
    return table.iloc[kept]


def clocks(runs):
    print("| Rows | False alarms | Allowed | Median delay |\n|---|---|---|---|")
    arl, rows, link = 10_000, 30_000, 8000
    for name, (*law, train) in CLOCKS.items():
        steady = [iw.watch(on_clock(seed, rows, *law), train=train, arl=arl) for seed in range(runs)]
        count = sum(alarm.resolves is None for run in steady for alarm in run)
        allowed = sum(rows - run.monitor.training_rows for run in steady) / arl
        tables = (on_clock(seed, link + 1000, *law, link) for seed in range(runs))
        delays = [delay(raised(table, train=train, arl=arl), link) for table in tables]
        print(f"| {name} | {count} | {allowed:.0f} | {np.median(delays):.0f} |", flush=True)
    print()


def cost(units, rows):
    random = np.random.default_rng(0)
    tables = [sensors(random, clock(rows), columns=10) for _ in range(units)]
    interleaved = stacked(tables, "Interleaved")
    long = stacked(tables, "In blocks").drop(columns="unit").assign(time=clock(units * rows, "s"))
    wide = pd.concat([table.set_index("time").add_prefix(f"{n}_") for n, table in enumerate(tables)], axis=1)

    def seconds(table, **settings):
        start = time.process_time()
        iw.watch(table, arl=1e9, **settings)
        return time.process_time() - start

    seconds(tables[0])
    print(f"| {units} units of 10 columns and {rows:,} rows | Seconds |\n|---|---|")
    for name, measure in {
        "A fleet, interleaved": lambda: seconds(interleaved, by="unit"),
        "A fleet, in blocks": lambda: seconds(stacked(tables, "In blocks"), by="unit"),
        "A monitor for each unit": lambda: sum(map(seconds, tables)),
        "One long unit": lambda: seconds(long),
        "One wide unit": lambda: seconds(wide),
    }.items():
        print(f"| {name} | {measure():.1f} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, table, options in ("A fleet", interleaved, ["--by", "unit"]), ("One long unit", long, []):
            path = write_csv(table.astype({"time": "M8[s]"}), Path(folder, "table.csv"))
            print(
                f"| {name}, from a file by the command | {command(path, *options, runs=1):.1f} |", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["fleets", "clocks", "cost"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--units", type=int, default=500)
    parser.add_argument("--rows", type=int, default=2000)
    options = parser.parse_args()
    if options.only in (None, "fleets"):
        fleets(options.runs)
    if options.only in (None, "clocks"):
        clocks(options.runs)
    if options.only in (None, "cost"):
        cost(options.units, options.rows)


if __name__ == "__main__":
    main()
