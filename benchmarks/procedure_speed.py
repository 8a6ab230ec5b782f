"""CPU time with known models: calibration, the several-edge rule, and going on after an alarm.

python benchmarks/procedure_speed.py
"""

import time

import numpy as np
from procedure_cases import chains, with_every_coupling

import isingwatch as iw


def seconds(work, *arguments, **settings):
    start = time.process_time()
    work(*arguments, **settings)
    return time.process_time() - start


def questions(side):
    """Models of `side` squared nodes, with the settings that make calibration hardest."""
    rng, nodes = np.random.default_rng(0), side**2
    links = [(n, n + 1) for n in range(nodes) if (n + 1) % side] + [
        (n, n + side) for n in range(nodes - side)
    ]
    grid = iw.Ising(nodes, {link: rng.uniform(0.1, 0.5) for link in links})
    tree = iw.Ising(nodes, {(int(rng.integers(node)), node): rng.uniform(0.1, 2) for node in range(1, nodes)})
    return {
        "unlinked": (iw.Ising(nodes), {}),
        "grid": (grid, {}),
        "grid, removed": (grid, {"look_for": "removed"}),
        "tree": (tree, {}),
        "two chains at 2.5": (chains(2, nodes // 2, 2.5), {}),
        "Mei": (with_every_coupling(tree, (0.3, 1.0)), {"look_for": "removed"}),
        "up to 3 edges": (iw.Ising(nodes), {"look_for": "added", "max_edges": 3}),
        "up to 3 edges, linked": (chains(side, side, 1.0), {"look_for": "added", "max_edges": 3}),
        "up to 8 edges": (iw.Ising(nodes), {"look_for": "added", "max_edges": 8}),
    }


def main():
    # Small questions of each kind come first, so that compilation is not timed.
    for model, settings in questions(2).values():
        iw.watch(np.ones((300, 4)), model, arl=100, **settings)
        iw.calibrate(model, arl=1000, **settings)
    for name, (model, settings) in questions(10).items():
        times = [seconds(iw.calibrate, model, arl=arl, **settings) for arl in (1e3, 1e9)]
        print(f"Calibrating 100 nodes, {name}: {times[0]:.1f} s at an ARL of 1e3, {times[1]:.1f} s at 1e9")

    rows = iw.Ising(100).sample(20_000, 1)
    monitor = iw.Monitor(iw.Ising(100), look_for="added", max_edges=3, arl=1e9)
    print(f"Up to 3 edges among 100 nodes: {len(rows) / seconds(monitor.update, rows):,.0f} rows a second")

    model = chains(10, 5, 0.8)
    # A median, since the first alarm of a process also loads kernels.
    slowest = []
    for link in (4, 5), (14, 25), (9, 30), (24, 45), (34, 35):
        monitor = iw.Monitor(model, arl=1e9)
        monitor.update(model.sample(2000, 1))
        rows = model.with_coupling(*link, 1.0).sample(120, 2)
        slowest.append(max(seconds(monitor.update, row) for row in rows))
    print(f"The row that alarms, at 50 nodes: {1000 * np.median(slowest):.0f} ms")


if __name__ == "__main__":
    main()
