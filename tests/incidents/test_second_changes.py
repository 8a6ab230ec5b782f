"""While one change is known, its echoes raise no alarm, and a further change does."""

from types import SimpleNamespace

import numpy as np
import pytest
import second_changes
from steady_laws import remembered

import isingwatch as iw
from isingwatch.detect.crossing import Crossing
from isingwatch.incidents import fate
from isingwatch.incidents.records import TrackedIncident

RUNS = 5
MOSTLY = 0.9 - 3 * np.sqrt(0.9 * 0.1 / RUNS)


@pytest.mark.parametrize(
    ("kind", "first", "second", "rows"),
    [
        ("numbers", "level", "link", 100),
        ("numbers", "noise", "cut", 130),
        ("numbers", "level", "tighter", 40),
        ("numbers", "level", "a neighbour's level", 40),
        ("numbers", "tighter", "level", 20),
        ("numbers", "louder", "link", 100),
        ("slow", "noise", "link", 100),
        ("two-valued", "tighter", "link", 200),
        ("two-valued", "tighter", "level", 80),
    ],
)
def test_a_second_change_is_not_taken_for_an_echo(kind, first, second, rows):
    assert (
        np.mean([second_changes.delay(kind, first, second, 30, seed) <= rows for seed in range(RUNS)])
        > MOSTLY
    )


@pytest.mark.parametrize(
    ("kind", "fault", "rows"),
    [
        ("numbers", "louder", 250),
        ("numbers", "tighter", 250),
        ("numbers", "stuck", 1500),
        ("two-valued", "tighter", 250),
    ],
)
def test_an_echo_is_not_taken_for_a_second_change(kind, fault, rows):
    assert np.mean([second_changes.is_one_story(kind, fault, rows, seed) for seed in range(RUNS)]) > MOSTLY


def test_a_link_is_not_undone_by_a_shift_of_one_of_its_ends():
    spells = [(second_changes.link(2, 5), 1200, None), (second_changes.reading(2, level=3), 1320, None)]
    alarms = second_changes.alarms_on("numbers", 1800, spells, 0)
    assert [(alarm.changes[0].nodes, alarm.resolves) for alarm in alarms] == [((2, 5), None), ((2,), None)]


def test_the_network_is_still_watched_when_most_columns_are_known_to_have_changed():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((1500, 10))
    table[1200:, :6] += 8
    table[1300:, 6:] = 0.4 * table[1300:, 6:] + 0.92 * rng.standard_normal((200, 1))
    alarms = iw.watch(table, train=1000, arl=1e6)
    assert [alarm.row // 50 for alarm in alarms[:2]] == [24, 26]


def test_a_change_is_adopted_with_a_later_one_whose_rows_hold_it():
    table = np.random.default_rng(0).standard_normal((2600, 8))
    table[1200:1700, 0] += 6
    table[1250:] *= 3
    table[1800:, 5] += 30
    alarms = iw.watch(table, train=1000, arl=1e6)
    assert any(1800 <= alarm.row < 1810 and alarm.suspects[0] == 5 for alarm in alarms)


def test_accepting_a_change_adopts_an_earlier_one_that_its_rows_hold():
    table = np.random.default_rng(0).standard_normal((1600, 8))
    table[1200:, 0] += 6
    table[1250:, 4] += 6
    monitor = iw.Monitor(train=1000, arl=1e6)
    _, later = monitor.update(table[:1500])
    monitor.accept(later.row)
    monitor.update(table[1500:])
    assert [(each.state, each.end_row) for each in monitor.incidents] == [("adopted", 1499)] * 2


def test_the_luckiest_link_of_a_new_common_factor_is_seldom_a_second_change():
    def further_alarms(seed):
        rng = np.random.default_rng(seed)
        table = rng.standard_normal((1700, 8))
        table[1200:] += rng.standard_normal((500, 1))
        return len(iw.watch(table, train=1000)) - 1

    assert sum(further_alarms(seed) > 0 for seed in range(12)) <= 4


@pytest.mark.parametrize(("aspect", "joins"), [("size", True), ("ties", False)])
def test_the_end_of_a_fault_accounts_for_a_jolt_but_not_for_a_loosened_tie(aspect, joins, monkeypatch):
    """On real records such an end is often under way, and would hide one cut tie in thirty."""
    monkeypatch.setattr(fate, "_is_ending", lambda *_: True)
    incident = TrackedIncident(100, (90, 90, 90), 90, 600, [0], False, 0.0)
    crossing = Crossing(200, 180, 15.0, 14.0, aspect, (1,), 1.0, 0.1, (0, 0), of_values=True)
    stands_out = SimpleNamespace(step=lambda *_, **__: np.inf)
    assert (fate.joined_by(crossing, [incident], stands_out, lambda _: np.ones(2)) is incident) == joins


@pytest.mark.parametrize("is_near", [False, True])
def test_the_end_of_a_restless_fault_accounts_only_for_the_columns_near_it(is_near, monkeypatch):
    monkeypatch.setattr(fate, "_is_ending", lambda *_: True)
    incident = TrackedIncident(100, (90, 90, 90), 90, 600, [0], False, 0.0, is_critical=False)
    crossing = Crossing(200, 180, 15.0, 14.0, "size", (1,), 1.0, 0.1, (0, 0), of_values=True)
    stands_out = SimpleNamespace(step=lambda *_, **__: np.inf)
    joined = fate.joined_by(crossing, [incident], stands_out, lambda _: np.array([1, is_near]))
    assert (joined is incident) == is_near


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_crossing_passes_for_the_end_of_an_adopted_network_change_only_once(is_wide, monkeypatch):
    """Such an incident lists most columns, so it would otherwise hide their later faults for good."""
    monkeypatch.setattr(fate, "_is_ending", lambda *_: False)
    monkeypatch.setattr(fate, "_looks_normal", lambda *_: True)
    incident = TrackedIncident(100, (90, 90, 90), 90, 600, [0], is_wide, 0.0, adopted=True)
    crossing = Crossing(900, 880, 15.0, 14.0, "size", (0,), 1.0, 0.1, (0, 0), of_values=True)
    assert fate.joined_by(crossing, [incident], None, None) is incident
    incident.expect("size", (0,), 1.0, 900, 32)
    assert (fate.joined_by(crossing, [incident], None, None) is None) == is_wide


def test_the_peaks_of_a_loud_network_are_no_second_changes():
    def alarms(seed):
        rng = np.random.default_rng(seed)
        table = remembered(rng, 700, 0.9, 30)
        table[600:] += 2 * rng.standard_normal((100, 30))
        return len(iw.watch(table, arl=1e5))

    assert [alarms(seed) for seed in range(4)] == [1] * 4
