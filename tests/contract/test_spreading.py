"""Threads and a real Dask cluster on loopback give the alarms of one thread."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import isingwatch as iw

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


def test_simulation_runs_spread_over_a_cluster(client):
    settings = {"runs": 16, "arl": 300, "look_for": "added", "progress": False}
    assert (
        iw.simulate_run_lengths(iw.Ising(4), scheduler=client, **settings).mean
        == iw.simulate_run_lengths(iw.Ising(4), **settings).mean
    )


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
