"""Spans of time, gaps, and cycles that follow the clock."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.core.durations import DAY, HOUR, WEEK, in_words, microseconds
from isingwatch.core.settings import Settings
from isingwatch.reading.frames import as_table
from isingwatch.timing.cycles import find_cycles
from isingwatch.timing.pace import Pace
from isingwatch.timing.timeline import Timeline

QUIET = {"arl": 1e6}


def named(alarms):
    return [alarm.changes[0].nodes for alarm in alarms]


def test_spans_have_one_spelling():
    assert {Settings(train=given).train for given in ("1d", "24h", "1 Day", "23h60min", timedelta(1))} == {
        "1d"
    }
    assert (
        Settings(period="1w,1d").period == Settings(period=("24h", pd.Timedelta("7D"))).period == ("1d", "1w")
    )
    assert [microseconds(text) for text in ("3M", "0s", "5", "1 parsec", "")] == [None] * 5
    assert [in_words(seconds) for seconds in (0.25, 3599.9, 7500, 90_000)] == [
        "0.25 s",
        "60 min",
        "2 h 5 min",
        "1 d 1 h",
    ]


def test_spans_give_the_alarms_of_their_rows(sensors, in_pieces):
    table = sensors(1500, link=1100)
    [alarm] = iw.watch(table, train="2d", arl="1y")
    assert [alarm] == iw.watch(table, train=576, arl=365 * 288)
    assert [alarm] == in_pieces(table, (300, 576, 900), train="2d", arl="1y").alarms
    assert alarm.delay == 300 * (alarm.row - alarm.change_row)
    assert alarm.time_interval == tuple(table.time[row].isoformat() for row in alarm.change_interval)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"train": "30d"}, "train is 30d"),
        ({"train": "20min"}, "fewer than the 10 rows"),
        ({"period": "5min"}, "a row comes every 5 min"),
        ({"arl": "1min"}, "must be longer"),
        ({"arl": "1y", "time": "none"}, "the rows have no times"),
        ({"train": "soon"}, "span of time such as"),
        ({"every": 5}, "every must be a span"),
    ],
)
def test_a_span_that_cannot_hold_is_refused(sensors, settings, words):
    with pytest.raises(iw.InputError, match=words):
        iw.watch(sensors(700), **settings)


def test_a_misspelled_column_is_refused_before_training(sensors):
    with pytest.raises(iw.InputError, match="given names"):
        iw.Monitor(train="30d", given=["lode"]).update(sensors(1))


def test_a_model_takes_a_span_too():
    spins = np.vstack([iw.Ising(4).sample(300, 0), iw.Ising(4, {(0, 2): 1.0}).sample(200, 1)])
    table = pd.DataFrame(spins, pd.date_range("2024-01-01", periods=500, freq="h"))
    assert iw.watch(table, iw.Ising(4), arl="1y") == iw.watch(table, iw.Ising(4), arl=8760) != []


@pytest.mark.parametrize("unit", [1, 1000, 10**9])
def test_unix_times_are_dates(sensors, unit):
    table = sensors(900, link=600)
    [dated] = iw.watch(table, **QUIET)
    [alarm] = iw.watch(table.assign(time=(1_704_672_000 + 300 * np.arange(900)) * unit), **QUIET)
    assert (alarm.row, alarm.time, alarm.delay) == (dated.row, f"{dated.time}+00:00", dated.delay)


@pytest.mark.parametrize("period", [288, "1d", None])
def test_missing_hours_raise_no_alarm_and_hide_no_change(sensors, in_pieces, period):
    table = sensors(2600, link=2300, daily=4).drop(
        [*range(400, 430), *range(1500, 1512), 1700, *range(1800, 2100)]
    )
    alarms = iw.watch(table, train=864, period=period, **QUIET)
    assert named(alarms) == [("a", "b")]
    assert abs(table.index[alarms[0].change_row] - 2300) < 30
    assert alarms[0].time == table.time.iloc[alarms[0].row].isoformat()
    assert sum("daily cycle" in note.text for note in alarms.notes) == (period is None)
    if period is None:
        assert in_pieces(table, (500, 1470, 1757), train=864, **QUIET).alarms == alarms


def test_nothing_is_predicted_across_a_gap(sensors):
    table = sensors(9000, link=8600)
    table[["c", "d"]] = table[["c", "d"]].cumsum()
    table = table.drop(range(1000, 8000))
    assert named(iw.watch(table, **QUIET)) == [("a", "b")]
    assert iw.watch(table, time="none", **QUIET)[0].row < 1050


@pytest.mark.parametrize("start", ["2024-03-21", "2024-10-17"])
def test_a_cycle_follows_local_time(sensors, start):
    table = sensors(2200, "10min", link=2000, daily=6, start=start, zone="Europe/Berlin")
    assert named(iw.watch(table, train="7d", period="1d", **QUIET)) == [("a", "b")]
    table["time"] = table.time.dt.tz_convert("UTC")
    assert iw.watch(table, train="7d", period="1d", **QUIET)[0].row < 2000


def test_daily_and_weekly_cycles_are_found_together(sensors):
    alarms = iw.watch(sensors(2500, "30min", link=2300, daily=4, weekly=5), train="4w", **QUIET)
    assert [note.text.split()[1] for note in alarms.notes] == ["daily", "weekly"]
    assert named(alarms) == [("a", "b")]


@pytest.mark.parametrize("days", [2, 5, 15])
def test_a_cycle_is_found_where_there_is_one_and_nowhere_else(days):
    random, walls = np.random.default_rng(days), np.arange(days * 96) * HOUR / 4
    noise = random.normal(size=(len(walls), 120))
    slow = [
        noise,
        noise.cumsum(axis=0),
        noise.cumsum(axis=0).cumsum(axis=0),
        np.abs(noise).cumsum(axis=0),
        noise * 0,
    ]
    assert [find_cycles(values, walls, HOUR / 4) for values in slow] == [{}] * 5
    noise[:, 3] += 5 * np.sign(np.sin(2 * np.pi * walls / DAY))
    found = find_cycles(noise, walls, HOUR / 4)
    assert WEEK not in found
    assert np.flatnonzero(found[DAY]).tolist() == [3]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_cycle_is_found_in_any_units(unit):
    walls = np.arange(5 * 96) * HOUR / 4
    values = np.random.default_rng(0).normal(size=(len(walls), 3))
    values[:, 1] += 3 * np.sin(2 * np.pi * walls / DAY)
    assert find_cycles(unit * values, walls, HOUR / 4)[DAY].tolist() == [False, True, False]


def test_trading_days_have_no_gaps_and_keep_a_period_in_rows(sensors):
    table = sensors(1200, "B", link=900)
    assert (
        [alarm.row for alarm in iw.watch(table, period=5, **QUIET)]
        == [alarm.row for alarm in iw.watch(table, period=5, time="none", **QUIET)]
        != []
    )


def test_places_follow_the_clock_in_any_pieces():
    minutes = np.flatnonzero(np.random.default_rng(0).random(3000) < 0.8)
    minutes[1000:] += 5000
    stamps = np.repeat(minutes[:, None] * 60e6, 2, axis=1)
    pace, timeline = Pace(60e6, 90e6, 60e6, (60,), HOUR), Timeline(Pace(60e6, 90e6, 60e6, (60,), HOUR))
    places = Timeline(pace).place(len(stamps), stamps)
    assert (places % 60 == minutes % 60).all()
    assert (
        np.concatenate(
            [
                [timeline.stop - 1] if timeline.place_next(part) else timeline.place(len(part), part)
                for part in np.array_split(stamps, 1800)
            ]
        ).tolist()
        == places.tolist()
    )
    assert [timeline.row_at(place) for place in places.tolist()] == list(range(len(stamps)))
    assert timeline.places_of(5, 2000).tolist() == places[5:2000].tolist()


def test_a_reference_gives_the_phase_by_its_clock(sensors):
    reference, table = (
        sensors(1200, daily=5),
        sensors(900, link=600, daily=5, seed=1, start="2024-03-01 13:35"),
    )
    assert named(iw.watch(table, reference=reference, **QUIET)) == [("a", "b")]


def test_every_averages_as_pandas_does(sensors, in_pieces):
    table = sensors(5000, "13s", link=4000)
    table.loc[np.arange(5000) % 3 > 0, "c"] = np.nan
    means = table.resample("1min", on="time").mean()
    [expected], [alarm] = iw.watch(means, **QUIET), iw.watch(table, every="1min", **QUIET)
    assert (alarm.row, alarm.time, alarm.changes) == (expected.row, expected.time, expected.changes)
    run = in_pieces(table, (1001, 3002), every="1min", **QUIET)
    assert (run.alarms, run.monitor.rows, run.monitor.rows_read) == ([alarm], len(means), 5000)


def test_rows_that_slow_down_for_good_are_still_watched(sensors):
    table = sensors(1800, link=1500)
    table.loc[900:, "time"] = pd.date_range("2024-02-01", periods=900, freq="h")
    [alarm] = iw.watch(table, **QUIET)
    assert (alarm.changes[0].nodes, alarm.row < 1600) == (("a", "b"), True)


def test_a_fit_takes_spans(sensors):
    table = sensors(700, link=0)
    assert iw.fit(table, train="2d", period="12h") == iw.fit(table, train=576, period=144)


@pytest.mark.parametrize("as_bits", [False, True])
def test_a_trace_is_the_evidence_after_each_row(sensors, as_bits):
    table = sensors(900, link=650).drop([400, 401, *range(500, 560)]).set_index("time")
    table, monitor, expected = table > 0 if as_bits else table, iw.Monitor(train=200), []
    for row in range(len(table)):
        alarms = monitor.update(table[row : row + 1])
        expected.append(alarms[0].statistic if alarms else (monitor.evidence() or [np.nan])[0])
    np.testing.assert_array_equal(iw.watch(table, train=200, trace=True).statistics, expected)
    assert np.nanmax(expected) > 2 * np.nanmedian(expected)


def test_a_cycle_that_training_could_not_show_is_found_once_alarms_recur(sensors, in_pieces, tmp_path):
    table, settings = sensors(6000, "15min", link=5700, weekly=6), {"train": "3d", **QUIET}
    alarms = iw.watch(table, report=tmp_path / "page.html", **settings)
    [found] = [note.row for note in alarms.notes if "weekly cycle" in note.text]
    assert named([alarm for alarm in alarms if alarm.row > found]) == [("a", "b")]
    assert alarms.monitor.open_alarms == alarms[-1:]
    assert alarms.monitor.training_rows == 288
    assert in_pieces(table, (found - 9, found + 1), **settings).alarms == alarms
    told_not_to = iw.watch(table, period="none", **settings)
    assert not any("weekly cycle" in note.text for note in told_not_to.notes)
    assert [each.severity for each in told_not_to.incidents[:3]] == ["critical", "critical", "warning"]


def test_a_period_that_the_rows_cannot_hold_is_refused_early_in_training(sensors):
    monitor, table = iw.Monitor(train="30d", period="1w"), sensors(100, "1s")
    monitor.update(table[:50])
    assert "50 of about 2,592,000 rows" in monitor.describe()[-1]
    with pytest.raises(iw.InputError, match="period may be at most"):
        monitor.update(table[50:])


def test_a_step_of_every_takes_late_rows_and_keeps_autumns_hours_apart(sensors):
    table = sensors(600, "10min", start="2024-10-25", zone="Europe/Berlin")
    assert iw.watch(table, every="1h", train=50).monitor.rows == 100
    assert (
        iw.watch(
            sensors(2000, "1h", start="2024-09-01", zone="Europe/Berlin"), every="1d", train=50
        ).monitor.rows
        == 84
    )
    monitor, table = iw.Monitor(every="1min", train=10), sensors(120, "20s")
    monitor.update(replace(as_table(table.iloc[[*range(59), 60, 59, *range(61, 100)]]), faults=[]))
    monitor.finish()
    assert monitor.rows == 34
    monitor.update(table[100:])
    monitor.finish()
    assert [monitor.time_at(row)[-5:] for row in range(32, 40)] == [
        f"{minute}:00" for minute in range(32, 40)
    ]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_times_in_text_are_saved_as_arrays(sensors, zone):
    table, monitor = sensors(300, start="2024-10-26 12:00", zone=zone), iw.Monitor()
    for row in table.assign(time=table.time.astype(str)).to_dict("records"):
        monitor.update(row)
    labels = [monitor.time_at(row) for row in range(300)]
    assert list(map(pd.Timestamp, labels)) == list(table.time)
    [(_, saved)] = monitor.state()["fleet"]["tracks"][0]["times"]
    assert saved.nbytes <= 16 * 300
    assert list(map(iw.Monitor.from_state(monitor.state()).time_at, range(300))) == labels


def test_a_column_that_is_missing_in_two_rows_of_five_is_learned(sensors):
    table = sensors(3200, link=3000)
    table.loc[np.random.default_rng(0).random(3200) < 0.4, "c"] = np.nan
    assert named(iw.watch(table, train=2900, **QUIET)) == [("a", "b")]
