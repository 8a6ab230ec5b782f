"""What holds for every kind of monitor."""

import copy
import json
import pickle
from itertools import pairwise

import numpy as np
import pytest
from monitors import KINDS, example

import isingwatch as iw

pytestmark = pytest.mark.parametrize("kind", KINDS)


def rows(table, start, stop):
    return getattr(table, "iloc", table)[start:stop]


def awkward_rows(alarms, count):
    """Around the end of training and each alarm, and a few at random."""
    marks = [0, 1, 199, 200, 201, *np.random.default_rng(0).integers(count, size=4)]
    return sorted(
        {*marks, *(alarm.row + step for alarm in alarms for step in (0, 1, 40)), count} & {*range(count + 1)}
    )


def test_alarms_are_well_formed(kind):
    *_, alarms, _ = example(kind)
    assert alarms
    for alarm in alarms:
        assert 0 <= alarm.change_interval[0] <= alarm.change_row <= alarm.change_interval[1] <= alarm.row
        assert alarm.statistic >= alarm.threshold
        assert json.loads(json.dumps(alarm.to_dict(), allow_nan=False))["changes"][0]["nodes"]


def test_row_by_row_equals_one_batch(kind):
    table, make, alarms, notes = example(kind)
    monitor, found = make(), []
    for row in range(len(table)):
        new = monitor.update(rows(table, row, row + 1) if hasattr(table, "iloc") else table[row])
        assert [alarm.row for alarm in new] in ([], [row])
        found += new
    assert found == alarms
    assert monitor.take_notes() == notes


@pytest.mark.parametrize("carry", ["file", "copy"])
def test_resuming_at_any_row_equals_running_on(kind, carry, tmp_path):
    table, make, alarms, notes = example(kind)
    monitor, found = make(), []
    for turn, (start, stop) in enumerate(pairwise(awkward_rows(alarms, len(table)))):
        if carry == "file":
            monitor.save(tmp_path / "state")
            rule = monitor.settings.rule
            monitor = iw.Monitor.load(tmp_path / "state", rule=rule if callable(rule) else None)
        else:
            # Both go through `__reduce__`, so they take turns.
            monitor = pickle.loads(pickle.dumps(monitor)) if turn % 2 else copy.deepcopy(monitor)
        found += monitor.update(rows(table, start, stop))
    assert found == alarms
    assert monitor.take_notes() == notes


def test_the_input_is_neither_altered_nor_kept(kind):
    table, make, alarms, _ = example(kind)
    monitor, found = make(), []
    for start in range(0, len(table), 100):
        piece = rows(table, start, start + 100).copy()
        found += monitor.update(piece)
        np.testing.assert_array_equal(piece, rows(table, start, start + 100))
        piece[:] = np.nan
    assert found == alarms


def test_a_refused_batch_changes_nothing(kind):
    table, make, alarms, _ = example(kind)
    monitor = make()
    found = monitor.update(rows(table, 0, 150))
    spoiled = rows(table, 150, None).copy()
    getattr(spoiled, "iloc", spoiled)[-1] = np.inf
    with pytest.raises(iw.InputError, match=f"row {len(table) - 1}"):
        monitor.update(spoiled)
    assert found + monitor.update(rows(table, 150, None)) == alarms


def test_first_stops_at_the_first_alarm(kind):
    table, make, alarms, _ = example(kind)
    monitor = make(first=True)
    assert monitor.update(table) == alarms[:1]
    assert monitor.update(table) == []


def test_threads_and_recording_change_no_alarm(kind):
    table, make, alarms, _ = example(kind)
    assert make(threads=2, record=True).update(table) == alarms
