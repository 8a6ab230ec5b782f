"""Like machines share one baseline, with an offset for each."""

import json
import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from fleet_tables import fleet, machine

import isingwatch as iw
from isingwatch.cli.main import main


@pytest.fixture(scope="module")
def others():
    return fleet(0, units=30, rows=30, first=100)


@pytest.fixture(scope="module")
def table():
    """Unit 1 shifts in its row 150, and unit 9 comes late and shifts in its row 40."""
    late = machine(9, 100, shift=40, start=250).assign(unit=9)
    return pd.concat([fleet(1, 8, 350, shifts={1: 150}), late]).sort_values("time", kind="stable")


def stacked(table):
    return table.sort_values("unit", kind="stable").drop(columns="unit")


def opened(alarms):
    return [alarm for alarm in alarms if alarm.resolves is None and alarm.worsens is None]


def test_engines_are_warned_of_by_the_first_cycles_of_others(real_data):
    engines = pd.read_csv(real_data / "turbofans" / "engines.csv.gz")
    reference, watched = engines.query("unit <= 30 and cycle <= 30"), engines.query("unit > 30")
    alarms = opened(iw.watch(watched, by="unit", time="cycle", reference=reference))
    leads = [
        life - min((alarm.time for alarm in alarms if alarm.unit == unit and alarm.time > 30), default=life)
        for unit, life in watched.groupby("unit").cycle.max().items()
    ]
    assert min(leads) > 0 and np.median(leads) >= 90
    assert sum(alarm.time <= 30 for alarm in alarms) <= 1


@pytest.mark.parametrize("is_reference", [True, False])
def test_steady_fleets_keep_the_promise_and_changes_are_found_soon(others, is_reference):
    arl, rows, runs = 100, 620, 3
    settings = {"reference": others} if is_reference else {"pool": True, "train": 100}
    settings |= {"by": "unit", "arl": arl}
    steady = [iw.watch(fleet(seed, 10, rows), **settings) for seed in range(10, 10 + runs)]
    allowed = sum(rows - run.monitor.leader.training_rows for run in steady) / arl
    assert sum(len(opened(run)) for run in steady) <= allowed + 2 * math.sqrt(allowed)
    alarms = iw.watch(fleet(20, 10, 200, shifts=dict.fromkeys(range(10), 120)), **settings)
    found = {alarm.unit: alarm.row - 120 for alarm in alarms[::-1] if alarm.row >= 120}
    assert len(found) == 10 and np.median(list(found.values())) <= 10


@pytest.mark.parametrize("source", ["itself", "others", "one other"])
def test_any_pieces_with_saves_between_give_the_same(table, others, source, tmp_path):
    settings = {
        "itself": {"pool": True, "train": 140},
        "others": {"reference": others},
        "one other": {"pool": True, "reference": machine(7, 900)},
    }[source] | {"by": "unit", "arl": 1e4}
    whole = iw.watch(table, **settings)
    assert [(alarm.unit, alarm.suspects[0]) for alarm in opened(whole)] == [(1, "b"), (9, "b")]
    assert whole.monitor.tracks[9].training_rows == 20
    assert any("share a baseline" in line for line in whole.monitor.describe())
    monitor, alarms = iw.Monitor(**settings), []
    for start, stop in pairwise([0, 50, 161, 1115, 1119, 1260, 2100, len(table)]):
        alarms += monitor.update(table[start:stop])
        monitor.save(tmp_path / "state")
        monitor = iw.Monitor.load(tmp_path / "state")
    assert alarms == whole


def test_without_its_units_a_reference_is_parted_where_time_goes_back(table, others):
    alarms = iw.watch(table, by="unit", reference=stacked(others), pool=True)
    assert (alarms, alarms.notes) == (iw.watch(table, by="unit", reference=others), [])


@pytest.mark.parametrize("pool", [None, True])
def test_a_reference_that_cannot_be_parted_is_said_to_be_one_machines(others, pool):
    timeless = stacked(others).drop(columns="time")
    [note] = iw.Monitor(by="unit", reference=timeless, pool=pool).take_notes()
    assert "taken for one machine's" in note.text


def test_a_unit_that_does_not_fit_is_said_to_and_learns_its_own(others):
    table = fleet(3, 3, 700, shifts={2: 600})
    table.loc[table.unit == 2, "c"] *= 20
    alarms = iw.watch(table, by="unit", reference=others, arl=1e4)
    [note] = [note.text for note in alarms.notes if "pool" in note.text]
    assert note.startswith("Unit 2: It does not fit the pool, for it has far larger steps in") and "c" in note
    assert [track.training_rows for track in alarms.monitor.tracks.values()] == [20, 20, 500]
    assert [(alarm.unit, alarm.suspects[0]) for alarm in opened(alarms)] == [(2, "b")]


def test_a_member_that_does_not_fit_is_left_out(table, others):
    others = others.assign(a=others.a * np.where(others.unit == 104, 20, 1))
    notes = iw.watch(table[:300], by="unit", reference=others, pool=True).notes
    assert ["Unit 104 is left out of the pool" in note.text for note in notes] == [True]


def test_rows_are_scored_about_each_units_own_level(table, others):
    total = iw.score(table, by="unit", reference=others).total
    units, rows = table.unit.to_numpy(), table.groupby("unit").cumcount().to_numpy()
    assert (np.isnan(total) == (rows < 20)).all()
    assert total[(units == 1) & (rows >= 150) & (rows < 160)].max() > np.nanquantile(total[units == 0], 0.99)


def test_the_command_pools_and_resumes(table, tmp_path, monkeypatch, capsys):
    path, options = tmp_path / "fleet.csv", ["--by", "unit", "--pool", "--train", "140", "--json"]
    for stop in (700, len(table)):
        table[:stop].to_csv(path, index=False)
        monkeypatch.setattr(
            "sys.argv", ["isingwatch", "watch", str(path), *options, "--state", f"{path}.state"]
        )
        with pytest.raises(SystemExit):
            main()
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    alarms = iw.watch(table, by="unit", pool=True, train=140)
    assert [(each["unit"], each["row"]) for each in printed] == [(each.unit, each.row) for each in alarms]
    assert 9 in {alarm.unit for alarm in alarms}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pool": True}, "pool is for a fleet"),
        ({"pool": "yes", "by": "unit"}, "True or False"),
        ({"pool": True, "by": "unit", "train": 15}, "at least 20"),
        ({"pool": True, "by": "unit", "model": iw.Ising(3)}, "without a model"),
        ({"pool": True, "by": "unit", "reference": fleet(0, 3, 15)}, "a unit with at least 20 rows"),
        ({"by": "unit", "reference": stacked(fleet(0, 3, 50))}, "has the column 'unit' or pool is given"),
    ],
)
def test_what_cannot_be_pooled_is_refused(settings, message):
    with pytest.raises(iw.InputError, match=message):
        iw.Monitor(**settings)
