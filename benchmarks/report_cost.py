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
# Nodes, rows, and the kind of table: two-valued with a "given" or a "learned" model, or "numbers".
CASES = [
    (20, 5_000, "learned"),
    (452, 1_500, "learned"),
    (200, 100_000, "learned"),
    (20, 1_000_000, "learned"),
    (100, 200_000, "given"),
    (20, 100_000, "numbers"),
    (200, 10_000, "numbers"),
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
            changed = model.with_coupling(2, 12, 0.8)
            cells = np.vstack([model.sample(rows // 2, 0), changed.sample(rows // 2, 1)])
            if kind == "numbers":
                cells = cells + np.random.default_rng(0).standard_normal(cells.shape)
            np.save(table, cells)
            model.save(model_file)
            arguments = [table, "--model", model_file, "--arl", 1e6] if kind == "given" else [table]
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
