"""Threads and a real Dask cluster on loopback give the alarms of one thread."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import isingwatch as iw
from isingwatch.core.workers import Workers

NODES = 150
SETTINGS = {
    "learned": {"train": 300, "arl": 1e6},
    "known": {"model": iw.Ising(NODES), "look_for": "added", "rule": "glr", "arl": 1e6},
}


@pytest.fixture(scope="module")
def table():
    one = iw.Ising(NODES, {(3, 140): 0.8})
    return np.vstack(
        [iw.Ising(NODES).sample(700, 1), one.sample(600, 2), one.with_coupling(100, 120, -1).sample(400, 3)]
    )


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("kind", SETTINGS)
def test_threads_give_the_same_alarms(table, kind):
    alarms = iw.watch(table, **SETTINGS[kind])
    assert [alarm.changes[0].nodes for alarm in alarms] == [(3, 140), (100, 120)]
    assert iw.watch(table, threads=2, **SETTINGS[kind]) == alarms


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_cluster_gives_the_same_alarms_though_a_worker_is_killed(table, client, kind, tmp_path):
    class DiesOnce(WorkerPlugin):
        """Kills the first worker that begins its fourth task."""

        started = 0

        def transition(self, key, start, finish, **details):
            self.started += finish == "executing"
            if self.started == 4 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(DiesOnce(), name="dies once")
    alarms = iw.watch(table, scheduler=client, **SETTINGS[kind])
    client.unregister_worker_plugin("dies once")
    assert (tmp_path / "killed").exists()
    assert alarms == iw.watch(table, **SETTINGS[kind])


def test_numbers_give_the_same_alarms_on_threads_and_on_a_cluster(table, client):
    numbers = table[:, [*range(70), 100, 120, 140]] + np.random.default_rng(0).normal(
        0, 0.3, (len(table), 73)
    )
    alarms, monitor = (
        iw.watch(numbers, **SETTINGS["learned"]),
        iw.Monitor(scheduler=client, **SETTINGS["learned"]),
    )
    assert [alarm.changes[0].nodes for alarm in alarms] == [(3, 72), (70, 71)]
    assert [alarm for part in np.array_split(numbers, 7) for alarm in monitor.update(part)] == alarms
    assert iw.watch(numbers, threads=2, **SETTINGS["learned"]) == alarms


class Copying(Workers):
    """Stands for a cluster: it works on copies, and counts the bytes that it is sent."""

    remote, sent = True, 0

    def keep(self, pieces):
        self.sent += len(pickle.dumps(pieces))
        return pickle.loads(pickle.dumps(pieces))


@pytest.mark.parametrize("kind", [np.int8, float])
def test_workers_are_sent_only_the_new_rows(kind):
    rows = (2 * np.random.default_rng(0).random((8000, 30))).astype(kind)
    rows[7600:, 3] = rows[7600:, 4]
    monitor, sent = iw.Monitor(train=4096, arl=1e7), []
    workers = monitor._shared.workers = Copying()
    monitor.update(rows[:6000])
    alarms = []
    for start in range(6000, 8000, 16):
        before = workers.sent
        alarms += monitor.update(rows[start : start + 16])
        sent.append(workers.sent - before)
    assert alarms == iw.watch(rows, train=4096, arl=1e7) != []
    assert np.median(sent) < max(sent[:90]) / 20


def test_simulation_runs_spread_over_a_cluster(client):
    settings = {"runs": 16, "arl": 300, "look_for": "added", "progress": False}
    assert (
        iw.simulate_run_lengths(iw.Ising(4), scheduler=client, **settings).mean
        == iw.simulate_run_lengths(iw.Ising(4), **settings).mean
    )


@pytest.mark.long
def test_the_command_takes_a_schedulers_address(table, client, tmp_path):
    np.save(tmp_path / "table.npy", table)
    command = [sys.executable, "-m", "isingwatch", "watch", tmp_path / "table.npy", "--json", "--arl", "1e6"]
    local, spread = (
        subprocess.run(command + more, capture_output=True, check=True).stdout
        for more in ([], ["--scheduler", client.scheduler.address])
    )
    assert local.count(b"\n") == 2
    assert spread == local


@pytest.mark.parametrize(("ending", "status"), [("terminated", 143), ("scheduler lost", 3)])
@pytest.mark.long
def test_a_cluster_without_workers_says_so_and_ends_in_one_line(table, ending, status, tmp_path):
    np.save(tmp_path / "table.npy", table)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        arguments = ["watch", tmp_path / "table.npy", "--scheduler", cluster.scheduler_address]
        process = subprocess.Popen(
            [sys.executable, "-m", "isingwatch", *arguments], stderr=subprocess.PIPE, text=True
        )
        assert any("has no workers" in line for line in process.stderr)
        process.terminate() if ending == "terminated" else cluster.close()
        rest = process.communicate(timeout=60)[1]
    assert (process.returncode, len(rest.splitlines())) == (status, 1), rest
