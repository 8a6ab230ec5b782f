"""What each feature costs, through the library and the command. Prints a table of docs/benchmarks.md.

    python benchmarks/feature_speed.py [--only WORDS] [--sizes COLUMNSxROWS,...]

The tables have memory, times a minute apart, and a fault that ends. The command reads Parquet, and runs in
this process: its start is in speed.py. Figures are the CPU seconds of the library, then those of the command.
"""

import argparse
import io
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import isingwatch as iw
from isingwatch.cli.main import app

SPANS = [(start, start + 20) for start in range(700, 2900, 100)]
KNOWN = pd.DataFrame({"start": [2000], "stop": [2200]})


def table_of(columns, rows):
    shocks = np.random.default_rng(columns).standard_normal((rows, columns))
    shocks[:, 1::2] += 0.7 * shocks[:, ::2]
    table = pd.DataFrame(50 + lfilter([1], [1, -0.7], shocks, axis=0)).add_prefix("x")
    table.loc[2000:2199, "x3"] += 8
    return table.assign(time=pd.date_range("2025-01-06", periods=rows, freq="min"))


def saved_and_loaded(table):
    iw.watch(table[: len(table) // 2]).monitor.save("library.state")
    iw.Monitor.load("library.state").update(table[len(table) // 2 :])


def watching(**options):
    return partial(iw.watch, **options)


FEATURES = {
    "Watching": (iw.watch, "watch all.parquet"),
    "`period`": (watching(period="4h"), "watch all.parquet --period 4h"),
    "`every`": (watching(every="2min"), "watch all.parquet --every 2min"),
    "`given`": (watching(given=["x0"]), "watch all.parquet --given x0"),
    "`reference`": (
        lambda table: iw.watch(table[len(table) // 2 :], reference=table[: len(table) // 2]),
        "watch late.parquet --reference early.parquet",
    ),
    "`exclude`, 22 spans": (
        watching(exclude=SPANS),
        "watch all.parquet " + " ".join(f"--exclude {start}..{stop}" for start, stop in SPANS),
    ),
    "`when`": (watching(when="x1 > 47"), "watch all.parquet --when x1>47"),
    "`direction`": (watching(direction="down"), "watch all.parquet --direction down"),
    "`tolerance`": (watching(tolerance="10%"), "watch all.parquet --tolerance 10%"),
    '`adopt="never"`': (watching(adopt="never"), "watch all.parquet --adopt never"),
    "A state, saved half-way": (
        saved_and_loaded,
        "watch early.parquet --state command.state; watch late.parquet --state command.state",
    ),
    "`trace`": (watching(trace=True), "watch all.parquet --statistics trace.csv"),
    "A report": (watching(report="library.html"), "watch all.parquet --report command.html"),
    "`score`": (iw.score, "score all.parquet --output scores.parquet"),
    "`evaluate`": (
        lambda table: iw.evaluate(iw.watch(table), KNOWN),
        "evaluate all.parquet --known known.csv",
    ),
    "`segment`": (iw.segment, "segment all.parquet"),
    "`compare`": (
        lambda table: iw.compare(table[: len(table) // 2], table[len(table) // 2 :]),
        "compare early.parquet late.parquet",
    ),
}


def run_commands(lines):
    for line in lines.split(";"):
        with redirect_stdout(io.StringIO()), redirect_stderr(said := io.StringIO()):
            assert not app(line.split(), standalone_mode=False), said.getvalue()


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def costs(table, features):
    half = len(table) // 2
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, part in {"all": table, "early": table[:half], "late": table[half:]}.items():
            part.to_parquet(Path(f"{name}.parquet"), index=False)
        KNOWN.to_csv("known.csv", index=False)
        return [f"{seconds(call, table):.2f}; {seconds(run_commands, lines):.2f}" for call, lines in features]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="")
    parser.add_argument("--sizes", default="8x3000,30x30000,300x4000")
    options = parser.parse_args()
    chosen = {name: feature for name, feature in FEATURES.items() if options.only in name}
    sizes = [tuple(map(int, size.split("x"))) for size in options.sizes.split(",")]
    # Once unreported, to load the kernels.
    _, *columns = (costs(table_of(*size), chosen.values()) for size in [(8, 3000), *sizes])
    print("| Feature |", *(f"{width} columns x {rows:,} rows |" for width, rows in sizes))
    print("|---" * (1 + len(sizes)) + "|")
    for cells in zip(chosen, *columns, strict=True):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
