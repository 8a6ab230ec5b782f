"""A second change soon after a first, and faults that end. Prints the tables of docs/benchmarks.md.

python benchmarks/second_changes.py [--runs N] [--only KIND,KIND]
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import isingwatch as iw

TRAIN, ARL, START, ROWS, COLUMNS = 1000, 100_000, 1200, 500, 15
GAPS, LENGTHS = (5, 30, 120), (250, 1500)
KINDS = "numbers", "slow", "two-valued"


class Change(NamedTuple):
    alter: Callable
    nodes: set
    """Those that a right answer names; none for the whole network."""
    is_of_readings: bool = False
    """Otherwise a slow column's memory comes after it."""

    def is_named(self, alarm):
        if not self.nodes:
            return alarm.scope == "network"
        return any(self.nodes <= set(each.nodes) for each in alarm.changes)


def link(follower, leader):
    def alter(table, rng):
        table[:, follower] = 0.8 * table[:, leader] + 0.6 * table[:, follower]

    return Change(alter, {follower, leader})


def cut(column):
    def alter(table, rng):
        table[:, column] = rng.standard_normal(len(table))

    return Change(alter, {column})


def reading(column, level=0.0, noise=0.0, kept=1.0):
    def alter(table, rng):
        table[:, column] = kept * table[:, column] + level + noise * rng.standard_normal(len(table))

    return Change(alter, {column}, is_of_readings=True)


def network(own, common):
    def alter(table, rng):
        table[:] = own * table + common * rng.standard_normal((len(table), 1))

    return Change(alter, set())


FIRST = {
    "link": link(2, 5),
    "cut": cut(2),
    "level": reading(1, level=2),
    "noise": reading(1, noise=2),
    "stuck": reading(1, level=0.5, kept=0),
    "tighter": network(0.71, 0.7),
    "louder": network(2, 0),
}
SECOND = {
    "link": link(8, 11),
    "cut": cut(10),
    "level": reading(7, level=2),
    "noise": reading(7, noise=2),
    "tighter": network(0.71, 0.7),
    "a neighbour's level": reading(2, level=2),
}


def alarms_on(kind, rows, spells, seed):
    """`spells` are (change, start, stop). The columns are linked in chains of three."""
    rng = np.random.default_rng([11, seed])
    table = rng.standard_normal((rows, COLUMNS))
    for place in 1, 2:
        table[:, place::3] = 0.6 * table[:, place - 1 :: 3] + 0.8 * table[:, place::3]
    for of_readings in False, True:
        if of_readings and kind == "slow":
            table = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], table, axis=0)
        for change, start, stop in spells:
            if change.is_of_readings == of_readings:
                change.alter(table[start:stop], rng)
    return iw.watch(table > 0 if kind == "two-valued" else table, train=TRAIN, arl=ARL)


def delay(kind, first, second, gap, seed):
    """Of the first alarm that names the second change, or infinity. `first` may be None."""
    start, change = START + gap, SECOND[second]
    spells = [(FIRST[first], START, None)] if first else []
    alarms = alarms_on(kind, start + ROWS, [*spells, (change, start, None)], seed)
    rows = [alarm.row for alarm in alarms if alarm.resolves is None and change.is_named(alarm)]
    return min((row + 1 - start for row in rows if row >= start), default=np.inf)


def is_one_story(kind, fault, length, seed):
    """Whether it has one alarm while it lasts, and one resolution after."""
    stop = START + length
    alarms = alarms_on(kind, stop + ROWS, [(FIRST[fault], START, stop)], seed)
    return [(alarm.row >= stop, alarm.resolves is not None) for alarm in alarms] == [
        (False, False),
        (True, True),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", default=",".join(KINDS))
    options = parser.parse_args()
    seeds = range(options.runs)
    for kind in options.only.split(","):
        # Signs show no sizes, and little of noise.
        unseen = {"noise", "louder"} if kind == "two-valued" else set()
        seconds = [name for name in SECOND if name not in unseen]
        alone = [
            np.mean([min(delay(kind, None, name, 0, seed), ROWS) for seed in range(40)]) for name in seconds
        ]
        print(f"\n| First change: {kind} | One story |", *(f"Then {name} |" for name in seconds))
        print(
            "|---" * (2 + len(seconds)) + "|\n| None: the mean delay | |",
            *(f"{mean:.0f} |" for mean in alone),
        )
        for first in (name for name in FIRST if name not in unseen):
            stories = np.mean([is_one_story(kind, first, rows, seed) for rows in LENGTHS for seed in seeds])
            cells = []
            for second, usual in zip(seconds, alone, strict=True):
                found = np.array([delay(kind, first, second, gap, seed) for gap in GAPS for seed in seeds])
                cells.append(f"{np.mean(found <= ROWS):.0%}, {np.mean(found <= 2 * usual):.0%} |")
            print(f"| {first} | {stories:.0%} |", *cells, flush=True)


if __name__ == "__main__":
    main()
