"""`accept`, and the commands that tell a saved or running monitor things."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from servers import until

import isingwatch as iw
from isingwatch.cli.inbox import Inbox
from isingwatch.cli.resuming import locked

JOB = "--train", 300, "--arl", 1e6, "--adopt", "never", "--json"


@pytest.fixture
def deployed(plant):
    """A harmless change at row 500, and a fault of the same column at row 1200."""
    plant.iloc[500:, 2] += 6
    plant.iloc[1200:, 2] += 6
    return plant


def test_an_accepted_incident_is_the_baseline_and_a_later_fault_is_new(deployed, tmp_path):
    # A gap, so that rows are not places.
    deployed.index += pd.to_timedelta(30 * (deployed.index >= deployed.index[400]), "min")
    monitor = iw.Monitor(train=300, arl=1e6, adopt="never")
    [alarm] = monitor.update(deployed[:900])
    with pytest.raises(iw.InputError, match=f"the open ones are those of rows {alarm.row}"):
        monitor.accept(3)
    incident = monitor.accept(alarm.row)
    assert (incident.state, incident.end_row) == ("adopted", 899)
    monitor.save(tmp_path / "state")
    [later] = monitor.update(deployed[900:])
    assert (later.change_row, later.worsens, round(later.changes[0].before)) == (1200, None, 106)
    assert iw.Monitor.load(tmp_path / "state").update(deployed[900:]) == [later]


def test_the_unit_is_needed_only_where_the_row_does_not_tell(plant):
    plant.iloc[500:, 2] += 60
    monitor = iw.Monitor(by="unit", train=300, arl=1e6)
    first, second = monitor.update(pd.concat([plant[:600].assign(unit=unit) for unit in (1, 2)]).sort_index())
    assert first.row == second.row
    with pytest.raises(iw.InputError, match="say which unit"):
        monitor.accept(first.row)
    assert (monitor.accept(first.row, "2").unit, monitor.accept(first.row).unit) == (2, 1)


def test_a_state_at_rest_is_told_at_once(deployed, command, tmp_path):
    source, state = tmp_path / "a.csv", tmp_path / "state"
    deployed.iloc[950:1000] = 0
    deployed[:900].to_csv(source)
    [alarm] = command(source, *JOB, "--state", state).alarms
    assert f"Row {alarm['row']}, critical, since 2025-03-03T08:20:00" in command(state, verb="status").out
    assert command(state, 3, verb="accept").status == command(state, "1.5..2.5", verb="exclude").status == 2
    assert command(state, alarm["row"], verb="accept").status == 0
    assert command(state, "2025-03-03T15:50..50min", verb="exclude").status == 0
    [status] = command(state, "--json", verb="status").alarms
    assert (status["incidents"], status["latest_row"], status["waiting"]) == ([], 899, 0)
    deployed.to_csv(source)
    [later] = command(source, *JOB, "--state", state).alarms
    assert (later["change_row"], later["worsens"]) == (1200, None)
    iw.Monitor.load(state).save(state)
    assert f"Row {later['row']}," in command(state, verb="status").out


def test_a_request_outlasts_a_crash_and_is_carried_out_once(plant, command, tmp_path, monkeypatch):
    source, state = tmp_path / "a.csv", tmp_path / "state"
    plant[:50].to_csv(source)
    command(source, "--state", state)
    with locked(state):
        assert "not answered yet" in command(state, "100..200", "--wait", 0, verb="exclude").err
    (Inbox(state).folder / "stray.json").write_text("{")
    assert "has yet to take: 2" in command(state, verb="status").out
    with monkeypatch.context() as patch:
        patch.setattr(Inbox, "remove", lambda inbox, name: None)
        first = command(source, "--state", state)
    assert ("Excluding 100..200" in first.err, "was refused" in first.err) == (True, True)
    assert "Excluding" not in command(source, "--state", state).err
    [status] = command(state, "--json", verb="status").alarms
    assert (status["exclusions"], status["waiting"]) == (["100..200"], 0)
    command(state, "--clear", verb="exclude")
    assert not iw.Monitor.load(state).exclusions


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs to give a folder away")
def test_in_a_public_folder_a_strangers_inbox_is_not_read(tmp_path):
    (tmp_path / "state").touch()
    inbox = Inbox(tmp_path / "state")
    name = inbox.put({"clear": True})
    tmp_path.chmod(0o1777)
    assert list(inbox.waiting()) == [name]
    os.chown(inbox.folder, 12345, -1)
    assert not inbox.waiting()


def test_a_running_monitor_is_told_and_a_kill_loses_nothing(deployed, command, tmp_path):
    deployed.iloc[950:1000, :2] = 0
    lines, state = deployed.to_csv().splitlines(keepends=True), tmp_path / "state"
    arguments = "watch", "-", *JOB, "--state", state, "--save-every", 0, "--report", tmp_path / "page.html"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "isingwatch", *map(str, arguments)], **pipes) as process:
        try:
            process.stdin.writelines(lines[:401])
            process.stdin.flush()
            until((tmp_path / "page.html").exists)
            process.stdin.writelines(lines[401:901])
            process.stdin.flush()
            alarm = json.loads(process.stdout.readline())
            until(lambda: "latest row is 899" in command(state, verb="status").out)
            assert "Accepted" in command(state, alarm["row"], verb="accept").out
            assert "Excluding" in command(state, "950..1000", "--columns", "pump*", verb="exclude").out
            assert process.poll() is None
        finally:
            process.kill()
    deployed.to_csv(tmp_path / "a.csv")
    [later] = command(tmp_path / "a.csv", *JOB, "--state", state).alarms
    assert (later["change_row"], later["worsens"]) == (1200, None)
