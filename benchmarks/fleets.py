"""Fleets and clocks: their false alarms, each with a delay beside it, and what a fleet costs.

    python benchmarks/fleets.py [--only fleets|clocks|cost] [--runs N] [--units 200] [--rows 2000]
    python benchmarks/fleets.py --only large [--units 5000] [--rows 2000] [--threads 2] [--pool]

A fleet's run length is in rows of each unit, which is time. Costs need a quiet machine with two cores.
"""

import argparse
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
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


def tables_of(units, rows):
    """A fleet of ten columns, and the same cells as one long unit."""
    random = np.random.default_rng(0)
    tables = [sensors(random, clock(rows), columns=10) for _ in range(units)]
    long = pd.concat(tables).assign(time=clock(units * rows, "s"))
    return stacked(tables, "Interleaved"), long


def noise_of(units, rows):
    """The same without memory or times, where a long unit is at its quickest."""
    long = pd.DataFrame(np.random.default_rng(0).normal(size=(units * rows, 10))).add_prefix("sensor_")
    return long.assign(unit=np.tile(np.arange(units), rows)), long


def timed(function, *arguments, **options):
    """The result, the seconds by the clock, and those of this process's CPU."""
    began = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, time.perf_counter() - began[0], time.process_time() - began[1]


def watched(table, **settings):
    return list(iw.watch(table, arl=1e9, by="unit" if "unit" in table else None, **settings))


def plain_work(seed):
    """Sorting lets go of the interpreter and fits in the cache, so it shows all that the cores can give."""
    values = np.random.default_rng(seed).random(20_000)
    return sum(np.sort(values)[0] for _ in range(8000))


def thrice(function, *arguments, **options):
    """As `timed` for the quickest run; and the seconds of the first, which needs fresh memory."""
    runs = []
    for _ in range(3):
        gc.collect()
        runs.append(timed(function, *arguments, **options))
    return *min(runs, key=lambda run: run[1]), runs[0][1]


def cost(units, rows):
    """Prints the tables of docs/scaling.md. Kernels are loaded and workers started before each is timed."""
    from distributed import Client, LocalCluster

    (table, long), noise = tables_of(units, rows), noise_of(units, rows)
    few = table[table.unit < 16]
    for each in (few, long[:50_000], noise[1][:50_000]):
        watched(each)
    watched(few, pool=True)
    print(f"| {units} units of 10 columns x {rows:,} rows | Seconds | The first run | Over one long unit |")
    print("|---" * 4 + "|")
    results = {}
    for name, (own, whole), settings in [
        ("With memory and times", (table, long), {}),
        ("The same, pooled", (table, long), {"pool": True}),
        ("Plain noise", noise, {}),
    ]:
        least = thrice(watched, whole)[1]
        _, seconds, _, first = results[name] = thrice(watched, own, **settings)
        print(f"| {name} | {seconds:.1f} | {first:.1f} | {seconds / least:.1f} |", flush=True)

    print("\n| Spread over | Seconds | The first run | Gain | Gain of plain NumPy | Reader's CPU | Start |")
    print("|---" * 7 + "|")
    alarms, alone, *_ = results["With memory and times"]
    plain_alone = thrice(lambda: list(map(plain_work, range(2))))[1]

    def spread(name, plain, **settings):
        start = timed(watched, few, **settings)[1] - timed(watched, few, **settings)[1]
        found, seconds, cpu, first = thrice(watched, table, **settings)
        assert found == alarms
        gains = f"{alone / seconds:.2f} | {plain_alone / thrice(plain)[1]:.2f}"
        print(f"| {name} | {seconds:.1f} | {first:.1f} | {gains} | {cpu:.1f} | {start:.1f} |", flush=True)

    with ThreadPoolExecutor(2) as threads:
        spread("`threads=2`", lambda: list(threads.map(plain_work, range(2))), threads=2)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):

        def on_each_worker():
            addresses = enumerate(client.nthreads())
            return client.gather([client.submit(plain_work, seed, workers=[at]) for seed, at in addresses])

        spread("Two Dask workers", on_each_worker, scheduler=client)
    print()


def large(units, rows, threads, pool):
    """Fed in batches, as a fleet too large for one table would be. Memory needs psutil, which Dask brings."""
    import psutil

    monitor, seconds = iw.Monitor(by="unit", arl=1e9, threads=threads, pool=pool), np.zeros(2)
    random, reader, memory = np.random.default_rng(0), psutil.Process(), np.zeros((units, 10))
    for times in np.array_split(clock(rows).to_numpy(), max(rows // 250, 1)):
        values, [memory] = lfilter(
            [1], [1, -0.5], random.normal(size=(len(times), units, 10)), 0, memory[None]
        )
        table = pd.DataFrame(values.reshape(-1, 10)).add_prefix("sensor_")
        table = table.assign(time=times.repeat(units), unit=np.tile(np.arange(units), len(times)))
        seconds += timed(monitor.update, table)[1:]
    workers = reader.children()
    print(f"| {units:,} units of {rows:,} rows, threads={threads}, pool={pool} | Reader | Workers |")
    print(f"|---|---|---|\n| Seconds | {seconds[0]:.0f} | |")
    print(f"| CPU seconds | {seconds[1]:.0f} | {sum(sum(each.cpu_times()[:2]) for each in workers):.0f} |")
    sizes = [sum(each.memory_info().rss for each in own) / 1e9 for own in ([reader], workers)]
    print(f"| Memory, GB | {sizes[0]:.1f} | {sizes[1]:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["fleets", "clocks", "cost", "large"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--units", type=int)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pool", action="store_true")
    options = parser.parse_args()
    if options.only in (None, "fleets"):
        fleets(options.runs)
    if options.only in (None, "clocks"):
        clocks(options.runs)
    if options.only in (None, "cost"):
        cost(options.units or 200, options.rows)
    if options.only == "large":
        large(options.units or 5000, options.rows, options.threads, options.pool)


if __name__ == "__main__":
    main()
