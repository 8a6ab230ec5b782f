"""A second change soon after a first: how often it is named within 600 rows, and its median delay.

python benchmarks/second_changes.py [--runs N] [--only "NAME;NAME"]
"""

import argparse

import numpy as np

import isingwatch as iw

TRAIN, FIRST, ROWS, COLUMNS = 1000, 1200, 600, 12
GAPS = 0, 10, 30, 100, 400


def link(follower, leader):
    def change(table, rng):
        table[:, follower] = 0.8 * table[:, leader] + 0.6 * table[:, follower]

    return change, lambda alarm: any(set(each.nodes) == {follower, leader} for each in alarm.changes)


def level(column):
    def change(table, rng):
        table[:, column] += 2

    return change, lambda alarm: any(column in each.nodes for each in alarm.changes)


def tighten(table, rng):
    table[:] = 0.7 * table + 0.71 * rng.standard_normal((len(table), 1))


NETWORK = tighten, lambda alarm: alarm.scope == "network"
CASES = {
    "link, link": (link(4, 5), link(7, 8)),
    "level, link": (level(4), link(7, 8)),
    "link, level": (link(4, 5), level(7)),
    "level, a neighbour's level": (level(0), level(1)),
    "network, link": (NETWORK, link(7, 8)),
    "network, level": (NETWORK, level(7)),
    "link, network": (link(4, 5), NETWORK),
}


def delay(first, second, gap, two_valued, seed):
    """Of the first alarm that names the second change. Columns 0 and 1 are always linked."""
    rng = np.random.default_rng([11, seed])
    table = rng.standard_normal((FIRST + gap + ROWS, COLUMNS))
    table[:, 1] = 0.6 * table[:, 0] + 0.8 * table[:, 1]
    if first:
        first[0](table[FIRST:], rng)
    second[0](table[FIRST + gap :], rng)
    alarms = iw.watch(table > 0 if two_valued else table, train=TRAIN, arl=100_000)
    rows = [alarm.row for alarm in alarms if alarm.resolves is None and second[1](alarm)]
    return min((row + 1 - FIRST - gap for row in rows if row >= FIRST + gap), default=ROWS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    print("| Columns | First, second | Delay alone |", *(f"{gap} rows later |" for gap in GAPS))
    print("|---" * (3 + len(GAPS)) + "|")
    for two_valued in False, True:
        for name, (first, second) in CASES.items():
            if not any(
                part in f"{'signs' if two_valued else 'numbers'} {name}" for part in options.only.split(";")
            ):
                continue
            alone = np.mean([delay(None, second, 0, two_valued, seed) for seed in range(options.runs)])
            cells = []
            for gap in GAPS:
                found = np.array(
                    [delay(first, second, gap, two_valued, seed) for seed in range(options.runs)]
                )
                cells.append(f"{np.mean(found < ROWS):.0%}, {np.median(found):.0f} |")
            print(
                f"| {'Two-valued' if two_valued else 'Numbers'} | {name} | {alone:.0f} |", *cells, flush=True
            )


if __name__ == "__main__":
    main()
