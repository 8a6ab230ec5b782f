"""Draws the pictures of docs/delay.md, and prints the figures that it quotes.

python benchmarks/procedure_delays.py [growth] [representatives] [choices] [inside] [default]
"""

import argparse
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
from procedure_cases import chains, with_every_coupling

import isingwatch as iw
from isingwatch.model.coins import divergence

ARLS = [1e3, 1e5, 1e7, 1e9]
COLOURS = ["#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
NEW, OLD = 0.5, 0.8
WINDOW_DESIGN = 0.4


def gain(coupling):
    """Nats per row when a fair coin takes on this coupling."""
    return float(divergence((1 + math.tanh(coupling)) / 2, 0.5))


def loss(coupling):
    """Nats per row when a coin of this coupling turns fair."""
    return math.log(math.cosh(coupling))


@dataclass(frozen=True)
class Curve:
    name: str
    model: iw.Ising
    settings: dict
    drift: float | None
    """The delay should grow by 1/drift for each unit of ln ARL. None where it grows as a power instead."""


def panels():
    forest = chains(3, 3, OLD)
    joined = forest.with_coupling(2, 3, NEW)
    added, seen = {"look_for": "added"}, math.atanh(math.tanh(NEW) * math.tanh(OLD) ** 2)
    yield (
        f"An edge of {NEW} appears",
        joined,
        [
            Curve("CuSum that knows the change", forest, {"after": joined}, gain(NEW)),
            Curve("Beta mixture", forest, added, gain(NEW)),
            Curve("GLR", forest, added | {"rule": "glr"}, gain(NEW)),
            Curve("Uniform mixture", forest, added | {"rule": "mixture"}, gain(NEW)),
            Curve(
                "Fixed window",
                forest,
                added | {"rule": "window", "clamp": WINDOW_DESIGN},
                gain(WINDOW_DESIGN),
            ),
            Curve("Centres only", forest, {"representatives": "centres"}, gain(seen)),
            Curve("Run", forest, added | {"rule": "run"}, None),
        ],
    )
    twice = joined.with_coupling(5, 6, -NEW)
    yield (
        f"Two edges of {NEW} appear",
        twice,
        [
            Curve("CuSum that knows the change", forest, {"after": twice}, 2 * gain(NEW)),
            Curve("GLR, up to 2 edges", forest, added | {"max_edges": 2}, 2 * gain(NEW)),
            Curve("GLR, one edge", forest, added | {"rule": "glr"}, gain(NEW)),
        ],
    )
    cut, bounded, removed = (
        forest.without_edge(3, 4),
        with_every_coupling(forest, (0.6, 1.2)),
        {"look_for": "removed"},
    )
    path = math.atanh(math.tanh(OLD) ** 2)
    yield (
        f"An edge of {OLD} vanishes",
        cut,
        [
            Curve("CuSum that knows the change", forest, {"after": cut}, loss(OLD)),
            Curve("CuSum on every edge", forest, removed, loss(OLD)),
            Curve("Mei, bounds 0.6 to 1.2", bounded, removed, loss(0.6)),
            Curve("Mei, at least 0.6", with_every_coupling(forest, (0.6, None)), removed, loss(0.6)),
            Curve("Least favourable, bound 0.6", bounded, {"rule": "least-favourable"}, loss(0.6)),
            Curve("CuSum, fewest pairs", forest, {"representatives": "fewest"}, loss(path)),
        ],
    )
    loopy = iw.Ising(5, {(0, 1): 0.5, (1, 2): 0.6, (0, 2): 0.9, (2, 3): -0.4, (3, 4): 0.7}, {0: 0.3, 3: 0.4})
    linked = loopy.with_coupling(0, 4, -NEW)
    drift = float(divergence(linked.pair_probability(0, 4), loopy.pair_probability(0, 4)))
    yield (
        f"An edge of {-NEW} appears among loops and fields",
        linked,
        [
            Curve("CuSum that knows the change", loopy, {"after": linked}, drift),
            Curve("Beta mixture, any change", loopy, {}, drift),
            Curve("GLR on the non-edges", loopy, added | {"rule": "glr"}, drift),
        ],
    )


def measure(curve, changed, arl, runs):
    settings = curve.settings | {"arl": arl}
    found = iw.simulate_run_lengths(curve.model, changed, law=changed, runs=runs, progress=False, **settings)
    return math.log(iw.calibrate(curve.model, **settings).arl), found.mean, found.standard_error


def draw_growth(folder, runs):
    figure, grid = plt.subplots(2, 2, figsize=(11, 9.5), layout="constrained")
    print(
        "| Change | Procedure | Delay at `arl=1e5` | Slope measured | Slope predicted |"
        "\n|---|---|---|---|---|"
    )
    for axes, (title, changed, curves) in zip(grid.flat, panels(), strict=True):
        for curve, colour, marker in zip(curves, COLOURS, "os^vDPX", strict=False):
            logs, delays, errors = np.array([measure(curve, changed, arl, runs) for arl in ARLS]).T
            axes.errorbar(logs, delays, errors, color=colour, marker=marker, markersize=4, label=curve.name)
            if curve.drift:
                axes.plot(logs, delays[0] + (logs - logs[0]) / curve.drift, color=colour, linestyle=":")
            slopes = (
                f"{np.polyfit(logs, delays, 1)[0]:.1f} | {1 / curve.drift:.1f}"
                if curve.drift
                else "| a power"
            )
            print(f"| {title} | {curve.name} | {delays[1]:,.0f} ± {errors[1]:.0f} | {slopes} |", flush=True)
        axes.set(title=title, xlabel="ln ARL", ylabel="Mean delay (rows)")
        axes.set_ylim(0, min(axes.get_ylim()[1], 450))
        axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    figure.savefig(folder / "delay_growth.png", dpi=110)


def representative_costs(length, coupling):
    """The delays of representatives at their worst edge, as multiples of the delay with every node read."""
    model = chains(2, length, coupling)
    seen = math.atanh(math.tanh(1.0) * math.tanh(coupling) ** (length - 1))
    delays = [
        iw.calibrate(model, representatives="centres", change=seen).delay,
        iw.calibrate(model, look_for="added", change=1.0).delay,
        iw.calibrate(model, representatives="centre-to-leaf").delay,
        iw.calibrate(model, look_for="removed").delay,
    ]
    return delays[0] / delays[1], delays[2] / delays[3]


def draw_representatives(folder):
    figure, (added, removed) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", sharey=True)
    depths = np.arange(1, 5)
    print("\n| Coupling | Depth | Added: centres | Removed: centre to leaf |\n|---|---|---|---|")
    for coupling, colour, marker in zip((0.8, 1.2, 2.0), COLOURS[1:], "s^v", strict=False):
        costs = np.array([representative_costs(2 * depth + 1, coupling) for depth in depths.tolist()])
        strength = math.tanh(coupling)
        predicted = [
            [gain(1.0) / gain(math.atanh(math.tanh(1.0) * strength ** (2 * depth))) for depth in depths],
            [loss(coupling) / loss(math.atanh(strength**depth)) for depth in depths],
        ]
        for axes, measured, theory in zip((added, removed), costs.T, predicted, strict=True):
            axes.semilogy(depths, measured, color=colour, marker=marker, label=f"Couplings of {coupling}")
            axes.semilogy(depths, theory, color=colour, linestyle=":")
        for depth, (adding, removing) in zip(depths, costs, strict=True):
            print(f"| {coupling} | {depth} | {adding:.1f} | {removing:.1f} |", flush=True)
    added.set(title="An edge of 1 joins two leaves: centres", ylabel="Delay / delay with every node read")
    removed.set(title="An edge vanishes: centre-to-leaf pairs")
    for axes in (added, removed):
        axes.set(xlabel="Edges from centre to leaf", xticks=depths)
    added.legend()
    figure.savefig(folder / "delay_representatives.png", dpi=110)


def slowest(model, changes, runs, **settings):
    """Every change is screened with a few runs, and the slowest three are measured afresh."""
    settings |= {"arl": 1e7, "progress": False}
    changes = sorted(
        changes, key=lambda changed: iw.simulate_run_lengths(model, changed, runs=20, **settings).mean
    )
    found = [
        iw.simulate_run_lengths(model, changed, runs=runs, seed=1, **settings) for changed in changes[-3:]
    ]
    worst = max(found, key=lambda each: each.mean)
    return f"{worst.mean:,.0f} ± {worst.standard_error:.0f}"


def print_choices(runs):
    """The worst-case delay for every choice of representative in a chain, and for three sets of pairs."""
    print("\n| Couplings along the chain | Node 0 | Node 1 | Node 2 | Node 3 | Node 4 | Centre |")
    for couplings in (1.0, 1.0, 1.0, 1.0), (0.5, 1.2, 1.2, 1.2):
        model = iw.Ising(6, {(node, node + 1): coupling for node, coupling in enumerate(couplings)})
        changes = [model.with_coupling(node, 5, 1.0) for node in range(5)]
        cells = [slowest(model, changes, runs, representatives=[node, 5]) for node in range(5)]
        print(
            f"| {couplings} | {' | '.join(cells)} | {iw.plan(model).option('centres').nodes[0]} |", flush=True
        )
    hub = iw.Ising(9, dict.fromkeys([(0, 1), (1, 2), (2, 3), (0, 4), (4, 5), (5, 6), (0, 7), (0, 8)], OLD))
    for pairs in "centre-to-leaf", "fewest", [(1, 3), (4, 6), (1, 7), (4, 8)]:
        changes = [hub.without_edge(*edge) for edge in hub.couplings]
        print(f"| {pairs} | {slowest(hub, changes, runs, representatives=pairs)} |", flush=True)


def print_inside(runs):
    """What watching the pairs inside components costs an edge between them. Both see the same rows."""
    print("\n| Model | Between, forest only | Between | Inside, 1.0 |")
    tree = iw.Ising(32, {(node // 2, node): 0.6 for node in range(1, 31)})
    for name, truth, between, inside, is_known in [
        ("Three chains of 3", chains(3, 3, OLD), (2, 3), (0, 2), True),
        ("Four chains of 8", chains(4, 8, OLD), (7, 8), (0, 7), True),
        ("A tree of 31 and a lone node", tree, (30, 31), (16, 30), True),
        ("Four chains of 8, weights unknown", chains(4, 8, OLD), (7, 8), (0, 7), False),
    ]:
        model = truth if is_known else with_every_coupling(truth, None)
        measure = partial(
            iw.simulate_run_lengths, model, law=truth, look_for="added", change_row=600, runs=runs
        )
        joined = truth.with_coupling(*between, NEW)
        with mock.patch("isingwatch.known.choosing.MOST_INNER_PAIRS", 0):
            # A hair's difference in the ARL keeps the two apart in the cache of procedures.
            found = [measure(joined, arl=10_000.01)]
        found += [measure(joined), measure(truth.with_coupling(*inside, 1.0))]
        print(
            f"| {name} | {' | '.join(f'{each.mean:.1f} ± {each.standard_error:.1f}' for each in found)} |",
            flush=True,
        )


def print_default_against_glr(runs):
    model = iw.Ising(20)
    print("\n| New coupling | Beta mixture | GLR |\n|---|---|---|")
    for coupling in (0.25, 0.5, 1.0):
        changed, settings = model.with_coupling(3, 7, coupling), {"look_for": "added", "arl": 2000}
        found = [
            iw.simulate_run_lengths(
                model, changed, change_row=500, runs=runs, rule=rule, progress=False, **settings
            )
            for rule in ("beta", "glr")
        ]
        print(
            f"| {coupling} | "
            + " | ".join(f"{each.mean:.1f} ± {each.standard_error:.1f}" for each in found)
            + " |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("parts", nargs="*")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    parts = {
        "growth": partial(draw_growth, options.folder, options.runs),
        "representatives": partial(draw_representatives, options.folder),
        "choices": partial(print_choices, options.runs),
        "inside": partial(print_inside, 3 * options.runs),
        "default": partial(print_default_against_glr, 6 * options.runs),
    }
    for part in options.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
