"""What `--report` adds to the run time of `isingwatch watch`, and the size of the page.

python benchmarks/report_cost.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import isingwatch as iw

REPEATS = 2
# Nodes, rows, and the kind of table: two-valued with a "given" or a "learned" model, "numbers", "quiet"
# numbers, for which the page makes trials, or a "fleet" of units with 2,000 rows of numbers each.
CASES = [
    (20, 5_000, "learned"),
    (452, 1_500, "learned"),
    (200, 100_000, "learned"),
    (20, 1_000_000, "learned"),
    (100, 200_000, "given"),
    (20, 100_000, "numbers"),
    (200, 10_000, "numbers"),
    (1000, 2_000, "numbers"),
    (200, 10_000, "quiet"),
    (20, 200_000, "fleet"),
]


def seconds(*arguments):
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "isingwatch", "watch", *map(str, arguments)], check=True, capture_output=True
    )
    return time.perf_counter() - began


def main():
    print("| Nodes | Rows | Model | Plain, s | With report, s | Ratio | Page, MB |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        table, page, model_file = (Path(folder, name) for name in ("table.npy", "page.html", "model.json"))
        for nodes, rows, kind in CASES:
            model = iw.Ising(nodes, {(node, node + 1): 0.5 for node in range(nodes - 1) if node % 5 != 4})
            changed = model if kind == "quiet" else model.with_coupling(2, 12, 0.8)
            cells = np.vstack([model.sample(rows // 2, 0), changed.sample(rows // 2, 1)])
            if kind in ("numbers", "quiet", "fleet"):
                cells = cells + np.random.default_rng(0).standard_normal(cells.shape)
            if kind == "fleet":
                cells = np.column_stack([cells, np.arange(rows) % (rows // 2000)])
            np.save(table, cells)
            model.save(model_file)
            options = {
                "given": ["--model", model_file, "--arl", 1e6],
                "quiet": ["--arl", 1e9],
                "fleet": ["--by", nodes],
            }
            arguments = [table, *options.get(kind, [])]
            plain, reported = (
                min(seconds(*arguments, *extra) for _ in range(REPEATS)) for extra in ([], ["--report", page])
            )
            print(
                f"| {nodes} | {rows:,} | {kind} | {plain:.1f} | {reported:.1f} "
                f"| {reported / plain:.2f} | {page.stat().st_size / 1e6:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
