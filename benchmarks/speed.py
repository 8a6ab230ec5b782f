"""Speed and memory, beside the peers in the same run. Prints the tables of docs/benchmarks.md.

python benchmarks/speed.py [--data FOLDER] [--only NAME,NAME]

Rows are fair nodes with no change, and `arl` is 1e9. Packing and calibration are timed; compiling is not.
For the figures without AVX-512, set NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES="" and NUMBA_CACHE_DIR.
"""

import argparse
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

import isingwatch as iw
from isingwatch.core.bits import pack
from isingwatch.core.compiling import popcount
from isingwatch.learned.signs.scan import thresholds as calibration

COMMAND = [sys.executable, "-m", "isingwatch"]


def fair(rows, nodes, missing=0.0):
    rng = np.random.default_rng(0)
    table = 2 * rng.integers(0, 2, (rows, nodes), np.int8) - 1
    if missing:
        table = table.astype(np.float32)
        table[rng.random(table.shape, np.float32) < missing] = np.nan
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

    return seconds(work) * 1e9 / (rows * nodes * (nodes - 1) / 2)


@numba.njit
def count_disagreements(words):
    total = np.uint64(0)
    for word in range(words.shape[0]):
        for left in range(words.shape[1]):
            for right in range(np.uint64(left + 1), np.uint64(words.shape[1])):
                total += popcount(words[word, left] ^ words[word, right])
    return total


def throughput(options):
    import focus_cpt

    coins = peers.products(fair(4000, 50))[0]
    words = pack(fair(100_000, 1000))[0]
    others = {
        "`gridcp`, 50 nodes": (lambda: peers.Grid(1e9).first_alarm(coins), coins.size),
        "ADWIN, 50 nodes": (lambda: peers.Adwin(1e-12).first_alarm(coins), coins.size),
        "`focus-cpt`, 50 coins": (
            lambda: [
                focus_cpt.focus_offline(coin, np.inf, "univariate", "bernoulli", theta0=0.5)
                for coin in coins.T[:50].copy()
            ],
            50 * len(coins),
        ),
        "XOR and popcount alone, 1,000 nodes": (lambda: count_disagreements(words), 499_500 * 100_000),
    }
    costs = {name: seconds(work) * 1e9 / size for name, (work, size) in others.items()}
    for name, table, settings in [
        ("Exact GLR, known baseline, 1,000 nodes x 100,000 rows", fair(100_000, 1000), exact_glr),
        ("Default monitor, the same size", fair(100_000, 1000), learned),
        ("The same, 5% missing", fair(100_000, 1000, 0.05), learned),
        ("Default monitor, 200 nodes x 200,000 rows", fair(200_000, 200), learned),
        ("Default monitor, 50 nodes x 100,000 rows", fair(100_000, 50), learned),
        ("Default monitor, 50 nodes x 1,000,000 rows", fair(1_000_000, 50), learned),
    ]:
        costs[name] = nanoseconds(table, settings)
    print("| Work | ns per pair and row | Times `gridcp` |\n|---|---|---|")
    for name, cost in costs.items():
        print(f"| {name} | {cost:.3g} | {costs['`gridcp`, 50 nodes'] / cost:,.4g} |")


def single_rows(options):
    for name, settings in ("Default monitor", learned), ("Exact GLR", exact_glr):
        for nodes, rows in (50, 20_000), (1000, 4000):
            table, monitor = fair(1000 + rows, nodes), iw.Monitor(**settings(nodes))
            monitor.update(table[:1000])
            start = time.process_time()
            for row in table[1000:]:
                monitor.update(row)
            cost = (time.process_time() - start) / rows
            print(f"| {name}, one row per call, {nodes:,} nodes | {cost * 1e6:,.0f} µs |")


def going_on(options):
    """From the row of the alarm until watching is under way again."""
    model = iw.Ising(50)
    table = np.vstack([model.sample(3000, 1), model.with_coupling(3, 7, 0.6).sample(1500, 2)])
    for name, settings in ("Default monitor", learned), ("Exact GLR", exact_glr):
        row, taken = iw.watch(table, **settings(50))[0].row, []
        for _ in range(3):
            monitor = iw.Monitor(**settings(50))
            monitor.update(table[:row])
            taken.append(seconds(lambda: monitor.update(table[row : row + 400]), repeats=1))  # noqa: B023
        print(f"| {name}, going on after an alarm, 50 nodes | {np.median(taken) * 1e3:.0f} ms |")
    table = fair(1001, 100)
    training = seconds(lambda: iw.watch(table, **learned(100)))
    print(f"| Training and threshold, 100 nodes | {training * 1e3:.0f} ms |")


def threads(options):
    table = fair(100_000, 1000)
    for name, settings in ("Default monitor", learned), ("Exact GLR", exact_glr):
        # In turns, and the best of five each: other work on the host slows two threads more than one.
        taken = [
            seconds(partial(iw.watch, table, threads=count, **settings(1000)), time.perf_counter, 1)
            for count in (1, 2) * 5
        ]
        one, two = min(taken[::2]), min(taken[1::2])
        print(f"| {name}, two threads against one, 1,000 nodes | {one / two:.2f} times |")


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
        small, wide = Path(folder, "small.csv"), Path(folder, "wide.npy")
        changed = np.vstack([fair(1500, 10), iw.Ising(10, {(1, 2): 1.0}).sample(500, 1)])
        np.savetxt(small, changed, "%d", ",", header=",".join("abcdefghij"), comments="")
        cases = {"`--help`": ["--help"], "A small file": ["watch", small]}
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
        first, _ = run([*COMMAND, "watch", small], NUMBA_CACHE_DIR=folder)
        print(f"| The first run ever, which compiles | {first:.0f} s |")
        np.save(wide, fair(5000, 10_000))
        taken, memory = run([*COMMAND, "watch", wide, "--train", "1000", "--arl", "1e9"])
        print(f"| 10,000 nodes x 5,000 rows | {taken:.0f} s, {memory:.1f} GiB |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    for settings in learned, exact_glr:
        iw.watch(fair(1500, 20), **settings(20))
    for part in throughput, single_rows, going_on, threads, commands:
        if part.__name__.startswith(tuple(options.only.split(","))):
            part(options)


if __name__ == "__main__":
    main()
