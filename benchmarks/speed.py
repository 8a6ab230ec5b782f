"""Speed and memory, beside the peers in the same run. Prints the tables of docs/benchmarks.md.

python benchmarks/speed.py [--data FOLDER] [--only NAME,NAME]

Rows have no change, and `arl` is 1e9. Training and calibration are timed; compiling is not. For the figures
with AVX2 only, set NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES="" OPENBLAS_CORETYPE=Haswell and
NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR".
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
import peers
import records
from scipy.signal import lfilter

import isingwatch as iw
from isingwatch.core.compiling import popcount
from isingwatch.detect.signs.scan import thresholds as calibration

COMMAND = [sys.executable, "-m", "isingwatch"]


def fair(rows, nodes, missing=0.0):
    rng = np.random.default_rng(0)
    table = 2 * rng.integers(0, 2, (rows, nodes), np.int8) - 1
    if missing:
        table = table.astype(np.float32)
        table[rng.random(table.shape, np.float32) < missing] = np.nan
    return table


def linked(rows, columns):
    """Normal columns, in chains of five."""
    table = np.random.default_rng(0).standard_normal((rows, columns))
    for place in range(1, 5):
        count = table[:, place::5].shape[1]
        table[:, place::5] = 0.6 * table[:, place - 1 :: 5][:, :count] + 0.8 * table[:, place::5]
    return table


def seconds(work, clock=time.process_time, repeats=3):
    """The median of a few runs."""
    taken = []
    for _ in range(repeats):
        calibration._coin_curve.cache_clear()
        start = clock()
        work()
        taken.append(clock() - start)
    return float(np.median(taken))


def exact_glr(nodes):
    return {"model": iw.Ising(nodes), "look_for": "added", "rule": "glr", "arl": 1e9}


def learned(nodes):
    return {"train": 1000, "arl": 1e9}


def nanoseconds(table, settings):
    """For each pair and row."""
    rows, nodes = table.shape

    def work():
        assert not iw.watch(table, **settings(nodes))

    return seconds(work, repeats=1 if table.size > 10**7 else 3) * 1e9 / (rows * nodes * (nodes - 1) / 2)


@numba.njit
def count_disagreements(words):
    total = np.uint64(0)
    for word in range(words.shape[0]):
        for left in range(words.shape[1]):
            for right in range(np.uint64(left + 1), np.uint64(words.shape[1])):
                total += popcount(words[word, left] ^ words[word, right])
    return total


def focus(coins):
    import focus_cpt

    for coin in coins.T[:50].copy():
        focus_cpt.focus_offline(coin, np.inf, "univariate", "bernoulli", theta0=0.5)


def throughput(options):
    coins = peers.products(fair(4000, 50))[0]
    words = np.random.default_rng(0).integers(0, 2**64, (100_000 // 64, 1000), np.uint64)
    others = {
        "`gridcp`, 50 nodes": (lambda: peers.Grid(1e9).first_alarm(coins), coins.size),
        "ADWIN, 50 nodes": (lambda: peers.Adwin(1e-12).first_alarm(coins), coins.size),
        "XOR and popcount alone, 1,000 nodes": (lambda: count_disagreements(words), 499_500 * 100_000),
    }
    if importlib.util.find_spec("focus_cpt"):
        others["`focus-cpt`, 50 coins"] = partial(focus, coins), 50 * len(coins)
    costs = {name: seconds(work) * 1e9 / size for name, (work, size) in others.items()}
    for name, table, settings in [
        ("Numbers, 50 columns x 300,000 rows, with lags", partial(linked, 300_000, 50), learned),
        ("Numbers, 1,000 columns x 50,000 rows", partial(linked, 50_000, 1000), learned),
        ("Two-valued, 50 columns x 300,000 rows", partial(fair, 300_000, 50), learned),
        ("Two-valued, 1,000 columns x 100,000 rows", partial(fair, 100_000, 1000), learned),
        ("The same, 5% missing", partial(fair, 100_000, 1000, 0.05), learned),
        (
            "The same, none missing, by the exact GLR of a known baseline",
            partial(fair, 100_000, 1000),
            exact_glr,
        ),
    ]:
        costs[name] = nanoseconds(table(), settings)
    print("| Work | ns per pair and row | Times `gridcp` |\n|---|---|---|")
    for name, cost in costs.items():
        print(f"| {name} | {cost:.3g} | {costs['`gridcp`, 50 nodes'] / cost:,.4g} |")


def servers(options):
    """Alarms, their ends and new baselines are all timed. The peer is only timed, and never alarms."""
    if not options.data.is_dir():
        return
    costs = []
    for record in records.load(options.data / "records"):
        if record.source == "smd":
            table = record.table.to_numpy()
            coins = peers.products(np.where(table[:4000] > np.median(table, axis=0), 1, -1))[0]
            ours = seconds(partial(iw.watch, table, train=min(record.train, 2000)), repeats=1) / len(table)
            costs.append((ours, seconds(partial(peers.Grid(1e9).first_alarm, coins)) / len(coins)))
    ours, theirs = 1e6 * np.median(costs, axis=0)
    print(f"| The median of {len(costs)} server records | {ours:.0f} µs a row; `gridcp` {theirs:.0f} |")


def hard_tables(options):
    noise = linked(20_000, 1000)
    days = np.arange(len(noise))[:, None] / 288 + np.random.default_rng(1).random(1000)
    cyclic = lfilter([1], [1, -0.8], noise, axis=0) + 3 * np.sin(2 * np.pi * days)
    iw.watch(cyclic[:1500, :20], period=288, **learned(20))
    plain, slow = (
        seconds(partial(iw.watch, table, period=period, **learned(1000)), repeats=1)
        for table, period in ((noise, None), (cyclic, 288))
    )
    print(f"| 1,000 columns with memory and a daily cycle, over plain noise | {slow / plain:.1f} times |")
    table, monitor = 20 + linked(1600, 600), iw.Monitor(**learned(600))
    table[1500:] = 0
    iw.watch(table[:, :20], **learned(20))
    monitor.update(table[:1500])
    worst = max(seconds(partial(monitor.update, row), repeats=1) for row in table[1500:])
    print(f"| 600 columns that all drop to zero: the worst row | {worst:.2f} s |")


KINDS = {"Numbers": (linked, learned), "Two-valued": (fair, learned), "Exact GLR": (fair, exact_glr)}


def single_rows(options):
    for name, (make, settings) in KINDS.items():
        for nodes, rows in (50, 8000), (1000, 1000):
            table, monitor = make(8200 + rows, nodes), iw.Monitor(**settings(nodes))
            monitor.update(table[:8200])
            start = time.process_time()
            for row in table[8200:]:
                monitor.update(row)
            cost = (time.process_time() - start) / rows
            print(f"| {name}, one row a call, {nodes:,} columns | {cost * 1e6:,.0f} µs |")


def going_on(options):
    """From the row of the alarm until watching is under way again."""
    for name, (make, settings) in KINDS.items():
        table = make(6500, 50)
        follows = np.random.default_rng(1).random(2000) < 0.6
        table[4500:, 7] = np.where(follows, table[4500:, 3], table[4500:, 7])
        row, taken = iw.watch(table, **settings(50))[0].row, []
        for _ in range(3):
            monitor = iw.Monitor(**settings(50))
            monitor.update(table[:row])
            taken.append(seconds(lambda: monitor.update(table[row : row + 400]), repeats=1))  # noqa: B023
        print(f"| {name}, explaining an alarm and the next 400 rows | {np.median(taken) * 1e3:.0f} ms |")
        training = seconds(partial(iw.watch, table[:1001], **settings(50)))
        print(f"| {name}, learning from 1,000 rows, or calibrating | {training * 1e3:.0f} ms |")


def tracing(options):
    for name, (make, settings) in KINDS.items():
        work = partial(iw.watch, make(30_000, 50), **settings(50))
        plain, traced = seconds(work), seconds(partial(work, trace=True), repeats=1)
        print(f"| {name}, trace=True | {traced / 0.03:.0f} µs a row, {traced / plain:,.1f} times the plain |")


def threads(options):
    for name, (make, settings) in KINDS.items():
        table = make(20_000 if make is linked else 100_000, 1000)
        # In turns, and the best of each: other work on the host slows two threads more than one.
        taken = [
            seconds(partial(iw.watch, table, threads=count, **settings(1000)), time.perf_counter, 1)
            for count in (1, 2) * 2
        ]
        gain = min(taken[::2]) / min(taken[1::2])
        print(f"| {name}, two threads against one, 1,000 columns | {gain:.2f} times |")


def run(arguments, **environment):
    """Seconds on the clock, and peak GiB."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(arguments, stdout=quiet, stderr=quiet, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def commands(options):
    with tempfile.TemporaryDirectory() as folder:
        numbers, table = Path(folder, "numbers.csv"), linked(2000, 10)
        table[1500:, 7] += table[1500:, 2]
        files = {numbers: table, Path(folder, "two-valued.csv"): table > 0}
        files[Path(folder, "mixed.csv")] = np.hstack([table[:, :5], table[:, 5:] > 0])
        for path, cells in files.items():
            np.savetxt(path, cells, "%.4g", ",", header=",".join("abcdefghij"), comments="")
        cases = {"`--help`": ["--help"], "A small file": ["watch", numbers]}
        if options.data.is_dir():
            cases["`stocks_452`"] = ["watch", options.data / "stocks_452/prices.csv.gz"]
            cases["`genes`"] = [
                "watch",
                options.data / "genes/drosophila.csv.gz",
                "--transpose",
                "--train",
                "30",
            ]
        for name, arguments in cases.items():
            print(f"| {name} | {np.median([run(COMMAND + arguments)[0] for _ in range(3)]):.2f} s |")
        for path in files:
            first, _ = run([*COMMAND, "watch", path], NUMBA_CACHE_DIR=str(path.with_suffix("")))
            print(f"| The first run ever, which compiles: {path.stem} | {first:.0f} s |")


def widest(options):
    with tempfile.TemporaryDirectory() as folder:
        for name, make in ("numeric", linked), ("two-valued", fair):
            np.save(path := Path(folder, "wide.npy"), make(5000, 10_000))
            taken, memory = run([*COMMAND, "watch", path, "--train", "1000", "--arl", "1e9"])
            print(f"| 10,000 {name} columns x 5,000 rows | {taken:.0f} s, {memory:.1f} GiB |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    for make, settings in KINDS.values():
        table = make(1500, 20)
        table[1200:, 1] = table[1200:, 7]
        iw.watch(table, **settings(20))
    for part in throughput, servers, hard_tables, single_rows, going_on, tracing, threads, commands, widest:
        if part.__name__.startswith(tuple(options.only.split(","))):
            part(options)


if __name__ == "__main__":
    main()
