"""Faults that anyone would see on a plot, and stories that must be told truly."""

import hard_cases
import messy_tables
import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.report.alarm_words import describe_alarm


def run(name, seed):
    table, options = getattr(hard_cases, name)(np.random.default_rng(seed))
    return iw.watch(table, **options)


def sensors(rows=1400, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(100, 2, (rows, 4)), columns=list("abcd"))


@pytest.mark.parametrize("seed", range(60))
def test_after_any_history_a_gross_fault_is_named(seed):
    assert messy_tables.outcome(seed) is None


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "start", "by", "kind", "worsens"),
    [
        ("one_series", 800, 804, "shifted", False),
        ("dies_during_a_fault", 850, 854, "shifted", True),
        ("dies_during_a_wide_fault", 850, 854, "shifted", True),
        ("saw_tooth", 730, 734, "shifted", False),
        ("exact_ramp", 800, 804, "shifted", False),
        ("given_is_missing", 900, 904, "shifted", False),
        ("back_from_silence", 700, 704, "shifted", True),
        ("dropout_in_training", 750, 754, "shifted", False),
        ("goes_flat", 800, 812, "frozen", False),
        ("goes_silent", 800, 840, "silent", False),
        ("sticks_at_a_code", 800, 840, "silent", False),
        ("job_at_the_wrong_hour", 3060, 3064, "shifted", False),
        ("large_batch", 2432, 2436, "shifted", False),
    ],
)
def test_a_plain_fault_is_told_once_and_in_time(name, start, by, kind, worsens, seed):
    [alarm] = [each for each in run(name, seed) if each.row >= start and each.resolves is None]
    assert alarm.row <= by
    assert (alarm.changes[0].kind, alarm.suspects[0], alarm.worsens is not None) == (kind, "d", worsens)


@pytest.mark.parametrize("seed", range(3))
def test_a_machine_that_runs_at_twice_its_level_is_told_so(seed):
    table, _ = hard_cases.running_level_doubles(np.random.default_rng(seed))
    [alarm] = iw.watch(table, arl=100_000)
    assert np.count_nonzero(table.d[750 : alarm.row + 1]) <= 10
    assert (alarm.changes[0].before, alarm.changes[0].after) == pytest.approx((100, 200), abs=8)


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("offset_under_a_load", [(2060, 2100)]),
        ("brief_faults_in_turn", [(end, end + 40) for end in (550, 650, 750, 850)]),
        ("dip_in_a_noisy_ramp", [(2811, 3000)]),
        ("goes_flat", [(1000, 1060)]),
        ("stops_while_faulty", [None]),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_each_fault_is_one_story(name, ends, seed):
    incidents = run(name, seed).incidents
    assert len(incidents) == len(ends)
    for incident, end in zip(incidents, ends, strict=True):
        assert [alarm.resolves for alarm in incident.alarms] == [None] + [incident.row] * bool(end)
        assert not end or end[0] <= incident.alarms[-1].row <= end[1]
        assert name == "brief_faults_in_turn" or incident.columns[0] == "d"


def test_columns_that_seldom_move_are_not_said_never_to_meet():
    assert not any("never share" in note.text for note in run("slow_readings", 0).notes)


@pytest.mark.parametrize("as_reference", [False, True])
def test_a_gross_episode_in_the_normal_rows_is_named_and_not_learned(as_reference):
    table = sensors()
    table.loc[250:259, "d"] = 0
    table.loc[750:, "d"] += 6
    alarms = iw.watch(table[500:], reference=table[:500]) if as_reference else iw.watch(table)
    assert any("d: rows 250 to 259" in note.text for note in alarms.notes)
    assert alarms[0].suspects[0] == "d" and 0 <= alarms[0].row + 500 * as_reference - 750 < 12


def test_what_training_shows_twice_is_normal():
    table = sensors()
    table.loc[np.arange(1400) % 200 < 4, "d"] += 90
    alarms = iw.watch(table, arl=1e6)
    assert (list(alarms), alarms.notes) == ([], [])


def test_gaps_like_earlier_ones_and_columns_that_take_each_others_places_are_no_alarm():
    table = sensors(2000).assign(e=lambda frame: frame.a.sample(frac=1, random_state=0).to_numpy())
    table.loc[np.arange(2000) % 300 > 220, "b"] = table.loc[1200:, "c"] = table.loc[:1190, "e"] = np.nan
    assert iw.watch(table, arl=1e6) == []
    table.loc[1500:, "a"] = np.nan
    [alarm] = iw.watch(table, arl=1e6)
    assert "a went silent" in describe_alarm(alarm)[0]


def test_a_silence_is_resolved_when_values_come():
    table = sensors()
    table.loc[800:999, "d"] = np.nan
    [incident] = iw.watch(table, arl=1e6).incidents
    assert (incident.state, incident.start_row, incident.end_row) == ("ended", 800, 1000)


def test_an_error_count_is_still_watched_after_an_outage():
    table = sensors(3000).assign(errors=0.0)
    for start in 700, 2500:
        table.loc[start : start + 19, "errors"] = np.random.default_rng(start).integers(50, 90, 20)
    alarms = iw.watch(table, period=24, arl=1e6)
    assert [(each.start_row, each.state) for each in alarms.incidents] == [(700, "ended"), (2500, "ended")]
    assert alarms.monitor.unwatched() == []


def test_a_column_that_was_ignored_for_a_while_is_watched_at_once(tmp_path):
    table = sensors(2000)
    table.loc[900:999, "d"] += 8
    table.loc[1030:, "d"] -= 8
    monitor = iw.Monitor(train=800, arl=1e6)
    [first] = monitor.update(table[:950])
    monitor.save(tmp_path / "state")
    monitor = iw.Monitor.load(tmp_path / "state", ignore=["d"])
    [dropped] = monitor.update(table[950:1020])
    assert (dropped.resolves, dropped.withdrawn) == (first.row, True)
    monitor.save(tmp_path / "state")
    [alarm] = iw.Monitor.load(tmp_path / "state", ignore=[]).update(table[1020:1100])
    assert alarm.suspects[0] == "d" and alarm.row < 1040


@pytest.mark.parametrize("period", [None, "2h"])
def test_rows_after_a_clock_has_stepped_back_are_watched(period):
    table = sensors().set_index(pd.date_range("2025-01-06", periods=1400, freq="min", name="time"))
    table.index = table.index.where(np.arange(1400) < 900, table.index - pd.Timedelta("2h"))
    table.iloc[950:980, 3] = 0
    monitor = iw.Monitor(arl=1e6, period=period)
    alarms = monitor.update(table[:900]) + monitor.update(table[900:])
    assert (monitor.rows, alarms[0].row, alarms[0].suspects[0]) == (1400, 952, "d")


def test_a_long_gap_in_time_gets_a_note():
    table = sensors().set_index(pd.date_range("2025-01-06", periods=1400, freq="min", name="time"))
    notes = iw.watch(table.drop(table.index[800:1100])).notes
    assert [note.row for note in notes if "No row came for 5 h" in note.text] == [800]


@pytest.mark.parametrize("options", [{"lags": 20, "train": 12}, {"up": 1}])
def test_options_that_cannot_hold_are_refused(options):
    with pytest.raises(iw.InputError):
        iw.watch(sensors(), **options)


def test_prices_beside_a_step_do_not_end_the_watch(real_data):
    table = pd.read_csv(real_data / "stocks_20/sp500_dataset.csv.gz", index_col=0)[4322:4770]
    table["noise"] = np.random.default_rng(0).standard_normal(448) + 10 * (np.arange(448) >= 400)
    assert any("noise" in alarm.suspects for alarm in iw.watch(table, train=250, arl=1000))


def test_a_jump_that_is_novel_too_is_resolved_as_soon_as_any():
    incident = run("brief_faults_in_turn", 2).incidents[1]
    assert 650 <= incident.alarms[-1].row < 690
