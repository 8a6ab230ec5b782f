"""Rows that were seen before are skipped, and no others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.reading.frames import as_table
from isingwatch.timing import memory


def fed(*parts, **settings):
    monitor = iw.Monitor(train=300, arl=1e6, **settings)
    return [alarm for part in parts for alarm in monitor.update(part)], monitor


@pytest.mark.parametrize("remembered", [50, 8192])
@pytest.mark.parametrize("times", ["dates", "numbers", "shared", "bits"])
def test_overlaps_give_the_alarms_of_one_clean_run(sensors, monkeypatch, times, remembered):
    monkeypatch.setattr(memory, "ROWS_REMEMBERED", remembered)
    table = sensors(900, link=600)
    if times != "dates":
        table["time"] = np.arange(900) // (1 if times == "numbers" else 3)
    if times == "bits":
        table[list("abcd")] = table[list("abcd")] > 0
    clean, whole = fed(table)
    alarms, monitor = fed(table[:200], table[:400], table[390:500], table[100:650], table[:], table[600:])
    assert alarms == clean != []
    assert (whole.rows, monitor.rows, monitor.rows_read) == (900, 900, 2460)
    assert "seen before" in monitor.take_notes()[0].text


def test_a_download_may_begin_with_the_last_row_or_before_the_first(sensors):
    table = sensors(400)
    assert fed(table[50:100], table[99:200], table[:300], table[299:300], table[300:])[1].rows == 350


def test_an_export_sent_twice_in_one_table_is_read_once(sensors):
    assert iw.watch(pd.concat([sensors(600)] * 2)).monitor.rows == 600


def test_rows_without_times_are_never_skipped(sensors):
    table = sensors(100).drop(columns="time")
    assert fed(table, table)[1].rows == 200


@pytest.mark.parametrize("remembered", [50, 8192])
def test_other_rows_at_old_times_are_refused_and_nothing_is_read(sensors, monkeypatch, remembered):
    monkeypatch.setattr(memory, "ROWS_REMEMBERED", remembered)
    first, second = (sensors(600, seed=seed).assign(time=np.arange(600)) for seed in (0, 1))
    _, monitor = fed(first)
    with pytest.raises(iw.InputError, match="goes back from 599 to 0"):
        monitor.update(second)
    assert monitor.rows == monitor.rows_read == 600
    table = sensors(900)
    with pytest.raises(iw.InputError, match="sort the rows"):
        iw.watch(pd.concat([table[:300], table[600:], table[300:600]]))


def test_the_hour_that_autumn_repeats_is_read_in_order(sensors):
    table = sensors(900, "10min", link=700, start="2022-10-26", zone="Europe/Berlin")
    alarms = iw.watch(table.assign(time=table.time.dt.tz_localize(None)), arl=1e6)
    assert [alarm.row for alarm in alarms] == [alarm.row for alarm in iw.watch(table, arl=1e6)] != []
    assert "autumn" in alarms.notes[0].text


def test_a_resumed_monitor_takes_another_arl_and_keeps_its_baseline(sensors, tmp_path):
    table = sensors(1000, link=700)
    fed(table[:650])[1].save(tmp_path / "state")
    [usual], [sooner] = (
        iw.Monitor.load(tmp_path / "state", **new).update(table) for new in ({}, {"arl": 2000})
    )
    assert 700 < sooner.row < usual.row
    assert iw.Monitor.load(tmp_path / "state", min_change=0.7).update(table[: usual.row + 1]) == []
    with pytest.raises(iw.InputError, match="lags cannot change"):
        iw.Monitor.load(tmp_path / "state", lags=1)


def test_a_resumed_monitor_may_ignore_a_column_and_take_it_back(sensors, tmp_path):
    table, path = sensors(2400, link=2000), tmp_path / "state"
    table.loc[700:1199, "b"] += 50
    fed(table[:690])[1].save(path)
    monitor = iw.Monitor.load(path, ignore=["b"])
    assert monitor.update(table[:1200].assign(b="broken")) == []
    assert (monitor.unwatched(), monitor.watched_share) == ([], 1)
    monitor.save(path)
    [alarm] = iw.Monitor.load(path, ignore=[]).update(table)
    assert (alarm.changes[0].nodes, alarm.row > 2000) == (("a", "b"), True)


def test_rows_that_come_newest_first_are_refused(sensors):
    with pytest.raises(iw.InputError, match="newest first"):
        fed(sensors(5)[::-1])


def test_a_file_that_goes_back_in_time_is_refused_by_its_line(sensors, tmp_path):
    sensors(300).assign(time=[*range(299), 7]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(iw.InputError, match=r"line 301\): column 'time' goes back from 298 to 7"):
        iw.watch(tmp_path / "a.csv")


def test_single_rows_are_remembered_as_a_batch_is(sensors):
    table = sensors(200)
    states = [
        fed(*parts)[1].state()["fleet"]["tracks"][0]["gate"] for parts in ([table], table.to_dict("records"))
    ]
    np.testing.assert_equal(*states)


def test_a_row_put_in_among_those_seen_is_skipped_with_them(sensors):
    table = sensors(400)
    assert fed(table[:300].drop(100), table)[1].rows == 399
    assert fed(table[:300], pd.concat([table[:101], table[100:101].assign(a=0), table[101:]]))[1].rows == 400


def test_a_download_may_overlap_the_hour_that_autumn_repeats(sensors):
    table = sensors(60, "10min", start="2022-10-29 22:00", zone="Europe/Berlin")
    table["time"] = table.time.dt.tz_localize(None)
    assert [fed(table[:cut], table[10:])[1].rows for cut in range(22, 40)] == [60] * 18


@pytest.mark.parametrize("row", [0, 1, 100, 800])
@pytest.mark.parametrize("stray", ["1970-01-01", "2035-05-05"])
def test_a_stray_time_in_a_stream_spoils_no_training(sensors, row, stray):
    table = sensors(1300, link=1100, daily=4)
    table.loc[row, "time"] = pd.Timestamp(stray)
    monitor = iw.Monitor(train="3d", arl=1e6)
    [alarm] = monitor.update(replace(as_table(table), faults=[]))
    assert (alarm.changes[0].nodes, monitor.rows) == (("a", "b"), 1300)
    assert monitor.training_rows == 866 or row == 0
    assert any("daily cycle" in note.text for note in monitor.take_notes())


def test_a_time_far_ahead_does_not_make_update_refuse_all_after_it(sensors):
    table = sensors(900, link=600)
    table.loc[400, "time"] = pd.Timestamp("2035-05-05")
    [alarm], monitor = fed(table[:401], table[390:402], table)
    assert (alarm.changes[0].nodes, monitor.rows) == (("a", "b"), 900)
