"""While one change is known, its echoes raise no alarm, and a further change does."""

import numpy as np
import pytest
import second_changes

import isingwatch as iw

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
