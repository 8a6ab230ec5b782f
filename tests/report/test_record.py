import pickle
from itertools import pairwise

import numpy as np
import pytest

import isingwatch as iw
from isingwatch.cli import demo
from isingwatch.monitor import record, record_excerpt, record_gaps, record_log, record_scores


def values_of(excerpt):
    return excerpt.offsets + excerpt.origins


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
    assert {alarm.row for alarm in recorded if alarm.resolves is None} < {look.row for look in kept.looks}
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
    assert len(monitor.log.excerpts) == 2
    for alarm, excerpt in zip(monitor.log.alarms, monitor.log.excerpts.values(), strict=True):
        assert (excerpt.start, excerpt.stop) == (alarm.change_row - 600, alarm.row + 301)
        assert np.array_equal(values_of(excerpt), two_changes[excerpt.start : excerpt.stop])


def test_the_steps_of_a_huge_number_are_kept(demo_run):
    rows = 1e12 + np.random.default_rng(0).integers(0, 100, (700, 1)).cumsum(axis=0)
    kept = record_excerpt.Rows(rows, 0, ["bearing-temp"], {}, lambda row: None, np.arange(700))
    assert np.array_equal(values_of(record_excerpt.Excerpt.of(kept, demo_run[0])), rows)


def test_of_a_large_network_it_keeps_the_nodes_that_matter(two_changes, monkeypatch):
    monkeypatch.setattr(record_excerpt, "MOST_NODES", 8)
    alarms = iw.watch(two_changes[:1500], arl=1e6, record=True)
    excerpt = alarms.monitor.log.excerpts[None, alarms[0].row]
    assert len(excerpt.names) == 8 and {1, 2, 3, 11, 12, 13} <= set(excerpt.names)
    assert np.array_equal(values_of(excerpt), two_changes[excerpt.start : excerpt.stop, excerpt.names])


def test_it_is_bounded_and_keeps_the_peaks(monkeypatch):
    for name, most in ("MOST_LOOKS", 40), ("MOST_LABELS", 64):
        monkeypatch.setattr(record, name, most)
    monkeypatch.setattr(record_log, "MOST_EXCERPTS", 3)
    rows = np.random.default_rng(0).choice([-1, 1], (20_000, 3))
    rows[:, 1] = rows[:, 0] * np.where(np.arange(len(rows)) // 2000 % 2, 1, -1)
    table = {"time": np.arange(len(rows)) * 5, "a": rows[:, 0], "b": rows[:, 1], "c": rows[:, 2]}
    alarms = iw.watch(table, arl=1e6, record=True)
    kept = alarms.monitor.record
    assert len(alarms) == 9 and list(kept.log.excerpts) == [(None, alarm.row) for alarm in alarms[-3:]]
    peaks = [look.row for look in kept.looks if look.statistic >= look.threshold]
    assert len(kept.looks) <= 40
    assert all(any(0 <= row - alarm.row < 1000 for row in peaks) for alarm in alarms[::2])
    assert 32 <= len(kept.labels) <= 65 and all(time == 5 * row for row, time in kept.labels.items())


@pytest.mark.parametrize("rows_per_look", [100, 3000, 30_000])
def test_looks_take_less_time_than_the_run(monkeypatch, rows_per_look):
    """On a pretend clock, by which ten million rows take ten seconds."""

    class Pretend:
        rows = training_rows = looks = watching = 0

        def evidence(self):
            self.looks += 1
            return 9.0, 10.0

        def time_at(self, row):
            return None

    monitor = Pretend()
    monkeypatch.setattr(
        record_log, "perf_counter", lambda: (monitor.rows + monitor.looks * rows_per_look) / 1e6
    )
    kept = record.Record(0, record_log.Log())
    while kept.next_look < 10_000_000:
        monitor.rows = kept.next_look
        kept.look(monitor, None)
    assert 150 < monitor.looks < 0.7 * monitor.rows / rows_per_look


def saved_and_loaded(monitor, path):
    monitor.save(path)
    return iw.Monitor.load(path)


@pytest.mark.parametrize("revive", [lambda monitor, _: pickle.loads(pickle.dumps(monitor)), saved_and_loaded])
def test_a_monitor_that_is_put_away_goes_on_recording(revive, demo_page, tmp_path, page_data):
    table, monitor = demo.simulated_plant(0), iw.Monitor(train=demo.TRAIN, arl=demo.ARL, record=True)
    for start, stop in pairwise([0, 900, 2300, 3700, demo.ROWS]):
        monitor.update({name: column[start:stop] for name, column in table.items()})
        monitor = revive(monitor, tmp_path / "state")
    iw.Alarms([], monitor).report(tmp_path / "page.html")
    resumed, whole = page_data(tmp_path / "page.html"), page_data(demo_page)
    assert resumed["entries"] == whole["entries"]
    assert resumed["lanes"][0]["scores"] == whole["lanes"][0]["scores"] is not None


@pytest.mark.parametrize("step", [1, 7, 5000])
def test_each_bin_of_scores_keeps_its_highest(step):
    shares = np.random.default_rng(0).random((1000, 3)).astype(np.float32)
    scores = record_scores.ScorePeaks(first_row=40)
    scores.rearrange(np.full(3, -1))
    for start in range(0, 1000, step):
        scores.take(64 + start, shares[start : start + step], most_bins=50)
    rows = np.vstack([np.full((24, 4), np.nan), np.column_stack([shares.sum(axis=1), shares])])
    assert np.array_equal(scores.peaks, np.fmax.reduce(rows.reshape(32, 32, 4), axis=1))


def test_the_scores_follow_columns_that_come_later():
    rows = np.random.default_rng(0).standard_normal((1700, 3))
    rows[1600:, 2] += 8
    monitor = iw.Monitor(arl=1e6, record=True)
    monitor.update(dict(zip("ab", rows[:700, :2].T, strict=True)))
    monitor.update(dict(zip("abc", rows[700:].T, strict=True)))
    assert monitor.record.scores.peaks[-1, 1:].argmax() == 2
    # The cheaper scores of a record can be taken up by the full ones.
    resumed = iw.Monitor.from_state(monitor.state(), score=True)
    resumed.update(dict(zip("abc", rows[-1:].T, strict=True)))
    assert resumed.latest_score > 3


def test_a_record_from_before_scores_were_kept_goes_on():
    rows = np.random.default_rng(0).standard_normal((1000, 3))
    monitor = iw.Monitor(arl=1e6, record=True)
    monitor.update(rows[:800])
    state = monitor.state()
    [track] = state["fleet"]["tracks"]
    del track["record"]["scores"]
    track["pipeline"]["watcher"]["scorer"] = None
    monitor = iw.Monitor.from_state(state)
    monitor.update(rows[800:])
    assert np.flatnonzero(np.isfinite(monitor.record.scores.peaks[:, 0])).tolist() == list(range(800, 1000))


def test_a_state_keeps_only_the_latest_pictures(demo_run, monkeypatch):
    log = demo_run.monitor.log
    monkeypatch.setattr(record_log, "MOST_SAVED_BYTES", log.excerpts[None, demo_run[-1].row].size)
    restored = iw.Monitor.from_state(demo_run.monitor.state()).log
    assert list(restored.alarms) == demo_run and list(restored.excerpts) == [(None, demo_run[-1].row)]


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_silences_are_the_long_runs_of_missing_values(step):
    missing = np.random.default_rng(0).random((1000, 5)) < 0.2
    missing[:, 3] = np.arange(1000) % 50 > 0
    missing[300:400, 0] = missing[900:, 1] = missing[:, 2] = True
    missing[[299, 400, 899], [0, 0, 1]] = False
    gaps = record_gaps.Gaps()
    gaps.rearrange(np.full(5, -1))
    for start in range(0, 1000, step):
        gaps.take_missing(start, missing[start : start + step], "abcde")
    assert gaps.silences("abcde", 1000) == [[300, 400, "a"], [900, 1000, "b"], [0, 1000, "c"]]
