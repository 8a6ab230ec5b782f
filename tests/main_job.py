"""The product's main job, through each of its dependencies and none of its extras. `make lowest` runs it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
from pyarrow import csv, parquet

import isingwatch as iw


def command(*arguments):
    return subprocess.check_output([sys.executable, "-m", "isingwatch", *map(str, arguments)], text=True)


def main(folder):
    values = np.random.default_rng(0).standard_normal((1200, 4))
    values[800:, 3] = (values[800:, 3] + 2 * values[800:, 0]) / 5**0.5
    seconds = 1_700_000_000 + np.arange(len(values))
    times = pyarrow.array(seconds * 10**9 + 1, pyarrow.timestamp("ns", "UTC"))
    columns = dict(zip("abcd", values.T, strict=True))
    parquet.write_table(pyarrow.table({"time": times, **columns}), folder / "zoned.parquet")
    csv.write_csv(pyarrow.table({"time": seconds, **columns}), folder / "wide.csv")
    by_node = {
        "time": np.tile(seconds, 4),
        "tag": np.repeat(list("abcd"), len(values)),
        "value": values.T.ravel(),
    }
    csv.write_csv(pyarrow.table(by_node), folder / "long.csv")
    book = openpyxl.Workbook()
    for row in [list("abcd"), *values.tolist()]:
        book.active.append(row)
    book.save(folder / "book.xlsx")

    for arguments in (
        [folder / "zoned.parquet", "--report", folder / "page.html"],
        [folder / "wide.csv", "--state", folder / "state"],
        [folder / "long.csv", "--long", "time,tag,value"],
        [folder / "book.xlsx"],
    ):
        alarm = json.loads(command("watch", *arguments, "--arl", 1e6, "--json", "--quiet", "--first"))
        assert set(alarm["changes"][0]["nodes"]) == {"a", "d"}, arguments
    assert "--train" in command("watch", "--help")
    assert iw.fit(values[800:]).to_networkx().has_edge(0, 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
    print("The main job works.")
