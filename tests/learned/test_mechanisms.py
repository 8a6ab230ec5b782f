"""Mechanisms of the default monitor, each held by seeded cases that go wrong without it.

An entry of mechanisms/ has a `module`, the edit that switches it `off`, and either `checks` of
benchmarks/small_cases.py or another `test`. benchmarks/ablations.py makes the edits.
"""

from functools import cache

import ablations
import pytest
import small_cases

CHECKS = {name: entry["checks"] for name, entry in ablations.mechanisms().items() if "checks" in entry}
checks_of = cache(small_cases.checks_of)


@pytest.mark.parametrize("name", CHECKS)
def test_the_cases_that_need_it_go_right(name):
    assert ablations.is_held(CHECKS[name], checks_of)
