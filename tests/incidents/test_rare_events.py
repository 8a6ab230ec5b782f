"""A change among rare events shows in few rows, and the quiet rows between them are no sign of its end."""

import false_alarms
import numpy as np
import pytest

import isingwatch as iw

START, STOP = 3000, 6000


def events(rate, seed):
    return np.random.default_rng(seed).random((STOP + 1500, 20)) < rate


def assert_one_story(table, nodes):
    opening, end = iw.watch(table, train=2000, arl=1e6)
    assert (opening.changes[0].nodes, end.resolves) == (nodes, opening.row)
    assert START <= opening.row < STOP <= end.row


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rate", [0.015, 0.03])
def test_a_link_is_open_for_as_long_as_it_lasts(rate, seed):
    table = events(rate, seed)
    table[START:STOP, 13] = table[START:STOP, 4]
    assert_one_story(table, (4, 13))


@pytest.mark.parametrize("seed", [1, 3, 11, 12])
def test_a_raised_rate_is_open_for_as_long_as_it_lasts(seed):
    table = events(0.02, seed)
    table[START:STOP, 13] |= events(0.08, seed + 10)[START:STOP, 0]
    assert_one_story(table, (13,))


@pytest.mark.parametrize("seed", range(3))
def test_a_broken_copy_was_a_factor_and_blames_no_column_that_is_tied_to_it(seed):
    table = events(0.2, seed)
    for rows in slice(START), slice(STOP, None):
        table[rows, 13] = table[rows, 4]
    assert_one_story(table, (4, 13))


def test_another_column_s_burst_does_not_explain_a_link():
    blamed = []
    for seed in range(8):
        table = false_alarms.bursts(np.random.default_rng(seed), 8000)
        table[6000:, 13] = table[6000:, 4]
        [alarm] = iw.watch(table, train=2000, arl=1e6, first=True)
        blamed += alarm.suspects[:1] * (alarm.scope != "network")
    assert len(blamed) >= 6
    assert set(blamed) <= {4, 13}
