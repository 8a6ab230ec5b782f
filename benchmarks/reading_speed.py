"""What it costs to come in by each door, against the work that no reader can avoid.

    python benchmarks/reading_speed.py [--rows 200000] [--columns 50]

Figures are CPU time in one process, the least of three runs, on normal columns with a time and no change.
The command is called in this process, so that starting Python is not counted.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import isingwatch as iw
from isingwatch.cli.main import main as command_main

SINGLE_ROWS = 3000


def seconds(work, runs=3):
    taken = []
    for _ in range(runs):
        start = time.process_time()
        work()
        taken.append(time.process_time() - start)
    return min(taken)


def command(path, *options, runs=3):
    def run():
        sys.argv = ["isingwatch", "watch", str(path), *options, "--arl", "1e9", "--quiet"]
        try:
            command_main()
        except SystemExit as ending:
            if ending.code:
                raise

    return seconds(run, runs)


def write_csv(frame, path):
    csv.write_csv(
        pa.Table.from_pandas(frame, preserve_index=False), path, csv.WriteOptions(quoting_style="none")
    )
    return path


def files(frame, values, folder):
    stamped = frame.assign(time=frame.time.dt.strftime("%Y-%m-%d %H:%M:%S"))
    path = write_csv(stamped, folder / "table.csv")
    parse = seconds(lambda: csv.read_csv(path, csv.ReadOptions(use_threads=False)))
    floor = parse + seconds(lambda: iw.watch(values, arl=1e9))
    plain = command(path)
    print("| File | Microseconds a row | Ratio | To |\n|---|---|---|---|")

    def show(name, taken, base=plain, to="the CSV"):
        print(f"| {name} | {taken / len(frame) * 1e6:.1f} | {taken / base:.2f} | {to} |", flush=True)

    show("PyArrow's parse alone", parse, floor, "the parse plus the array's watch")
    show("CSV", plain, floor, "the parse plus the array's watch")
    for name, spelling in (("an offset", "%Y-%m-%dT%H:%M:%S+02:00"), ("the day first", "%d/%m/%Y %H:%M")):
        spelled = frame.assign(time=frame.time.dt.strftime(spelling))
        show(f"CSV, times with {name}", command(write_csv(spelled, folder / "spelled.csv")))
    with (folder / "table.jsonl").open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in stamped.to_dict("records"))
    show("JSON Lines", command(folder / "table.jsonl"))
    frame.to_parquet(folder / "table.parquet")
    show("Parquet", command(folder / "table.parquet"))
    rows, columns = values.shape
    tags = pd.Categorical.from_codes(np.tile(np.arange(columns), rows), frame.columns[1:])
    for name, skew in (("Long", 0), ("Long, with tags up to 20 s apart", np.arange(columns) * 20 // columns)):
        times = frame.time.to_numpy("M8[s]")[:, None] + np.broadcast_to(skew, columns)
        long = pd.DataFrame({"time": times.ravel(), "tag": tags, "value": values.ravel()})
        show(name, command(write_csv(long, folder / "long.csv"), "--long", "time,tag,value"))


def single_rows(frame, values):
    print("\n| One row a call | Microseconds |\n|---|---|")
    frame, untimed = frame[: 2 * SINGLE_ROWS], frame[: 2 * SINGLE_ROWS].drop(columns="time")
    stamped, later = frame.assign(time=frame.time.astype(str)), range(SINGLE_ROWS, 2 * SINGLE_ROWS)
    kinds = {
        "An array": (values, list(values[later])),
        "A dictionary": (untimed, untimed[SINGLE_ROWS:].to_dict("records")),
        "A dictionary with a time": (stamped, stamped[SINGLE_ROWS:].to_dict("records")),
        "A frame": (untimed, [untimed[row : row + 1] for row in later]),
        "A frame with a time index": (
            frame.set_index("time"),
            [frame[row : row + 1].set_index("time") for row in later],
        ),
        "A frame with a time column": (frame, [frame[row : row + 1] for row in later]),
    }
    for name, (table, rows) in kinds.items():
        taken = []
        for _ in range(3):
            monitor = iw.Monitor(arl=1e9)
            monitor.update(table[:SINGLE_ROWS])
            start = time.process_time()
            for row in rows:
                monitor.update(row)
            taken.append(time.process_time() - start)
        print(f"| {name} | {min(taken) / len(rows) * 1e6:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--only", choices=["files", "rows"])
    arguments = parser.parse_args()
    values = np.random.default_rng(0).normal(size=(arguments.rows, arguments.columns)).round(4)
    frame = pd.DataFrame(values).add_prefix("sensor_")
    frame.insert(0, "time", pd.date_range("2025-01-01", periods=len(frame), freq="min"))
    if arguments.only != "rows":
        with tempfile.TemporaryDirectory() as folder:
            files(frame, values, Path(folder))
    if arguments.only != "files":
        single_rows(frame, values)


if __name__ == "__main__":
    main()
