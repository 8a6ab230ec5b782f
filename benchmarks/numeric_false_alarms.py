"""The default monitor on steady tables of real numbers: its run length, its far tail, and that it still
hears.

python benchmarks/numeric_false_alarms.py [--runs N] [--far-runs N] [--only NAME,NAME]
"""

import argparse

import numpy as np
from false_alarms import run_length
from numeric_delays import TRAIN, delay_of_a_fault
from numeric_scenarios import STEADY
from steady_laws import MORE

import isingwatch as iw


def far_alarms(law, runs):
    tables = (law(np.random.default_rng([9, seed]), 50_000) for seed in range(runs))
    return sum(alarm.resolves is None for table in tables for alarm in iw.watch(table, train=TRAIN, arl=1e6))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--far-runs", type=int, default=20)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    print("| Rows | Run length | Alarms at `arl=1e6` | Median delay of a fault |\n|---|---|---|---|")
    for name, law in (STEADY | MORE).items():
        if name.startswith(tuple(options.only.split(","))):
            mean, error = run_length(law, {}, TRAIN, 2000, options.runs)
            delay = np.median([found for seed in range(20) if (found := delay_of_a_fault(law, seed))])
            print(
                f"| {name} | {mean:.2f} ± {error:.2f} | {far_alarms(law, options.far_runs)} | {delay:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
