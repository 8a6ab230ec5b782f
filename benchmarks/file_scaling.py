"""How the time and the memory of `isingwatch watch` grow with the rows, for each way that rows can come.

    python benchmarks/file_scaling.py                          # 1,000,000 rows against 100,000
    python benchmarks/file_scaling.py --rows 10000000 pipe     # ten million rows through a pipe

Each run is a process of its own, on 8 fair signals with no change in them. The time of a run on a
tiny file is taken off, so that the ratio is that of the work on the rows.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SIGNALS = 8
TINY = 2000
FORMS = {
    "csv": ("table.csv", []),
    "gzip": ("table.csv.gz", []),
    "newest-first": ("table.csv", []),
    "parquet": ("table.parquet", []),
    "npy": ("table.npy", []),
    "long": ("table.csv", ["--long", "time,variable,value"]),
    "long-by-node": ("table.csv", ["--long", "time,variable,value"]),
    "events": ("table.csv", ["--events", "time,variable", "--bin", "1"]),
    "pipe": ("table.csv", []),
}


def write(form, path, rows):
    import numpy as np
    import pandas as pd

    values = np.random.default_rng(0).integers(0, 2, (rows, SIGNALS), np.int8)
    table = pd.DataFrame(values, columns=[f"s{i}" for i in range(SIGNALS)]).rename_axis("time").reset_index()
    if form in ("long", "long-by-node", "events"):
        table = table.melt("time")
        table = table if form == "long-by-node" else table.sort_values("time", kind="stable")
        table = table[table.value > 0] if form == "events" else table
    if form == "npy":
        np.save(path, values)
    elif form == "parquet":
        table.to_parquet(path, row_group_size=100_000)
    else:
        table[:: -1 if form == "newest-first" else 1].to_csv(path, index=False)


def measure(form, rows):
    """CPU seconds and peak megabytes."""
    name, options = FORMS[form]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        # A child inherits its parent's peak memory, so this process must never hold the table.
        writer = multiprocessing.Process(target=write, args=(form, path, rows))
        writer.start()
        writer.join()
        if form == "pipe":
            options = ["--state", f"{path}.state"]
        command = [sys.executable, "-m", "isingwatch", "watch", "-" if form == "pipe" else path, *options]
        with path.open("rb") as stream:
            process = subprocess.Popen([*command, "--arl", "1e9", "--quiet", "--json"], stdin=stream)
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"the run on {form} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("forms", nargs="*", metavar="FORM", help=", ".join(FORMS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    few, many = arguments.rows // 10, arguments.rows
    measure("csv", few)  # Compiles, if that is still to do.
    print(f"| Input | CPU s, {few:,} rows | CPU s, {many:,} | Ratio | Peak MB, {few:,} | Peak MB, {many:,} |")
    print("|---|---|---|---|---|---|")
    for form in arguments.forms or FORMS:
        start = measure(form, TINY)[0]
        (short, small), (long, large) = measure(form, few), measure(form, many)
        short, long = short - start, long - start
        print(
            f"| {form} | {short:.1f} | {long:.1f} | {long / short:.1f} | {small:.0f} | {large:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
