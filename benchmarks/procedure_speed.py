"""CPU time with known models: calibration, several edges, going on after an alarm, and a user's score.

python benchmarks/procedure_speed.py [built-in] [own-score]
"""

import sys
import time
from functools import partial

import numpy as np
from procedure_cases import chains, with_every_coupling
from procedure_scores import glr, jeffreys, powers_of_two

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


def built_in():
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


def own_score():
    """Each figure is CPU time as a multiple of that of `rule="glr"`, on 50 nodes."""
    rng = np.random.default_rng(0)
    models = {
        "unlinked": iw.Ising(50),
        "10 chains": chains(10, 5, 0.8),
        "a random tree": iw.Ising(
            50, {(int(rng.integers(n)), n): rng.uniform(0.2, 1.2) for n in range(1, 50)}
        ),
    }
    for rule in "glr", glr:
        iw.watch(np.ones((300, 4)), chains(2, 2, 0.8), rule=rule, arl=1000)
    print("| Model | Score | Calibrating and watching | Watching again | A row at a time |")
    for name, model in models.items():
        table = model.sample(200_000, 1)

        def costs(rule, model=model, table=table):
            make = partial(iw.Monitor, model, rule=rule, arl=1e7)
            first, *again = (seconds(lambda: make().update(table)) for _ in range(4))
            return np.array([first, min(again), seconds(list, map(make().update, table[:20_000]))])

        base = costs("glr")
        for score in glr, jeffreys, powers_of_two:
            # A new function each time, so that nothing is remembered of the score.
            ratios = " | ".join(f"{ratio:.1f}" for ratio in costs(partial(score)) / base)
            print(f"| {name} | {score.__name__} | {ratios} |", flush=True)


if __name__ == "__main__":
    parts = {"built-in": built_in, "own-score": own_score}
    for part in sys.argv[1:] or parts:
        parts[part]()
