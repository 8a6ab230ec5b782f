"""How soon the default monitor finds each kind of change, and how truly it tells what changed.

python benchmarks/delays.py [--runs N] [--only NAME,NAME]
"""

import argparse
from collections import namedtuple

import numpy as np
import scenarios

import isingwatch as iw

CHANGE_ROW, ROWS = 1200, 6000

Found = namedtuple("Found", "delay error right kind_right covered")


def shifted(rng, rows, after):
    """Chains of numeric columns; the mean of column 12 moves by half a standard deviation."""
    values = rng.standard_normal((rows, scenarios.NODES))
    for left, right in scenarios.CHAINS:
        values[:, right] = 0.8 * values[:, left] + 0.6 * values[:, right]
    values[:, 12] += 0.5 * after
    return values


def biased_shift(rng, rows, after):
    """Independent nodes that are up 80% of the time; node 12 drops to 60%."""
    rates = np.full(scenarios.NODES, 0.8)
    rates[12] = 0.6 if after else 0.8
    return rng.random((rows, scenarios.NODES)) < rates


# The law, settings, and the scope, nodes and kind that are right.
CASES = {
    "added": (scenarios.added, {}, "edge", (7, 15), "added"),
    "removed": (scenarios.removed, {}, "edge", (11, 12), "removed"),
    "node": (scenarios.node, {}, "node", (4,), "removed"),
    "network": (scenarios.network, {}, "network", None, None),
    "sparse": (scenarios.sparse, {}, "edge", (3, 9), "added"),
    "shifted, linked": (shifted, {}, "node", (12,), "shifted"),
    "shifted, biased": (biased_shift, {}, "node", (12,), "shifted"),
    "added, `shifts=False`": (scenarios.added, {"shifts": False}, "edge", (7, 15), "added"),
}


def measure(law, settings, scope, nodes, kind, runs):
    delays, right, kinds, covered = [], [], [], []
    seed = 0
    while len(delays) < runs:
        seed += 1
        table = scenarios.table(law, np.random.default_rng(seed), CHANGE_ROW, ROWS)
        alarms = iw.watch(table, train=1000, arl=5000, first=True, **settings)
        if not alarms:
            delays.append(ROWS - CHANGE_ROW)
        elif (alarm := alarms[0]).row >= CHANGE_ROW:
            delays.append(alarm.row - CHANGE_ROW + 1)
            right.append(alarm.scope == scope and nodes in (None, alarm.changes[0].nodes))
            covered.append(alarm.change_interval[0] <= CHANGE_ROW <= alarm.change_interval[1])
            if right[-1] and kind:
                kinds.append(alarm.changes[0].kind == kind)
    shares = [np.mean(flags) if flags else None for flags in (right, kinds, covered)]
    return Found(np.mean(delays), np.std(delays) / np.sqrt(runs), *shares)


def one_alarm_each(runs):
    counts = []
    for seed in range(runs):
        alarms = iw.watch(scenarios.five_changes(np.random.default_rng(seed)), train=1000, arl=100_000)
        counts.extend(np.bincount([alarm.row // 1500 for alarm in alarms], minlength=6)[1:])
    return np.mean(np.equal(counts, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    wanted = tuple(options.only.split(","))
    print("| Change | Mean delay | Scope and nodes right | Of those, kind right | Interval covers |")
    print("|---|---|---|---|---|")
    for name, case in CASES.items():
        if name.startswith(wanted):
            delay, error, *shares = measure(*case, options.runs)
            cells = ["" if share is None else f"{share:.0%}" for share in shares]
            print(f"| {name} | {delay:.1f} ± {error:.1f} |", " | ".join(cells), "|", flush=True)
    if "five".startswith(wanted):
        print(f"Five changes: {one_alarm_each(options.runs // 5):.0%} get exactly one alarm.")


if __name__ == "__main__":
    main()
