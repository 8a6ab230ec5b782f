import numpy as np

import isingwatch as iw
from isingwatch.learned.baseline import Baseline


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
