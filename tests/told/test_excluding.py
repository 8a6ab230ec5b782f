"""`exclude`, `when` and `settle`."""

from datetime import time, timedelta

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw

JOB = {"train": 300, "arl": 1e6}


def faults(alarms):
    return [(alarm.suspects[0], alarm.change_row) for alarm in alarms]


def spans(monitor):
    return [(span.start_row, span.stop_row, span.columns) for span in monitor.excluded]


def in_pieces(table, path, size, **options):
    """Saved and loaded after each."""
    monitor, alarms = iw.Monitor(**options), []
    for start in range(0, len(table), size):
        alarms += monitor.update(table[start : start + size])
        monitor.save(path)
        monitor = iw.Monitor.load(path)
    return alarms + monitor.finish(), monitor


def test_excluded_cells_neither_alarm_nor_teach_and_a_later_fault_is_found(plant, tmp_path):
    plant.iloc[100:200] *= 3
    plant.iloc[600:700, :2] = np.nan
    plant.iloc[700:800, :2] += 50
    plant.iloc[1200:, 1] += 6
    exclude = [(100, 200), ("2025-03-03 10:00", "200min", "pump*")]
    alarms = iw.watch(plant, exclude=exclude, record=True, **JOB)
    assert faults(alarms) == [("pump_heat", 1200)]
    assert spans(alarms.monitor) == [(100, 200, None), (600, 800, ("pump_flow", "pump_heat"))]
    assert alarms.monitor.excluded[1].last_time == "2025-03-03T13:19:00"
    assert alarms.monitor.training_rows == 400
    assert not alarms.monitor.record.gaps.silences(plant.columns, len(plant))
    again, monitor = in_pieces(plant, tmp_path / "state", 170, exclude=exclude, **JOB)
    assert (again, monitor.excluded) == (alarms, alarms.monitor.excluded)
    scores = iw.score(plant, exclude=exclude, **JOB)
    assert not np.isinf(scores.expected).any()
    assert np.nanmax(scores.total[:1200]) < np.median(scores.total[1200:1250])


def test_other_columns_are_watched_meanwhile_and_these_from_the_first_row_after(plant):
    plant.iloc[600:, 0] += 60
    plant.iloc[650:, 2] += 60
    first, second = iw.watch(plant[:900], exclude=[(600, 800, ["pump_flow"])], **JOB)
    assert (first.suspects[0], second.suspects[0]) == ("fan", "pump_flow")
    assert 800 <= second.row < 805


@pytest.mark.parametrize(
    ("zone", "span", "rows"),
    [
        (None, (pd.Timestamp("2025-03-03 01:00"), timedelta(hours=1)), [(60, 120)]),
        (None, (np.datetime64("2025-03-04T00:30"), None), [(1470, 1500)]),
        (None, (time(23, 50), "00:10"), [(0, 10), (1430, 1450)]),
        (None, "..5", [(0, 5)]),
        ("Europe/Berlin", "2025-03-03T01:00..2025-03-03T02:00", [(60, 120)]),
        ("Europe/Berlin", "2025-03-03T01:00Z..2025-03-03T02:00Z", [(120, 180)]),
        ("UTC", (1740963600, 1740967200), [(60, 120)]),
    ],
)
def test_the_ways_to_give_a_span(plant, zone, span, rows):
    monitor = iw.Monitor(train=5000, exclude=[span])
    monitor.update(plant.tz_localize(zone))
    assert [each[:2] for each in spans(monitor)] == rows


def test_a_step_of_every_that_a_span_touches_is_excluded(plant):
    monitor = iw.Monitor(every="10min", exclude=["2025-03-03T00:25..10min", (10, 12)])
    monitor.update(plant)
    assert spans(monitor) == [(2, 4, None), (10, 12, None)]


def test_a_reference_is_cleaned_by_times_and_by_rows_under_zero(plant):
    good, later = plant[:600].copy(), plant[600:].copy()
    good.iloc[100:350, 0] = 100 + 6 * (good.iloc[100:350, 0] - 100)
    later.iloc[500:, 0] = 100 + 3.5 * (later.iloc[500:, 0] - 100)
    by_time, by_row, neither = (
        iw.watch(later, reference=good, arl=1e6, exclude=exclude)
        for exclude in ([(good.index[100], good.index[350])], [(-500, -250)], [])
    )
    assert by_time == by_row != neither
    assert (by_time[0].suspects[0], by_time[0].row >= 500) == ("pump_flow", True)


def stopping(plant):
    """It stands for 60 rows in each 250, and takes 10 more to warm up."""
    phase = (np.arange(len(plant)) - 100) % 250
    plant[phase < 60] = 0.0
    plant[(phase >= 60) & (phase < 70)] *= 0.5
    return phase >= 60


@pytest.mark.parametrize(
    ("when", "settle", "cells"),
    [
        ("state", "10min", (False, True)),
        ("not state", 10, ("on", "off")),
        ("state == 'in use' and fan > 1", "10min", ("idle", "in use")),
        ("state >= 100", 10, (3.5, 900)),
    ],
)
def test_only_settled_rows_are_learned_and_watched(plant, tmp_path, when, settle, cells):
    plant["state"] = np.array(cells)[stopping(plant).astype(int)]
    plant.iloc[1250:1350, 3] += 6
    options = {"when": when, "settle": settle, "ignore": ["state"] * (">=" in when), **JOB}
    alarms = iw.watch(plant[:1350], **options)
    assert faults(alarms) == [("tank", 1250)]
    assert spans(alarms.monitor) == [(0, 10, None), *((row, row + 70, None) for row in range(100, 1200, 250))]
    assert "state" not in alarms.monitor.names
    assert in_pieces(plant[:1350], tmp_path / "state", 165, **options)[0] == alarms


def test_a_condition_stands_through_empty_cells_and_each_unit_has_its_own():
    table = pd.DataFrame({"unit": [1, 2] * 4, "a": range(8), "on": [1, 0, None, None, 0, 1, None, None]})
    monitor = iw.Monitor(by="unit", when="on", exclude=[(0, 1, "a", 1)])
    monitor.update(table)
    assert [(span.unit, span.start_row, span.stop_row, span.cause) for span in monitor.excluded] == [
        (1, 0, 1, "exclude"),
        (1, 2, 4, "when"),
        (2, 0, 2, "when"),
    ]


def test_stopped_rows_do_not_enter_the_means_of_every(plant):
    plant["on"] = stopping(plant)
    plant.iloc[1240:, 2] += 6 * plant["on"][1240:]
    alarms = iw.watch(plant[:1350], when="on", settle=10, every="3min", train=150, arl=1e6)
    assert faults(alarms) == [("fan", 413)]


def test_uneven_rows_are_not_silent_while_they_are_excluded(plant):
    steps = np.random.default_rng(1).exponential(300, len(plant))
    plant.index = plant.index[0] + pd.to_timedelta(steps.cumsum(), "s")
    assert not iw.watch(plant, period="2h", exclude=[(700, 1200)], train=500, arl=1e6)


def test_a_known_model_takes_excluded_cells_as_missing():
    model = iw.Ising(4, {(0, 1): 0.8})
    changed = model.with_coupling(2, 3, 1.5)
    table = np.vstack(
        [model.sample(300, 1), changed.sample(300, 2), model.sample(300, 3), changed.sample(300, 4)]
    )
    assert [alarm.row > 900 for alarm in iw.watch(table, model, arl=1e6, exclude=[(300, 600)])] == [True]


def test_an_exclusion_is_added_while_it_runs_and_outlasts_a_change_of_the_option(plant, tmp_path):
    plant.iloc[600:700] += 50
    plant.iloc[1000:, 2] += 6
    monitor = iw.Monitor(exclude=[(10, 20)], **JOB)
    alarms = monitor.update(plant[:500])
    with pytest.raises(iw.InputError, match="times are dates"):
        monitor.exclude(5.5, 9.5)
    assert monitor.exclude(plant.index[600], None) == []
    assert "Did you mean 'tank'" in monitor.exclude(0, 5, "tnak")[0]
    monitor.save(tmp_path / "state")
    monitor = iw.Monitor.load(tmp_path / "state", exclude=[])
    alarms += monitor.update(plant[500:700])
    assert monitor.unwatched() == ["every column (excluded)"]
    assert monitor.leader.excluded_share == 1
    monitor.clear_exclusions()
    assert faults(alarms + monitor.update(plant[700:1200])) == [("fan", 1000)]


def test_looking_back_leaves_the_same_cells_out(plant):
    plant["on"] = stopping(plant)
    plant.iloc[500:560, 0] += 40
    plant.iloc[1000:, 3] += 2 * plant["on"][1000:]
    options = {"when": "on", "settle": "10min", "exclude": [(500, 560, "pump*")]}
    [change] = iw.segment(plant, **options).changes
    assert (change.suspects[0], abs(change.change_row - 1000) < 5) == ("tank", True)
    assert [change.nodes for change in iw.compare(plant, at=1000, **options)] == [("tank",)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": (100, 200)}, "each span to exclude is"),
        ({"exclude": [(200, 100)]}, "stop after it starts"),
        ({"exclude": ["2025-03-04..2025-03-03"]}, "stop after it starts"),
        ({"exclude": [(5, "2025-03-04")]}, "from a row to a row"),
        ({"exclude": ["01/02/2025.."]}, "either of two days"),
        ({"exclude": [(-9, -1)]}, "only a reference"),
        ({"exclude": ["2025-03-04.."], "time": "none"}, "no times"),
        ({"exclude": ["m1@1..2"]}, "names a unit"),
        ({"exclude": [(None, None)]}, "1,500 rows were excluded"),
        ({"when": "tnak"}, "did you mean 'tank'"),
        ({"when": "pump*"}, "matches 2"),
        ({"when": "fan > 1 or tank > 1"}, "must be a condition"),
        ({"when": "fan > tank"}, "cannot tell"),
        ({"when": "__import__('os').getpid()"}, "no such column"),
        ({"settle": "5min"}, "give when too"),
        ({"adopt": "sometimes"}, "never, a number of rows"),
        ({"direction": {"fan": "left"}}, "up, down or both"),
        ({"tolerance": -1}, "tolerance must be"),
    ],
)
def test_what_cannot_be_meant_is_refused(plant, options, cause):
    with pytest.raises(iw.InputError, match=cause):
        iw.watch(plant, **options)


@pytest.mark.parametrize("clock", ["none", "rows", "clock"])
def test_a_long_stop_uses_up_neither_training_nor_the_baseline(clock, tmp_path):
    """It stands twice for longer than the baseline's window, and its cycle goes on meanwhile."""
    rows, period = np.arange(19_000), {"none": None, "rows": 24, "clock": "1d"}[clock]
    values = np.random.default_rng(2).normal(size=(len(rows), 3))
    values += 4 * np.sin(2 * np.pi * rows / 24)[:, None] * bool(period)
    values[18_707:, 1] += 2
    table = pd.DataFrame(values, pd.date_range("2025", periods=len(rows), freq="h"), ["a", "b", "c"])
    table = table if clock == "clock" else table.reset_index(drop=True)
    table["on"] = (rows < 200) | ((rows >= 9203) & (rows < 9700)) | (rows >= 18_707)
    options = {"when": "on", "period": period, **JOB}
    alarms = iw.watch(table, **options)
    [alarm] = alarms
    assert alarms.monitor.training_rows == 9303
    assert alarm.suspects[0] == "b" and 18_707 <= alarm.row < 18_730 and alarm.change_row > 9690
    assert alarms.monitor.leader.pipeline.learned.places < 1200
    assert in_pieces(table, tmp_path / "state", 3101, **options)[0] == alarms
