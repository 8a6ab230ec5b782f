import numpy as np
import pytest
from scipy.signal import lfilter

import isingwatch as iw
from isingwatch.detect.values import side
from isingwatch.learned.baseline import Baseline


@pytest.fixture
def fitted(monkeypatch):
    """The baseline of each model of values that is fitted."""
    found, fit = [], side.ValueModel
    monkeypatch.setattr(side, "ValueModel", lambda rows, *rest: found.append(rows) or fit(rows, *rest))
    return found


def test_an_end_that_is_dated_before_the_rows_still_held_loses_no_row(monkeypatch):
    table = np.random.default_rng(0).standard_normal((5000, 4))
    table[1000:3000, 1] += 3
    table[4500:, 2] += 30
    reinstate, calls = Baseline.reinstate, []

    def too_early(baseline, normal, since):
        calls.append(since)
        reinstate(baseline, normal, baseline.history.spins.start - 50)

    monkeypatch.setattr(Baseline, "reinstate", too_early)
    *_, last = (alarm for alarm in iw.watch(table, arl=1e6) if alarm.suspects[:1] == (2,))
    assert calls
    assert last.change_interval[0] <= 4500 <= last.change_interval[1] <= last.row


def test_a_record_that_another_column_sets_during_a_fault_is_not_learned(fitted):
    table = np.random.default_rng(0).standard_normal((2100, 6))
    table[1200:1240, 0] += 30
    table[1210:1212, 1] = 9
    [incident] = iw.watch(table, train=1000, arl=1e6).incidents
    assert incident.columns == (0,)
    learned = np.isfinite(fitted[-1]["raw"][1200:1240]).all(axis=0)
    assert not learned[:2].any() and learned[2:].sum() >= 3


def test_what_recurs_as_a_warning_is_learned():
    table = np.random.default_rng(0).standard_normal((6000, 4))
    table += 6 * (np.arange(6000) % 672 >= 480)[:, None]
    table[5400:, 1] = 0.8 * table[5400:, 0] + 0.6 * table[5400:, 1]
    raised = [each for each in iw.watch(table, train=288, arl=1e5) if each.resolves is None]
    assert [each.severity for each in raised[:3]] == ["critical", "critical", "warning"]
    assert 5400 < raised[3].row < 5800


@pytest.mark.parametrize(("shift", "is_kept"), [(0, True), (0.3, False)])
def test_a_full_model_of_columns_with_memory_is_learned_again_only_if_they_drift(shift, is_kept, fitted):
    table = np.random.default_rng(0).standard_normal((17_000, 4))
    table[12_000:, 0] += shift
    assert not iw.watch(lfilter([1], [1, -0.7], table, axis=0), train=1000, arl=1e9, min_change=0.3)
    assert (fitted[-1]["stop"] < 8000) == is_kept


def test_a_routine_refit_waits_for_the_row_that_needs_it(fitted):
    table, monitor = np.random.default_rng(0).standard_normal((1001, 4)), iw.Monitor(train=500, arl=1e9)
    monitor.update(table[:1000])
    assert len(fitted) == 1
    monitor.update(table[1000:])
    assert len(fitted) == 2


def test_a_refit_during_an_incident_does_not_wait(fitted):
    table, monitor = np.random.default_rng(0).standard_normal((1000, 4)), iw.Monitor(train=500, arl=1e9)
    table[950:, 0] += 4
    monitor.update(table)
    assert monitor.incidents and len(fitted) == 2


def test_the_first_fit_does_not_wait(fitted):
    iw.Monitor(train=500).update(np.random.default_rng(0).standard_normal((500, 4)))
    assert len(fitted) == 1
