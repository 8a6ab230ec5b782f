"""Patterns for columns, and `direction`, `tolerance` and `adopt` on their way to the watcher."""

import numpy as np
import pytest

import isingwatch as iw

SERIES = 'latency{job="shop",service="cart"}'


@pytest.mark.parametrize(
    ("ignore", "left"),
    [
        ("pump*", ["Flow, m3/h", SERIES]),
        (SERIES, ["pump_flow", "pump_heat", "Flow, m3/h"]),
        (f"Flow, m3/h,{SERIES},PUMP_HEAT", ["pump_flow"]),
        ('"Flow, m3/h", *service="cart"*', ["pump_flow", "pump_heat"]),
        ('latency{job="shop",*', ["pump_flow", "pump_heat", "Flow, m3/h"]),
    ],
)
def test_names_need_no_trick(plant, command, tmp_path, ignore, left):
    plant[:20].rename(columns={"fan": "Flow, m3/h", "tank": SERIES}).to_csv(tmp_path / "a.csv")
    assert command(tmp_path / "a.csv", "--ignore", ignore, "--state", tmp_path / "state").status == 0
    assert list(iw.Monitor.load(tmp_path / "state").names) == left


def test_patterns_hold_for_columns_that_come_later_and_one_that_matches_nothing_is_said(plant):
    options = {
        "ignore": "debug_*",
        "given": "pump*",
        "direction": {"tnak": "up"},
        "encode": {"f?n": "median"},
    }
    monitor = iw.Monitor(train=300, **options)
    monitor.update(plant[:400])
    monitor.update(plant[400:500].assign(debug_1=np.arange(100.0), late=np.arange(100.0)))
    assert monitor.names == (*plant.columns, "late")
    assert "Only explaining the others: pump_flow, pump_heat." in monitor.describe()
    assert [note.text for note in monitor.take_notes() if "matches no" in note.text] == [
        "ignore names 'debug_*', which matches no column so far.",
        "direction names 'tnak', which matches no column so far. Did you mean 'tank'?",
    ]


def test_the_options_may_change_when_a_state_resumes(plant, command, tmp_path):
    plant = plant.rename(columns={"tank": SERIES}).assign(on=True)
    plant.iloc[500:, 3] -= 8
    plant.iloc[600:, 2] += 8
    plant.iloc[700:720, :2] += 50
    plant.iloc[750:770] = 0.0, 0.0, 0.0, 0.0, False
    plant.iloc[1100:, 3] += 30
    job = tmp_path / "a.csv", "--train", 300, "--arl", 1e6, "--json", "--state", tmp_path / "state"
    plant[:450].to_csv(job[0])
    assert not command(*job).alarms
    plant.to_csv(job[0])
    told = "--direction", f"{SERIES}=up", "--tolerance", "pump*=1,fan=10%", "--adopt", "200min"
    result = command(*job, *told, "--exclude", "700..720=pump*", "--when", "on")
    assert [(alarm["suspects"][0], alarm["change_row"]) for alarm in result.alarms] == [(SERIES, 1100)]
    assert "--adopt was not given, and is now 200min" in result.err
    [incident] = iw.Monitor.load(tmp_path / "state").incidents
    assert (incident.state, 1290 < incident.end_row < 1320) == ("adopted", True)
    assert " was " not in command(*job, *told, "--exclude", "700..720=pump*", "--when", "on").err


def test_a_new_exclusion_does_not_make_the_reference_another(plant, command, tmp_path):
    plant[:500].to_csv(tmp_path / "good.csv")
    job = tmp_path / "a.csv", "--reference", tmp_path / "good.csv", "--state", tmp_path / "state"
    for stop, more in (520, []), (540, ["--exclude", "01:00..02:00"]), (560, ["--exclude", "01:00..02:00"]):
        plant[500:stop].to_csv(job[0])
        assert command(*job, *more).status == 0
    (plant[:500] + 1).to_csv(tmp_path / "good.csv")
    assert "--reference differs" in command(*job, *more).err


def test_looking_back_leaves_out_what_does_not_matter(plant, command, tmp_path):
    plant.iloc[400:, 0] -= 4
    plant.iloc[700:, 2] += 4
    plant.iloc[1000:, 1] += 4
    options = {"direction": {"pump*": "up"}, "tolerance": {"fan": "10%"}}
    history = iw.segment(plant, **options)
    assert history.change_rows == [1000]
    assert [(each.start, each.stop, each.state) for each in history.regimes] == [
        (0, 1000, 0),
        (1000, 1500, 1),
    ]
    assert "Left out by direction or tolerance: 2 changes." in history.notes
    plant.to_csv(tmp_path / "a.csv")
    told = "--direction", "pump*=up", "--tolerance", "fan=10%", "--json", "--report", tmp_path / "page.html"
    found = command(
        tmp_path / "a.csv",
        "--before",
        "..2025-03-03T06:40",
        "--after",
        "2025-03-03T16:40..",
        *told,
        verb="compare",
    )
    assert [each["nodes"] for each in found.alarms] == [["pump_heat"]]
    assert len(command(tmp_path / "a.csv", *told, verb="segment").alarms) == 1
