"""Moves that do not matter, and changes that the user adopts sooner or later than the monitor would."""

import copy

import numpy as np
import pytest
from scipy.signal import lfilter

import isingwatch as iw

KINDS = pytest.mark.parametrize("kind", ["plain", "slow", "cyclic"])


def service(kind, seed, rows=3000):
    """About 100, give or take 2. The first two columns are linked."""
    table = np.random.default_rng([27, seed]).standard_normal((rows, 5))
    table[:, 1] = 0.6 * table[:, 0] + 0.8 * table[:, 1]
    if kind == "slow":
        table = lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], table, axis=0)
    wave = 15 * np.sin(2 * np.pi * np.arange(rows) / 100)[:, None] * (kind == "cyclic")
    return 100 + 2 * table + wave


def watch(kind, table, **options):
    return iw.watch(table, train=1000, arl=1e6, period=100 if kind == "cyclic" else None, **options)


def told(alarms):
    return [(alarm.changes[0].kind, alarm.suspects[0]) for alarm in alarms if alarm.resolves is None]


@KINDS
@pytest.mark.parametrize(("move", "rule"), [(-8, "direction"), (-60, "direction"), (6, "tolerance")])
def test_a_move_that_does_not_matter_is_never_told(kind, move, rule):
    table = service(kind, 0)
    table[1300:1500, 0] += move
    table[1800:, 0] += move
    assert watch(kind, table)
    alarms = watch(kind, table, **{rule: {0: "up" if rule == "direction" else "10%"}})
    assert (alarms, alarms.incidents) == ([], [])


@KINDS
@pytest.mark.parametrize("gap", [40, 300, 1400])
@pytest.mark.parametrize(("first", "second", "tolerance"), [(-10, 7, 0), (6, 15, 10)])
def test_it_hides_no_later_move_that_does(kind, gap, first, second, tolerance):
    table, start = service(kind, gap), 1300 + gap
    table[1300:start, 0] += first
    table[start:, 0] += second + first * (gap > 1000 and tolerance > 0)
    alarms = watch(kind, table, direction={0: "up"}, tolerance={0: tolerance})
    assert told(alarms) == [("shifted", 0)]
    assert start <= alarms[0].row < start + 40
    assert alarms[0].worsens is None


@KINDS
def test_it_hides_no_other_column_that_moves_with_it(kind):
    table = service(kind, 1)
    table[1300:, :2] += -20, 5
    assert told(watch(kind, table, direction={0: "up"})) == [("shifted", 1)]


@KINDS
def test_a_creep_is_told_when_it_passes_the_tolerance(kind):
    table = service(kind, 2)
    table[1200:, 2] += np.minimum(np.arange(1800) / 40, 16)
    [alarm] = watch(kind, table, tolerance={2: 10})
    assert 1200 + 400 <= alarm.row < 1200 + 400 + 150
    assert alarm.changes[0].after - alarm.changes[0].before > 10


@KINDS
def test_a_move_that_falls_back_within_the_tolerance_is_resolved(kind):
    table = service(kind, 3)
    table[1300:, 2] += 6
    table[1300:1500, 2] += 20
    alarm, end = watch(kind, table, tolerance={2: "10%"})
    assert (end.resolves, end.withdrawn) == (alarm.row, False)
    assert 1500 <= end.row < 1600


def test_a_direction_binds_a_spread_but_not_a_freeze():
    table = service("plain", 4)
    table[1300:, 2] = 100 + (table[1300:, 2] - 100) / 3
    table[1600:, 3] = 100 + (table[1600:, 3] - 100) * 3
    table[1900:, 4] = 99
    rules = {"direction": {"*": "up"}, "tolerance": {"*": "50%"}}
    assert told(watch("plain", table, **rules)) == [("noisier", 3), ("frozen", 4)]


def test_a_minor_incident_outlasts_a_save_and_any_batches(tmp_path):
    table = service("plain", 5)
    table[1200:, 2] += np.minimum(np.arange(1800) / 40, 16)
    monitor = iw.Monitor(train=1000, arl=1e6, tolerance={2: 10})
    alarms = [alarm for row in table[:1450] for alarm in monitor.update(row)]
    assert alarms + copy.copy(monitor).update(table[1450:]) == watch("plain", table, tolerance={2: 10}) != []


@pytest.mark.parametrize("two_valued", [False, True])
def test_a_change_that_is_never_adopted_stays_open_until_it_is_undone(two_valued):
    table = service("plain", 6, rows=24_000)
    table[1500:21_000, 2] += 3
    table[12_000:12_300, 3] += 4
    table[23_000:, 2] += 3
    table = table > 100 if two_valued else table
    monitor = iw.Monitor(train=500, arl=1e7, adopt="never")
    monitor.update(table[:20_000])
    assert [(each.columns[0], each.state) for each in monitor.incidents] == [(2, "open"), (3, "ended")]
    monitor = copy.copy(monitor)
    monitor.update(table[20_000:])
    first, _, last = monitor.incidents
    assert (first.state, last.state, last.columns[0]) == ("ended", "open", 2)
    assert abs(first.end_row - 21_000) < 40


@pytest.mark.parametrize("adopt", [30, 3000])
@pytest.mark.parametrize("by_reference", [False, True])
def test_a_change_is_adopted_when_the_user_says(adopt, by_reference):
    table = service("plain", 7, rows=6000)
    table[1300:, 2] += 10
    table[1300 + adopt + 400 :, 2] += 6
    past = {"reference": service("plain", 8, rows=1000)} if by_reference else {"train": 1000}
    first, second = iw.watch(table, arl=1e6, adopt=adopt, **past).incidents
    assert (first.state, len(first.alarms)) == ("adopted", 1)
    assert abs(first.end_row - 1300 - adopt) <= 2
    assert second.changes[0].before == pytest.approx(110, abs=1)
    assert 0 <= second.row - 1700 - adopt < 10
