"""Small seeded tables, each with the checks that a right answer passes.

    python benchmarks/small_cases.py [--only POOL,POOL] [--seeds N] > before.txt

It prints the checks that fail. To see what a mechanism earns, take it out, run this again and compare the
two lists. A case is named by its kind, its arguments and its seed, as in "steady garch 1000 1000000 3".
"""

import argparse

import delays
import false_alarms
import numeric_delays
import numeric_scenarios
import numpy as np
import scenarios
import second_changes
from scipy.signal import lfilter
from steady_laws import MORE, remembered

import isingwatch as iw

LAWS = numeric_scenarios.STEADY | MORE
SIGN_LAWS = {name.replace(" ", "_"): law for name, law in false_alarms.LAWS.items()}
SIGN_CHANGES = {name.replace(" ", "_"): case for name, case in delays.CASES.items() if not case[1]}
START, STOP = 1200, 1400


def steady(law, train, arl, seed):
    table = LAWS[law](np.random.default_rng([25, seed]), 3 * train + 500)
    return {"quiet": not iw.watch(table, train=train, arl=arl, first=True)}


def steady_signs(law, train, arl, seed):
    law, settings = SIGN_LAWS[law]
    table = np.asarray(law(np.random.default_rng([25, seed]), 3 * train + 2000), float)
    signs = np.where(table == table, table > 0, np.nan)
    return {"quiet": not iw.Monitor(train=train, arl=arl, **settings).update(signs)}


def untidy(law, train, arl, seed):
    """The same laws as they come, which for some is as numbers."""
    law, settings = SIGN_LAWS[law]
    table = law(np.random.default_rng([25, seed]), 3 * train + 2000)
    return {"quiet": not iw.Monitor(train=train, arl=arl, **settings).update(table)}


def change(name, seed):
    law, soon = numeric_scenarios.CHANGES[name][0], int(1.5 * numeric_delays.TARGETS[name])
    table = numeric_scenarios.table(law, np.random.default_rng([25, seed]), rows=START + 3 * soon)
    alarms = iw.watch(table, train=1000, arl=5000, first=True)
    return _first_alarm(alarms, soon, lambda alarm: numeric_delays.is_right(name, alarm))


def change_of_signs(name, seed):
    law, _, scope, nodes, _ = SIGN_CHANGES[name]
    table = scenarios.table(law, np.random.default_rng([25, seed]), START, 3000 + 1500 * (name == "sparse"))
    alarms = iw.watch(table > 0, train=1000, arl=5000, first=True)
    soon = 1200 if name == "sparse" else 150
    return _first_alarm(
        alarms, soon, lambda each: each.scope == scope and nodes in (None, each.changes[0].nodes)
    )


def fault(law, kind, seed):
    """For 200 rows, in the last column or in all."""
    rng = np.random.default_rng([26, seed])
    table = LAWS[law](rng, STOP + 250)
    during, before = table[START:STOP], table[:START]
    spreads, steps = np.nanstd(before, axis=0), np.nanstd(np.diff(before, axis=0), axis=0)
    columns = slice(None) if kind.startswith("all") else slice(-1, None)
    if kind.endswith("level"):
        during[:, columns] += (2.5 if kind == "all_level" else 4) * spreads[columns]
    elif kind.endswith("jump"):
        during[:, columns] += (6 if kind == "all_jump" else 15) * steps[columns]
    elif kind.endswith("noise"):
        during[:, columns] += (1 if kind == "all_noise" else 2) * (steps * rng.standard_normal(during.shape))[
            :, columns
        ]
    else:
        during[:, -1] = before[500:700, -1] - np.nan_to_num(before[500, -1] - before[-1, -1]) * (
            law == "market"
        )
    kinds = {"level": "shifted", "jump": "shifted", "noise": "noisier"}.get(kind.removeprefix("all_"))

    def is_named(alarm):
        is_blamed = (
            alarm.scope == "network"
            if kind.startswith("all")
            else alarm.scope != "network" and table.shape[1] - 1 in alarm.changes[0].nodes
        )
        return is_blamed and kinds in (None, alarm.changes[0].kind)

    return _story(iw.watch(table, train=1000, arl=100_000), STOP, 8 if "jump" in kind else 40, is_named)


def unruly(law, kind, length, seed):
    """A large fault of the last column that does not keep still."""
    rng = np.random.default_rng([27, seed])
    table, rows = LAWS[law](rng, START + length + 300)[:, :8], np.arange(length)

    def slow(memory):
        return remembered(rng, length, memory, 1)[:, 0]

    offsets = {
        "wanders": lambda: 8 + 3 * slow(0.98),
        "swings": lambda: 6 * np.sin(rows / 9 + 1),
        "pulses": lambda: 6.0 * (rows % 30 < 12),
        "fades": lambda: np.where(rows < 60, 12, 2.5),
        "rattles": lambda: 3 * rng.standard_normal(length) * np.exp(0.6 * slow(0.97)),
    }[kind]()
    table[START : START + length, -1] += offsets * np.nanstd(table[:START, -1])
    alarms = iw.watch(table, train=1000, arl=100_000)
    return _story(alarms, START + length - 30, 40, lambda alarm: alarm.suspects[:1] == (7,))


def harmless(kind, seed):
    """What is no change of a link, though training has not shown it."""
    rng, options = np.random.default_rng([28, seed]), {"look_for": "added"}
    table = rng.standard_normal((2000, 6))
    if kind == "wild_rows":
        table[1000:, :2] *= 0.3
        table[rng.integers(1000, 2000, 12), :2] = 4 * rng.choice([-1, 1], (12, 2))
    elif kind == "swells":
        table[1000:] *= np.where(rng.random((1000, 1)) < 0.75, 0.55, 1.75)
    elif kind == "moving_averages":
        table, options = (
            lfilter(np.ones(40), 1, rng.standard_normal((3000, 20)), axis=0)[40:],
            {"encode": "step"},
        )
    return {"quiet": not iw.watch(table, train=1000, arl=10_000, first=True, **options)}


def novel(kind, seed):
    """Changes that only one family of features shows."""
    rng = np.random.default_rng([29, seed])
    table, after = rng.standard_normal((START + 250, 12)), slice(START, None)
    if kind == "curve":
        table[after, 0] = 0.7 * table[after, 0] + 0.5 * (table[after, 1] ** 2 - 1)
    elif kind == "second_factor":
        table += rng.standard_normal((len(table), 1)) * np.resize([1, -1], 12)
        table[after] = 0.95 * table[after] + 0.45 * rng.standard_normal((250, 1))
    elif kind == "cut_in_bursts":
        table[:, 0] = table[:, 1] + 0.5 * table[:, 0]
        table[after, 0] = 1.12 * rng.standard_normal(250)
        table[:, :2] *= np.exp(1.2 * remembered(rng, len(table), 0.9, 1))
    elif kind == "two_levels":
        table[:, 1:3] += table[:, :1]
        table[after, [0, 7]] += [2, 3]
    elif kind == "pairs_part":
        table[:START, 1::2] += table[:START, ::2] * np.resize([1, -1], 6)
        table = table > 0
    alarms = iw.watch(table, train=1000, arl=100_000, first=True)
    blamed = {"curve": {0, 1}, "cut_in_bursts": {0, 1}, "two_levels": {0, 7}}.get(kind)

    def is_named(alarm):
        told = {node for change in alarm.changes for node in change.nodes}
        return told == blamed if blamed else alarm.scope == "network"

    return _first_alarm(alarms, 150, is_named)


def abrupt(kind, memory, seed):
    """Plain changes of column 1, which are told within a few rows and so are easily mistold."""
    rng = np.random.default_rng([30, seed])
    table, start = remembered(rng, 560, memory / 10, 6), 500
    table[:, 3] += table[:, 4]
    after, noise = table[start:], rng.standard_normal(60)
    expected, nodes = {"follows": ("added", (0, 1)), "pulses": ("shifted", (1,))}.get(kind, ("noisier", (1,)))
    if kind == "follows":
        after[:, 1] += 1.5 * after[:, 0]
    elif kind == "pulses":
        after[:, 1] += 7 * (np.arange(60) % 4 < 2)
    else:
        table[start - 30 : start, 1] *= 0.2 if kind == "calm_then_burst" else 1
        after[:, 1] += 3 * noise
    alarms = iw.watch(table, train=400, arl=100_000, first=True)
    alarm = alarms[0] if alarms and alarms[0].row >= start and alarms[0].changes else None
    return {
        "named": bool(alarm and (alarm.changes[0].kind, alarm.changes[0].nodes) == (expected, nodes)),
        "dated": bool(alarm and abs(alarm.change_row - start) < 8),
    }


def story(kind, name, length, seed):
    fault = second_changes.FIRST[name]
    alarms = second_changes.alarms_on(kind, START + length + 300, [(fault, START, START + length)], seed)
    return _story(alarms, START + length, 100, fault.is_named)


def second(kind, first, later, gap, seed):
    later = second_changes.SECOND[later.replace("_", " ")]
    spells = [(second_changes.FIRST[first], START, None), (later, START + gap, None)]
    alarms = [
        each
        for each in second_changes.alarms_on(kind, START + gap + 250, spells, seed)
        if each.resolves is None
    ]
    is_found = any(each.row >= START + gap and later.is_named(each) for each in alarms)
    return {"second": is_found, "few": len(alarms) <= 2}


def _first_alarm(alarms, soon, is_named):
    alarm = alarms[0] if alarms and alarms[0].row >= START and alarms[0].changes else None
    return {
        "soon": bool(alarm and alarm.row < START + soon),
        "named": bool(alarm and is_named(alarm)),
        "dated": bool(alarm and alarm.change_interval[0] <= START <= alarm.change_interval[1]),
    }


def _story(alarms, stop, soon, is_named):
    ends = [alarm for alarm in alarms if alarm.resolves is not None]
    return _first_alarm(alarms, soon, is_named) | {
        "once": len(alarms) - len(ends) <= 1,
        "ended": bool(ends) and stop <= ends[0].row < stop + 200 and not ends[0].withdrawn,
    }


def checks_of(case):
    kind, *arguments = (int(word) if word.isdigit() else word for word in case.split())
    return globals()[kind](*arguments)


def pools(seeds):
    """The cases for each layer."""
    sizes = "120 10000", "400 10000", "1000 1000000"
    laws = "added slow offset market heavy_tails coarse counts modes restless_factor turbine"
    laws += " lognormal walks garch pink"
    faults = "level jump noise replay all_level all_jump all_noise"
    firsts = [(kind, name) for kind in second_changes.KINDS for name in second_changes.FIRST]
    firsts = [
        (kind, name) for kind, name in firsts if kind != "two-valued" or name not in ("noise", "louder")
    ]
    laters = [name.replace(" ", "_") for name in second_changes.SECOND]
    named = {
        "steady": [(f"steady {law} {size}", 3) for law in LAWS for size in sizes],
        "steady_signs": [(f"steady_signs {law} {size}", 5) for law in SIGN_LAWS for size in sizes],
        "untidy": [(f"untidy {law} {size}", 3) for law in SIGN_LAWS for size in sizes],
        "change": [(f"change {name}", 8) for name in numeric_scenarios.CHANGES],
        "change_of_signs": [(f"change_of_signs {name}", 16) for name in SIGN_CHANGES],
        "fault": [(f"fault {law} {kind}", 1) for law in laws.split() for kind in faults.split()],
        "unruly": [
            (f"unruly {law} {kind} {rows}", 1)
            for law in ("added", "slow", "counts")
            for kind in ("wanders", "swings", "pulses", "fades", "rattles")
            for rows in (300, 1300)
        ],
        "harmless": [(f"harmless {kind}", 8) for kind in ("wild_rows", "swells", "moving_averages")],
        "novel": [
            (f"novel {kind}", 8)
            for kind in ("curve", "second_factor", "cut_in_bursts", "two_levels", "pairs_part")
        ],
        "abrupt": [
            (f"abrupt {kind} {memory}", 20)
            for kind in ("follows", "pulses", "burst", "calm_then_burst")
            for memory in (0, 8)
        ],
        "story": [(f"story {kind} {name} {rows}", 2) for kind, name in firsts for rows in (250, 1300)],
        "second": [
            (f"second {kind} {first} {later} {(30, 120)[place % 2]}", 1)
            for place, (kind, first) in enumerate(firsts)
            for later in laters
            if kind != "two-valued" or later != "noise"
        ],
    }
    return {
        pool: [f"{name} {seed}" for name, count in cases for seed in range(count * seeds)]
        for pool, cases in named.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default=",".join(pools(1)))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    for pool in options.only.split(","):
        cases = pools(options.seeds)[pool]
        checks = {f"{case}: {name}": held for case in cases for name, held in checks_of(case).items()}
        failed = [check for check, held in checks.items() if not held]
        print(*failed, f"{pool}: {len(failed)} of {len(checks)} checks fail", sep="\n", flush=True)


if __name__ == "__main__":
    main()
