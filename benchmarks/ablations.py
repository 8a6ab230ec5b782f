"""Switches each mechanism of tests/learned/mechanisms/ off alone, and sees that its test then fails.

    python benchmarks/ablations.py [--only WORDS]
    python benchmarks/ablations.py --only WORDS --search POOL,POOL

With `--search`, it runs those pools of small_cases.py with and without each mechanism, and prints the checks
that only pass with it, and the count of those that only pass without. That is how its `checks` are found.
No file is changed: the switch is an edit to a module's text as it is imported.
"""

import argparse
import multiprocessing
import sys
import tomllib
from importlib.machinery import SourceFileLoader
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "tests" / "learned" / "mechanisms"


def mechanisms():
    files = sorted(FOLDER.glob("*.toml"))
    return {name: entry for path in files for name, entry in tomllib.loads(path.read_text()).items()}


def is_held(passed):
    """Most of a mechanism's checks must pass. One may fail by the chance of some other change."""
    return 2 * sum(passed) > len(passed)


def switch_off(*entries):
    """Before isingwatch is imported."""
    plain = SourceFileLoader.get_code

    def get_code(loader, module):
        edits = [entry["off"] for entry in entries if module == f"isingwatch.{entry['module']}"]
        if not edits:
            return plain(loader, module)
        text = loader.get_source(module)
        for old, new in edits:
            assert text.count(old) == 1, f"{module} has {old!r} {text.count(old)} times"
            text = text.replace(old, new)
        return compile(text, loader.path, "exec")

    SourceFileLoader.get_code = get_code
    from isingwatch.core import compiling

    # The kernels on disk are those of the module as it is written.
    edited, attach = {f"isingwatch.{entry['module']}" for entry in entries}, compiling.attach_cache
    compiling.attach_cache = lambda kernel, source: source.__module__ in edited or attach(kernel, source)


def results(entries, cases):
    switch_off(*entries)
    import small_cases

    return {f"{case}: {name}": held for case in cases for name, held in small_cases.checks_of(case).items()}


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def verify(chosen):
    idle = 0
    for name, entry in chosen.items():
        found = apart(results, [entry], {check.split(":")[0] for check in entry["checks"]})
        is_idle = is_held([found[check] for check in entry["checks"]])
        print("PASSES WITHOUT" if is_idle else "needed", name, sep=": ", flush=True)
        idle += is_idle
    return idle


def search(chosen, pools):
    import small_cases

    cases = [case for pool in pools for case in small_cases.pools(1)[pool]]
    usual = apart(results, [], cases)
    for name, entry in chosen.items():
        found = apart(results, [entry], cases)
        lost = [check for check in usual if usual[check] and not found[check]]
        gained = sum(found[check] and not usual[check] for check in usual)
        print(f"{name}: without it, {len(lost)} checks are lost and {gained} gained", *lost, sep="\n  ")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="")
    parser.add_argument("--search")
    options = parser.parse_args()
    chosen = {name: entry for name, entry in mechanisms().items() if options.only in name}
    sys.exit(search(chosen, options.search.split(",")) if options.search else verify(chosen))


if __name__ == "__main__":
    main()
