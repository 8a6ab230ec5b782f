"""The guard's screen against judging every reading, and its false alarms beside what it must see."""

import messy_tables
import numpy as np
import pytest
from numeric_scenarios import STEADY
from steady_laws import MORE

from isingwatch.detect.guard.guard import Guard
from isingwatch.detect.guard.tables import Tables


def sightings(table, train, arl, days=None, step=10**9, may_skip=True):
    every = np.ones(table.shape[1], bool)
    guard, found = Guard(Tables.empty(len(every)), 0, arl, may_skip=may_skip), []
    guard.watch(every, every)
    guard.learn(table[:train], train)
    while guard.stop < len(table):
        found += guard.read(table[guard.stop :][:step], None if days is None else days[guard.stop :])
    return [(each.kind, each.column, each.row, each.start_row, each.size, each.limit) for each in found]


@pytest.mark.parametrize("seed", range(25))
def test_skipping_plain_readings_and_cutting_the_rows_change_nothing(seed):
    table = messy_tables.case(seed).table.select_dtypes("number").to_numpy()
    days = np.arange(len(table)) / 48 if seed % 2 else None
    found = sightings(table, 100, 1000, days)
    assert found
    assert found == sightings(table, 100, 1000, days, step=7, may_skip=False)


@pytest.mark.parametrize("name", STEADY | MORE)
def test_it_spends_little_of_the_promise_and_sees_a_gross_fault(name):
    tables = [(STEADY | MORE)[name](np.random.default_rng(seed), 20_000) for seed in range(3)]
    # The promise allows six. A third of that is two, and a Poisson count seldom passes its mean by two
    # errors.
    assert (
        sum(len({each[2] for each in sightings(table, 1000, 10_000)}) for table in tables) <= 2 + 2 * 2**0.5
    )
    table = tables[0][:3000]
    column = int(np.isfinite(table[-20:]).sum(axis=0).argmax())
    table[-20:, column] += 6 * (np.nanmax(table[:, column]) - np.nanmin(table[:, column]))
    assert ("shifted", column) in [each[:2] for each in sightings(table, 1000, 10_000) if each[2] >= 2980]


def test_a_fault_is_told_twice_and_is_then_normal():
    table = np.random.default_rng(0).standard_normal((3000, 1))
    table[(np.arange(3000) % 500 < 20) & (np.arange(3000) >= 1000)] += 50
    assert [each[2] for each in sightings(table, 900, 10_000)] == [1002, 1502]


def test_wild_cells_are_no_alarm_and_hide_none():
    table = np.random.default_rng(0).standard_normal((2000, 1))
    table[[300, 1200, 1201]] = 50
    table[1800:] += 50
    assert [each[2] for each in sightings(table[:1700], 900, 10_000)] == []
    table[[300, 1200, 1201]] = [[50], [1e9], [1e9]]
    assert [each[2] for each in sightings(table, 900, 10_000)] == [1802]


def test_a_steep_ramp_does_not_vouch_for_itself():
    table = np.random.default_rng(0).standard_normal((1200, 1))
    table[1000:, 0] += np.minimum(3 * np.arange(200), 60)
    assert 1000 < sightings(table, 900, 10_000)[0][2] < 1010


def test_a_coarse_reading_that_seldom_moves_may_take_its_usual_steps():
    steps = [
        np.random.default_rng(seed).choice([-1, 0, 1], (2000, 8), p=[0.02, 0.96, 0.02]) for seed in range(10)
    ]
    tables = [50.0 + each.cumsum(axis=0) for each in steps]
    # The promise allows 1.5.
    assert sum(len(sightings(table, 500, 10_000)) for table in tables) <= 3
    tables[0][600:, 0] += 30
    assert ("shifted", 0, 602) in [each[:3] for each in sightings(tables[0], 500, 10_000)]
