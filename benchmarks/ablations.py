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
from itertools import compress, islice
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "tests" / "learned" / "mechanisms"


def mechanisms():
    files = sorted(FOLDER.glob("*.toml"))
    return {name: entry for path in files for name, entry in tomllib.loads(path.read_text()).items()}


def is_held(checks, checks_of):
    """Most must pass. One of three may fail by the chance of some other change."""
    needed = len(checks) // 2 + 1
    passed = (check for check in checks if checks_of(check.split(": ")[0])[check.split(": ")[1]])
    return len(list(islice(passed, needed))) == needed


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


def results(entries, pools):
    switch_off(*entries)
    import small_cases

    cases = [case for pool in pools for case in small_cases.pools(1)[pool]]
    return {f"{case}: {name}": held for case in cases for name, held in small_cases.checks_of(case).items()}


def passes_without(entry):
    switch_off(entry)
    if "test" in entry:
        return (
            pytest.main(["-x", "-p", "no:terminal", "-o", "addopts=", entry["test"]])
            != pytest.ExitCode.TESTS_FAILED
        )
    import small_cases

    return is_held(entry["checks"], small_cases.checks_of)


def apart():
    """Each task gets a process that has not imported isingwatch."""
    return multiprocessing.get_context("fork").Pool(maxtasksperchild=1)


def verify(chosen):
    with apart() as pool:
        idle = list(compress(chosen, pool.map(passes_without, chosen.values(), chunksize=1)))
    print(f"{len(idle)} of {len(chosen)} have a test that passes or skips without them", *idle, sep="\n  ")
    return bool(idle)


def search(chosen, pools):
    with apart() as pool:
        usual, *others = pool.starmap(
            results, [([], pools), *(([each], pools) for each in chosen.values())], 1
        )
    for name, found in zip(chosen, others, strict=True):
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
