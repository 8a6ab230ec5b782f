import pickle

import numpy as np
import pytest

import isingwatch as iw
from isingwatch.monitor import record, record_excerpt


@pytest.mark.parametrize(
    ("has_model", "settings"),
    [
        (False, {}),
        (False, {"shifts": False}),
        (True, {}),
        (True, {"look_for": "removed"}),
        (True, {"budget": 4}),
    ],
)
def test_recording_changes_no_alarm_and_samples_the_true_statistic(chains, two_changes, has_model, settings):
    rows, model = two_changes[600:2300], chains() if has_model else None
    settings = settings | {"arl": 1e5} | ({} if has_model else {"train": 300})
    recorded = iw.watch(rows, model, record=True, **settings)
    assert recorded == iw.watch(rows, model, **settings) != []
    statistics = iw.watch(rows, model, trace=True, **settings).statistics
    kept = recorded.monitor.record
    assert {alarm.row for alarm in recorded} < {look.row for look in kept.looks}
    assert [look.statistic for look in kept.looks] == pytest.approx(
        statistics[[look.row for look in kept.looks]]
    )
    assert all(np.isnan(statistics[start : stop - 1]).all() for start, stop in kept.pauses)


def test_only_the_training_is_a_pause(two_changes):
    alarms = iw.watch(two_changes, train=700, arl=1e6, record=True)
    assert len(alarms) == 2
    assert alarms.monitor.record.pauses == [[0, 700]]


@pytest.mark.parametrize("step", [7, 3000])
def test_excerpts_hold_the_rows_around_each_alarm(two_changes, step):
    monitor = iw.Monitor(arl=1e6, record=True)
    for start in range(0, len(two_changes), step):
        monitor.update(two_changes[start : start + step])
    assert len(monitor.record.excerpts) == 2
    for row, excerpt in monitor.record.excerpts.items():
        assert (excerpt.start, excerpt.stop) == (excerpt.alarm.change_row - 600, row + 301)
        assert np.array_equal(excerpt.spins(), two_changes[excerpt.start : excerpt.stop])


def test_an_excerpt_ends_where_the_next_change_begins(chains):
    models = [chains(), chains().without_edge(6, 7), chains().without_edge(6, 7).without_edge(1, 2)]
    rows = np.vstack([model.sample(200, seed) for seed, model in enumerate(models)])
    first, second = alarms = iw.watch(rows, chains(), look_for="removed", arl=1e6, record=True)
    excerpts = alarms.monitor.record.excerpts
    assert excerpts[first.row].stop == second.change_row
    assert excerpts[second.row].start == first.change_row
    assert np.array_equal(excerpts[first.row].spins(), rows[: second.change_row])


def test_of_a_large_network_it_keeps_the_nodes_that_matter(two_changes, monkeypatch):
    monkeypatch.setattr(record_excerpt, "MOST_NODES", 8)
    alarms = iw.watch(two_changes[:1500], arl=1e6, record=True)
    excerpt = alarms.monitor.record.excerpts[alarms[0].row]
    assert len(excerpt.nodes) == 8 and {1, 2, 3, 11, 12, 13} <= set(excerpt.nodes)
    assert np.array_equal(excerpt.spins(), two_changes[excerpt.start : excerpt.stop, excerpt.nodes])


def test_it_is_bounded_and_keeps_the_peaks(monkeypatch):
    for name, most in ("MOST_LOOKS", 40), ("MOST_LABELS", 64), ("MOST_EXCERPTS", 3):
        monkeypatch.setattr(record, name, most)
    rows = np.random.default_rng(0).choice([-1, 1], (20_000, 3))
    rows[:, 1] = rows[:, 0] * np.where(np.arange(len(rows)) // 2000 % 2, 1, -1)
    table = {"time": np.arange(len(rows)) * 5, "a": rows[:, 0], "b": rows[:, 1], "c": rows[:, 2]}
    alarms = iw.watch(table, arl=1e6, record=True)
    kept = alarms.monitor.record
    assert len(alarms) == 9 and list(kept.excerpts) == [alarm.row for alarm in alarms[-3:]]
    assert len(kept.looks) <= 40 and {alarm.row for alarm in alarms} <= {look.row for look in kept.looks}
    assert 32 <= len(kept.labels) <= 65 and all(time == 5 * row for row, time in kept.labels.items())


@pytest.mark.parametrize("rows_per_look", [100, 3000, 30_000])
def test_looks_take_less_time_than_the_run(monkeypatch, rows_per_look):
    """On a pretend clock, by which ten million rows take ten seconds."""

    class Pretend:
        rows = training_rows = looks = 0

        def evidence(self):
            self.looks += 1
            return 9.0, 10.0

        def time_at(self, row):
            return None

        def describe(self):
            return []

    monitor = Pretend()
    monkeypatch.setattr(record, "perf_counter", lambda: (monitor.rows + monitor.looks * rows_per_look) / 1e6)
    kept = record.Record(0)
    while kept.next_look < 10_000_000:
        monitor.rows = kept.next_look
        kept.look(monitor, None)
    assert 150 < monitor.looks < 0.7 * monitor.rows / rows_per_look


def test_a_pickled_monitor_goes_on_recording(two_changes):
    monitor = iw.Monitor(arl=1e6, record=True)
    alarms = monitor.update(two_changes[:1200])
    monitor = pickle.loads(pickle.dumps(monitor))
    alarms += monitor.update(two_changes[1200:])
    assert list(monitor.record.excerpts) == [alarm.row for alarm in alarms]
    first = monitor.record.excerpts[alarms[0].row]
    assert first.stop > 1200 and np.array_equal(first.spins(), two_changes[first.start : first.stop])
