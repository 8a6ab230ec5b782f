"""Whole units on worker processes, and on a Dask cluster on loopback, do all that they do in one thread."""

import copy
import os
import signal
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from fleet_tables import fleet, machine

import isingwatch as iw
from isingwatch.cli.main import main
from isingwatch.core import processes
from isingwatch.monitor import checkpoint, eviction
from isingwatch.monitor import fleet as fleet_module
from isingwatch.monitor.spreading import RemoteTrack

SETTINGS = {"by": "unit", "train": 150, "arl": 1e4}


@pytest.fixture(autouse=True)
def small_fleets_spread(monkeypatch):
    monkeypatch.setattr(fleet_module, "_FEWEST_UNITS_TO_SPREAD", 4)


@pytest.fixture(scope="module")
def table():
    """Three units, and later two more, so that the first move to the workers in the middle of their run."""
    late = [machine(unit, 250, shift=200, start=170).assign(unit=unit) for unit in (8, 9)]
    table = pd.concat([fleet(1, 3, 420, shifts={0: 160, 1: 280}), *late])
    return table.sort_values("time", kind="stable", ignore_index=True)


@pytest.fixture(scope="module")
def expected(table):
    return iw.watch(table, **SETTINGS)


@pytest.fixture
def sent(monkeypatch):
    """The checkpoints that have gone to workers."""
    sent, packed = [], checkpoint.Checkpoint.packed
    monkeypatch.setattr(checkpoint.Checkpoint, "packed", lambda self: sent.append(self) or packed(self))
    return sent


def fed(monitor, table, cuts):
    return [alarm for start, stop in pairwise(cuts) for alarm in monitor.update(table[start:stop])]


def seen(monitor):
    names = "rows", "training_rows", "watched_share", "incidents", "open_alarms", "excluded", "latest_time"
    notes = sorted((note.text, note.row) for note in monitor.take_notes())
    told = (
        monitor.unwatched(),
        monitor.evidence(),
        monitor.describe(),
        monitor.time_at(monitor.leader.rows - 1),
    )
    return [getattr(monitor, name) for name in names], told, notes


def is_spread(monitor):
    return all(isinstance(track, RemoteTrack) for track in monitor.tracks.values())


def children():
    return [each.child for each in processes._shared(os.getpid())[1].values() if each.child]


@pytest.mark.parametrize(
    "settings",
    [
        {"exclude": [(300, 310)], "score": True, "trace": True},
        {"train": None, "reference": fleet(0, 30, 30, first=100), "every": "1h"},
        {"train": None, "reference": machine([1, 0], 150)},
        {"train": 250, "pool": True},
        {"first": True},
    ],
    ids=["scores", "other machines", "one reference", "pool", "first"],
)
def test_processes_do_all_that_one_thread_does(table, settings):
    table = table[table.time >= "2025-01-13 02:00"] if "first" in settings else table
    if "pool" in settings:
        table = fleet(1, 5, 320, shifts={1: 280})
    one, two = (iw.Monitor(threads=threads, **SETTINGS | settings) for threads in (1, 2))
    cuts = [0, 500, 700, 701, 702, 1300, len(table)]
    assert fed(two, table, cuts) + two.finish() == fed(one, table, cuts) + one.finish() != []
    assert is_spread(two) and seen(two) == seen(one)
    if "score" in settings:
        np.testing.assert_array_equal(two.statistics, one.statistics)
        np.testing.assert_array_equal(two.take_scores().contributions, one.take_scores().contributions)


def test_a_spread_fleet_is_saved_loaded_copied_and_told_to_accept(table, tmp_path):
    runs = []
    for threads in ([1, 1], [2, 2], [2, 1]):
        monitor = iw.Monitor(threads=threads[0], **SETTINGS)
        alarms = monitor.update(table[:1150])
        monitor.accept(alarms[-1].row, alarms[-1].unit)
        alarms += monitor.update(table[1150:1200])
        monitor.save(tmp_path / "state")
        monitor = copy.deepcopy(iw.Monitor.load(tmp_path / "state", threads=threads[1]))
        assert is_spread(monitor) == (threads[1] == 2)
        runs.append((alarms + monitor.update(table[1200:]), seen(monitor)))
    assert runs[0] == runs[1] == runs[2]


def test_only_new_rows_travel_until_a_process_is_killed(table, expected, sent, monkeypatch):
    monkeypatch.setattr(checkpoint, "_MOST_CALLS", 3)
    monitor = iw.Monitor(threads=2, **SETTINGS)
    alarms = fed(monitor, table, [0, 480, 600, 700, 800, 900, 1000, 1150])
    assert len(sent) == 5
    children()[0].kill()
    assert alarms + monitor.update(table[1150:]) == expected
    assert len(sent) - 5 in (2, 3) and monitor.incidents == expected.incidents


def test_a_call_that_fails_has_read_nothing(table, expected, monkeypatch):
    monitor, settle = iw.Monitor(threads=2, **SETTINGS), RemoteTrack.settle
    alarms = monitor.update(table[:1000])

    def fail_at_the_last(track, *arguments):
        if track.unit == 9:
            raise KeyboardInterrupt
        return settle(track, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RemoteTrack, "settle", fail_at_the_last)
        monitor.update(table[1000:])
    assert alarms + monitor.update(table[1000:]) == expected


def test_a_workers_refusal_is_that_of_one_thread(table):
    errors = []
    for threads in (1, 2):
        monitor = iw.Monitor(threads=threads, **SETTINGS | {"train": 20, "lags": 30})
        with pytest.raises(iw.InputError, match="lags is 30") as error:
            monitor.update(table)
        errors.append((str(error.value), monitor.rows))
    assert errors[0] == errors[1]


class RoomsHere(list):
    """They stand for workers, and can be looked into."""

    def addresses(self):
        return list(range(len(self)))

    def visit(self, function, errands):
        return {address: function(self[address], errand) for address, errand in errands.items()}


def test_a_worker_drops_the_units_that_have_left(monkeypatch):
    monkeypatch.setattr(eviction, "UNITS_ALWAYS_HELD", 4)
    table = pd.concat(machine(unit, 30, start=400 * unit).assign(unit=unit) for unit in range(9))
    monitor = iw.Monitor(threads=2, **SETTINGS)
    [room] = monitor._fleet._hosts._rooms = RoomsHere([{}])
    fed(monitor, table, [0, 150, 200, 269, 270])
    assert len(room["tracks"]) == len(monitor.tracks) == 4


def test_a_worker_that_joins_gets_its_share(table, expected):
    monitor = iw.Monitor(threads=2, **SETTINGS)
    rooms = monitor._fleet._hosts._rooms = RoomsHere([{}])
    alarms = monitor.update(table[:1150])
    rooms.append({})
    # The old copies go with the call after, since this one might yet have to be taken back.
    assert alarms + fed(monitor, table, [1150, 1400, len(table)]) == expected
    assert [len(room["tracks"]) for room in rooms] == [3, 2]


def test_the_command_spreads_units(table, expected, tmp_path, monkeypatch, capsys):
    table.to_csv(tmp_path / "fleet.csv", index=False)
    options = [
        "--by",
        "unit",
        "--train",
        "150",
        "--threads",
        "2",
        "--json",
        "--state",
        str(tmp_path / "state"),
    ]
    monkeypatch.setattr("sys.argv", ["isingwatch", "watch", str(tmp_path / "fleet.csv"), *options])
    with pytest.raises(SystemExit):
        main()
    assert capsys.readouterr().out.count("\n") == len(expected)
    assert iw.Monitor.load(tmp_path / "state").incidents == expected.incidents


def test_a_cluster_loses_nothing_when_a_worker_is_killed_or_it_closes(table, expected, sent, tmp_path):
    class DiesOnce(WorkerPlugin):
        """Kills the first worker that begins a task."""

        def transition(self, key, start, finish, **details):
            if finish == "executing":
                with suppress(FileExistsError):
                    (tmp_path / "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        monitor = iw.Monitor(scheduler=client, **SETTINGS)
        alarms = fed(monitor, table, [0, 700, 1150])
        assert len({track.ticket.address for track in monitor.tracks.values()}) == 2
        assert len(sent) == 5
        client.register_plugin(DiesOnce())
        alarms += fed(monitor, table, [1150, 1400, len(table)])
    assert (tmp_path / "killed").exists() and len(sent) > 5
    assert alarms == expected and monitor.incidents == expected.incidents
