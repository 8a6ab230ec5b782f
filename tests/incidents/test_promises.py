"""What incidents promise, on numeric, slow and two-valued columns."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import second_changes as changes

import isingwatch as iw
from isingwatch.core.alarm import OF_A_NODE
from isingwatch.incidents.ending import idle_range
from isingwatch.incidents.relapses import Relapses
from isingwatch.incidents.returning import Scale, Search
from isingwatch.learned import judge
from isingwatch.report.alarm_words import describe_alarm

KINDS = pytest.mark.parametrize("kind", changes.KINDS)
FAULTS = {
    "numbers": ["link", "level", "noise", "stuck", "tighter", "louder"],
    "slow": ["link", "noise", "stuck", "tighter", "louder"],
    "two-valued": ["link", "level", "stuck", "tighter"],
}
START, STOP = 1200, 1450


@cache
def stories(kind):
    """About thirty runs, each with one fault."""
    return [
        (name, changes.alarms_on(kind, STOP + 400, [(changes.FIRST[name], START, STOP)], seed))
        for seed, name in enumerate(FAULTS[kind] * (30 // len(FAULTS[kind])), 20)
    ]


def at_least(share, runs):
    return share - 2 * np.sqrt(share * (1 - share) / runs)


@KINDS
def test_one_fault_is_one_story(kind):
    right = [
        [alarm.resolves is not None for alarm in alarms]
        == [False, True]
        == [each.row >= STOP for each in alarms]
        and changes.FIRST[name].is_named(alarms[0])
        for name, alarms in stories(kind)
    ]
    assert np.mean(right) >= at_least(0.95, len(right))


@KINDS
def test_every_alarm_is_in_one_incident_which_ends_in_one_way(kind):
    for _, alarms in stories(kind):
        incidents = alarms.incidents
        assert sorted((each for one in incidents for each in one.alarms), key=lambda each: each.row) == alarms
        for incident in incidents:
            ends = [alarm for alarm in incident.alarms if alarm.resolves is not None]
            assert len(ends) == (incident.state in ("ended", "withdrawn"))
            assert (incident.end_row is None) == (incident.state == "open")
            assert (incident.state == "withdrawn") == any(alarm.withdrawn for alarm in ends)
            assert iw.Incident.from_dict(incident.to_dict()) == incident


@KINDS
def test_the_kind_agrees_with_figures_that_differ_visibly(kind):
    for _, alarms in stories(kind):
        for alarm in (each for each in alarms if each.resolves is None):
            change, network = alarm.changes[0], alarm.network
            assert change.before != change.after
            rises = abs(change.after) > abs(change.before)
            assert rises or change.kind not in ("added", "strengthened", "noisier", "frozen")
            assert not rises or change.kind not in ("removed", "weakened", "quieter")
            if network:
                assert abs(network.after - network.before) >= 0.03
                assert (network.after > network.before) == (network.kind == "tightened")


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_can_be_worked_out_again(seed):
    table = np.random.default_rng(seed).normal(50, 2, (2000, 4))
    table[1200:1400, 0] += 6
    table[1600:, 3] = 0.6 * table[1600:, 3] + 0.8 * table[1600:, 2] - 20
    alarms = [alarm for alarm in iw.watch(table, train=1000, arl=1e6) if alarm.resolves is None]
    assert [alarm.changes[0].kind in OF_A_NODE for alarm in alarms] == [True, False]
    for alarm, figure in zip(
        alarms, (lambda rows: rows[:, 0].mean(), lambda rows: np.corrcoef(rows.T)[2, 3]), strict=True
    ):
        told, rows = alarm.changes[0], table[alarm.change_row : alarm.row + 1]
        assert told.after == pytest.approx(figure(rows), abs=0.02)
        assert told.before == pytest.approx(figure(table[:1000]), abs=0.1)


def test_a_level_that_many_columns_share_is_told_as_that():
    table = np.random.default_rng(0).standard_normal((1300, 8))
    table[1200:] += 3
    [alarm] = iw.watch(table, train=1000, arl=1e6)
    assert alarm.network is None and "many signals shifted" in describe_alarm(alarm)[0]


@KINDS
def test_nothing_is_dropped_and_no_alarm_waits(kind, monkeypatch):
    fates, placed = [], judge.joined_by

    def noted(crossing, *others):
        fates.append((crossing, placed(crossing, *others)))
        return fates[-1][1]

    monkeypatch.setattr(judge, "joined_by", noted)
    for seed in range(3):
        fates.clear()
        spells = [(changes.FIRST["tighter"], 1200, 1500), (changes.SECOND["link"], 1350, 1700)]
        alarms = changes.alarms_on(kind, 1900, spells, seed)
        rows = [alarm.row for alarm in alarms if alarm.resolves is None]
        assert len(fates) > len(rows) > 0
        for crossing, incident in fates:
            if incident is None:
                assert crossing.row in rows
            else:
                assert incident.row in {each.row for each in alarms.incidents}


def test_strong_evidence_does_not_wait():
    table = np.random.default_rng(0).standard_normal((1300, 6))
    table[1200:1210] = -40 + table[1200:1210] * [1, 2, 3, 4, 5, 6]
    assert iw.watch(table, train=1000, arl=1e6)[0].row == 1202


@KINDS
def test_an_open_incident_deafens_nothing(kind):
    delays = np.array(
        [
            [changes.delay(kind, first, "cut", 120, seed) for seed in range(8)]
            for first in (None, "stuck", "tighter")
        ]
    )
    in_time = delays[1:] <= 2 * np.median(delays[0])
    assert in_time.mean() >= at_least(0.9, in_time.size)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_a_fault_that_has_only_shrunk_is_not_resolved(memory):
    table = changes.lfilter(
        [np.sqrt(1 - memory**2)], [1, -memory], np.random.default_rng(0).standard_normal((2200, 4)), axis=0
    )
    table[1200:1300, 0] += 20
    table[1300:1800, 0] += 4
    [incident] = iw.watch(table, train=1000, arl=1e6).incidents
    assert 1800 < incident.alarms[-1].row < 1950 and incident.state == "ended"


def test_an_engine_that_wears_is_never_called_normal(real_data):
    table = pd.read_csv(next((real_data / "turbofans").glob("*.csv*")))
    incidents = iw.watch(
        table[table.unit <= table.unit.unique()[11]], by="unit", time="cycle", train=50
    ).incidents
    assert len({incident.unit for incident in incidents}) == 12
    assert not any(incident.state == "ended" for incident in incidents)


def test_the_attacks_on_a_water_network_are_told_truly(real_data):
    paths = (real_data / "water" / f"{name}.csv.gz" for name in ("attacks", "normal"))
    table, normal = (pd.read_csv(path).select_dtypes("number") for path in paths)
    alarms = iw.watch(table[:2000], reference=normal)
    # A pump that had stood still for 250 rows runs from row 1727 to 1777.
    assert alarms[0].change_row >= 1720 and alarms.incidents[0].end_row > 1760
    assert all(change.before != change.after for alarm in alarms for change in alarm.changes)


def test_a_withdrawn_alarm_says_so():
    table = np.random.default_rng(0).standard_normal((20_000, 4))
    alarms = iw.watch(table, train=500, arl=300)
    withdrawn = [alarm for alarm in alarms if alarm.withdrawn]
    ends = [each.alarms[-1] for each in alarms.incidents if each.state == "withdrawn"]
    assert sorted(ends, key=lambda alarm: alarm.row) == withdrawn != []
    assert describe_alarm(withdrawn[0])[0].startswith("Withdrawn")


def test_a_change_that_lasts_is_adopted_at_a_stated_row():
    table = np.random.default_rng(0).standard_normal((1500, 4))
    table[700:, 1] += 12
    [incident] = iw.watch(table, arl=1e6).incidents
    assert (incident.state, incident.start_row, incident.end_row) == ("adopted", 700, 1199)


def test_a_new_link_in_a_narrow_table_is_not_told_again_as_the_network():
    counts = []
    for seed in range(20):
        table = np.random.default_rng(seed).choice([-1, 1], (1000, 5))
        table[700:, 3] = table[700:, 1]
        counts.append(len(iw.watch(table, train=500, arl=1e6)))
    assert counts == [1] * 20


@pytest.mark.parametrize(("period", "on"), [(30, 12), (60, 20)])
def test_a_fault_that_flaps_is_told_twice_and_resolved_once_it_stays_away(period, on, tmp_path):
    table = np.random.default_rng(0).standard_normal((2400, 6))
    table[1200:2000, 3] += 6 * (np.arange(800) % period < on)
    alarms = iw.watch(table, train=1000, arl=1e6)
    assert [each.resolves is None for each in alarms] == [True, False, True, False]
    assert 2000 < alarms[-1].row < 2120
    monitor = iw.Monitor(train=1000, arl=1e6)
    monitor.update(table[: alarms[1].row + 1])
    monitor.save(tmp_path / "state")
    assert iw.Monitor.load(tmp_path / "state").update(table[monitor.rows :]) == alarms[2:]


@pytest.mark.parametrize(("running_rows", "is_spare"), [(4, True), (200, False)])
def test_a_spare_machine_that_stops_again_is_back_to_normal(running_rows, is_spare):
    readings = np.random.default_rng(0).normal(30, 1, 3000) * (np.arange(3000) % 700 < running_rows)
    assert (idle_range(readings, running=30.0) is None) == is_spare


def test_the_features_of_a_fault_that_was_told_are_not_judged_again_and_again(monkeypatch):
    judged, placed = [], judge.joined_by
    monkeypatch.setattr(judge, "joined_by", lambda *args: judged.append(args[0]) or placed(*args))
    table = np.random.default_rng(0).standard_normal((2100, 4))
    table[1200:, 0] += 8
    assert len(iw.watch(table, train=1000, arl=1e6)) == 1
    assert len(judged) <= 8


def test_a_change_that_is_found_late_stays_open_for_a_while():
    """The rows that raised the alarm are no fair sample of what follows."""
    table = np.random.default_rng(0).standard_normal((9000, 4))
    table[6000:, 1] += 0.4
    [incident] = iw.watch(table, train=100, arl=1e5).incidents
    assert incident.row - incident.start_row > 100
    assert incident.state == "adopted" and incident.end_row >= incident.row + 25


def test_a_vibration_that_grows_is_not_told_again_and_again(real_data):
    table = pd.read_csv(real_data / "pump/other/9.csv", sep=";").iloc[:, 1:9]
    assert 0 < sum(alarm.resolves is None for alarm in iw.watch(table, train=400)) <= 7


def test_a_fault_whose_own_rows_are_missing_can_end():
    series = np.resize([-1.0, 1.0], 240) + np.repeat([np.nan, 0.1, -0.02], [40, 80, 120])
    search = Search(series, 0, Scale(1.0, 1.0), 1, is_bounded=False)
    assert search.is_over(np.array([240]), 12.0, 0).all()


def test_a_relapse_comes_soon_and_in_the_same_columns_or_the_whole_network_again():
    relapses = Relapses()
    relapses.add(100, [1, 2])
    relapses.add(110, [])
    assert [relapses.pause(130, columns) for columns in ([2, 3], [3], [])] == [30, 0, 20]
    assert relapses.pause(170, [2]) == relapses.pause(90, [2]) == 0
