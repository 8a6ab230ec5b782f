"""Each procedure's ARL by plain simulation, beside the one asked for and the one that `calibrate` reports.

python benchmarks/procedure_false_alarms.py --arl 1000 --runs 400
"""

import argparse
import re

from procedure_cases import CASES

import isingwatch as iw


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arl", type=float, default=1000)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="only the cases whose name matches this pattern")
    options = parser.parse_args()
    print("| Procedure | Reported | Simulated | Simulated / reported |\n|---|---|---|---|")
    for name, case in CASES.items():
        if not re.search(options.only, name):
            continue
        settings = case.settings | {"arl": options.arl}
        try:
            result = iw.calibrate(case.model, **settings)
            reported, bound = result.arl, result.lower_bound
        except iw.InputError:
            # All of its coins are learned, so it has only its promise to go by.
            reported, bound = options.arl, True
        found = iw.simulate_run_lengths(
            case.model, law=case.law, runs=options.runs, threads=options.threads, progress=False, **settings
        )
        print(
            f"| {name} | {'at least ' * bound}{reported:,.0f} | {found.mean:,.0f} "
            f"| {found.mean / reported:.2f} ± {found.standard_error / reported:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
