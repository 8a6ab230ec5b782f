"""The real command, on pipes and under signals."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import isingwatch as iw
from isingwatch.monitor.saving import read_state

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and named pipes")
PATIENCE = 120
"""Seconds after which a process that should have answered is taken to hang."""


@pytest.fixture
def start():
    timers = []

    def start(*arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "isingwatch", "watch", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        timers.append(threading.Timer(PATIENCE, process.kill))
        timers[-1].start()
        return process

    yield start
    for timer in timers:
        timer.cancel()
        timer.function()


@pytest.fixture
def piped(command, tmp_path):
    """The command in this process, reading a named pipe."""

    def piped(lines, *arguments):
        path = tmp_path / "pipe"
        os.mkfifo(path)
        content = "".join(lines).encode(errors="surrogateescape")
        threading.Thread(target=path.write_bytes, args=(content,), daemon=True).start()
        result = command(path, *arguments)
        path.unlink()
        return result

    return piped


def send(process, lines):
    process.stdin.write("".join(lines))
    process.stdin.flush()


def json_lines(table):
    """With the keys in another order after the first row."""
    records = json.loads(table.to_json(orient="records", date_format="iso"))
    return [json.dumps(dict(reversed(row.items())) if i else row) + "\n" for i, row in enumerate(records)]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_each_alarm_is_flushed_as_its_row_arrives(kind, start, stream):
    process = start("-", *stream.options)
    lines = stream.lines[1:] if kind == "csv" else json_lines(stream.table)
    send(process, stream.lines[:1] if kind == "csv" else [])
    sent = 0
    for alarm in stream.alarms:
        send(process, lines[sent : alarm["row"] + 1])
        sent = alarm["row"] + 1
        assert json.loads(process.stdout.readline()) == alarm
    assert process.communicate("".join(lines[sent:]))[0] == ""
    assert process.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_pipe_says_where_it_resumes(number, start, piped, stream, tmp_path):
    options, rows = (*stream.options, "--state", tmp_path / "state"), stream.alarms[0]["row"] + 50
    process = start("-", *options)
    send(process, stream.lines[: rows - 48])
    assert json.loads(process.stdout.readline()) == stream.alarms[0]
    send(process, [*stream.lines[rows - 48 : rows + 1], "2024-0"])
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert f"resumes from row {rows}" in process.communicate()[1]
    resumed = piped([stream.lines[0], *stream.lines[rows + 1 :]], *options)
    assert f"Resuming from row {rows}" in resumed.err
    assert resumed.alarms == stream.alarms[1:]


def test_rows_that_a_pipe_sends_again_are_skipped(piped, stream, tmp_path):
    options, header = (*stream.options, "--state", tmp_path / "state"), stream.lines[0]
    runs = [
        piped([header, *stream.lines[start:stop]], *options)
        for start, stop in ((1, 900), (1, 900), (500, None))
    ]
    assert [alarm for run in runs for alarm in run.alarms] == stream.alarms


def test_an_idle_pipe_is_saved(start, stream, tmp_path):
    state = tmp_path / "state"
    process = start("-", *stream.options, "--state", state, "--save-every", 0.2)
    send(process, stream.lines[:401])
    while not (state.exists() and read_state(state)["intake"]["rows"] == 400):
        assert process.poll() is None
        time.sleep(0.05)
    process.kill()
    process.communicate()
    assert iw.Monitor.load(state).rows == 400


def test_a_kill_at_any_moment_loses_no_alarm(start, command, tmp_path):
    random = np.random.default_rng(5)
    values = random.choice([0, 1], (20_000, 6))
    linked = np.arange(len(values)) // 1000 % 2 == 1
    values[linked, 1] = values[linked, 0]
    path, state = tmp_path / "a.csv", tmp_path / "state"
    np.savetxt(path, values, "%d", ",", header="a,b,c,d,e,f", comments="")
    expected = command(path, "--json").out.splitlines()
    printed, kills = [], 0
    for _ in range(6):
        process = start(path, "--json", "--state", state, "--save-every", 0)
        # Timed from an alarm, so that the kill falls in the work or in a save and not in the start-up.
        first = process.stdout.readline()
        time.sleep(random.uniform(0, 0.03))
        process.kill()
        printed += (first + process.stdout.read()).splitlines()
        process.communicate()
        kills += process.returncode == -signal.SIGKILL and bool(first)
    printed += command(path, "--json", "--state", state).out.splitlines()
    assert kills >= 2
    assert list(dict.fromkeys(printed)) == expected


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("csv", "garbage"),
        ("csv", "2024-01-17 15:00:00,1,1,1,1,1,1"),
        ("csv", '"2024-01-17 15:00:00,1'),
        ("csv", "2024-01-17 15:00:00,x,inf,\udcff,1 1,--1"),
        ("csv", "soon,,,,,"),
        ("csv", "2020-01-01,,,,,"),
        ("jsonl", '{"a": 1, "b'),
        ("jsonl", "[1, 2]"),
        ("jsonl", '{"a": [1]}'),
    ],
)
@pytest.mark.parametrize("row", [40, 399])
def test_a_malformed_line_is_reported_and_counted_as_missing(kind, line, row, piped, stream):
    table = stream.table[:800].astype(dict.fromkeys("abcde", float))
    table.iloc[row, 1:] = np.nan
    lines = stream.lines[:801] if kind == "csv" else json_lines(stream.table[:800])
    position = row + (kind == "csv")
    lines[position] = line + "\n"
    result = piped(lines, *stream.options)
    assert result.status == 0
    assert f"line {position + 1}" in result.err
    # A stray time counts as a gap, which moves the thresholds a little.
    expected = [(alarm.row, list(alarm.changes[0].nodes)) for alarm in iw.watch(table, train=300)]
    assert [(alarm["row"], alarm["changes"][0]["nodes"]) for alarm in result.alarms] == expected != []


def test_a_value_that_a_model_cannot_take_does_not_end_a_stream(piped, stream, tmp_path):
    iw.Ising(list("abcde")).save(tmp_path / "model.json")
    lines = [*stream.lines[:50], "2024-01-03 01:00:00,1,7,1,1,1\n", *stream.lines[51:]]
    result = piped(lines, "--json", "--first", "--model", tmp_path / "model.json", "--look-for", "added")
    assert "line 51" in result.err
    assert result.alarms[0]["changes"][0]["nodes"] == ["a", "b"]


def test_a_key_that_comes_late_is_trained(piped, stream):
    lines = json_lines(stream.table)
    lines[500:] = [line.replace("{", '{"z": 1, ') for line in lines[500:]]
    result = piped(lines, *stream.options)
    assert "z: now constant in training" in result.err


def test_a_models_node_may_be_absent_from_the_first_records(piped, stream, tmp_path):
    iw.Ising(list("abcde")).save(tmp_path / "model.json")
    lines = json_lines(stream.table[:30].drop(columns="a")) + json_lines(stream.table[30:])
    result = piped(lines, "--json", "--first", "--model", tmp_path / "model.json", "--look-for", "added")
    assert "nothing has come yet for the model's 'a'" in result.err
    assert result.alarms[0]["changes"][0]["nodes"] == ["a", "b"]


def test_a_long_table_on_a_pipe(piped, stream):
    long = stream.table.melt("time").sort_values("time", kind="stable").to_csv(index=False)
    assert piped([long], "--long", "time,variable,value", *stream.options).alarms == stream.alarms


def test_newest_first_is_refused_on_a_pipe(piped, stream):
    result = piped([stream.lines[0], *stream.lines[400:0:-1]], *stream.options)
    assert (result.status, len(result.err.splitlines())) == (2, 1)
    assert "newest first" in result.err


def test_a_silent_column_is_noted(piped, stream):
    table = stream.table.astype({"e": float})
    table.loc[400:, "e"] = np.nan
    assert "e: went silent" in piped([table.to_csv()], *stream.options).err
