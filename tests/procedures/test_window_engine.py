"""The screen and its exact settling, against the definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from procedures import twins

from isingwatch.core.workers import Workers
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.history import History
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW
from isingwatch.known.scan.windows import Score, WindowRule

SCORES = [
    Score("glr"),
    Score("glr", clamp=0.6),
    Score("glr", window=37),
    Score("mixture"),
    Score("beta"),
    Score("beta", window=90),
    Score("window", window=24),
    Score("run"),
]


def run(rule, spins, threshold, batch, first_row=0, workers=None):
    history = History(spins.shape[1], first_row)
    detector = rule.start(history, threshold, workers or Workers())
    for start in range(0, len(spins), batch):
        history.append(spins[start : start + batch])
        if (row := detector.scan(spins[start : start + batch])) is not None:
            return row - first_row, detector.evidence()
    return None, detector.evidence()


def fair_rows(rng, rows, columns):
    return 2 * rng.integers(0, 2, (rows, columns), np.int8) - 1


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    score=st.sampled_from(SCORES),
    bias=st.sampled_from([0.5, 0.3, 0.93, 0.004, 0.999, 1e-7]),
    missing=st.sampled_from([0, 0, 0.1, 0.6]),
    first_row=st.sampled_from([0, 31, 2**40 + 5]),
)
def test_every_record_of_the_statistic_is_an_alarm_on_its_own_row(seed, score, bias, missing, first_row):
    rng = np.random.default_rng(seed)
    bias = 0.5 if score.name == "run" else bias
    spins = fair_rows(rng, 330, 3)
    drifting = np.linspace(bias, rng.choice([bias, bias**2, bias**0.4]), len(spins))
    spins[:, 1] = spins[:, 0] * np.where(rng.random(len(spins)) < drifting, 1, -1)
    spins[rng.random(spins.shape) < missing] = 0
    coins = Coins.of([0, 0, 1], [(0, 1), (2, -1)], [bias, 0.5])
    listed = coins.spelled_out()
    expected = [
        twins.window_statistic(
            spins[: row + 1], listed.pairs, listed.biases, score.name, score.clamp, score.window
        )
        for row in range(len(spins))
    ]
    rule = WindowRule(score, coins)
    records = np.unique(np.fmax.accumulate(np.nan_to_num(expected)))
    for record in records[records > 0.1][-8:]:
        for threshold in (record - 1e-7, record + 1e-7):
            for batch in (1, 13, 330):
                row, evidence = run(rule, spins, threshold, batch, first_row)
                assert row == twins.first_alarm(expected, threshold)
                assert evidence.statistic == pytest.approx(expected[-1 if row is None else row], abs=1e-9)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("name", ["glr", "beta"])
def test_a_weak_change_is_found_on_the_exact_row_after_old_rows_are_dropped(name, missing):
    rng = np.random.default_rng(5)
    agree = np.concatenate([np.full(110_000, 0.5), np.full(90_000, 0.518)])
    spins = np.where(rng.random(len(agree)) < agree, 1, -1).astype(np.int8)[:, None]
    spins[rng.random(spins.shape) < missing] = 0
    rule = WindowRule(Score(name), Coins.listed(1, [(0, -1)], [0.5]))
    row, evidence = run(rule, spins, 18.0, 16_384)
    assert row - evidence.start > 5_000
    assert run(rule, spins, 18.0, 7) == (row, evidence)
    before = [
        twins.window_statistic(spins[: end + 1], [(0, -1)], [0.5], name) for end in range(row - 20, row + 1)
    ]
    assert max(before[:-1]) < 18 <= before[-1] == pytest.approx(evidence.statistic, abs=1e-8)


@pytest.mark.parametrize("pair", [(0, 1), (63, 64), (127, 256), (128, 255), (255, 256), (298, 299)])
def test_pairs_at_the_edges_of_tiles_are_watched_on_any_number_of_threads(pair):
    spins = fair_rows(np.random.default_rng(1), 600, 300)
    spins[400:, pair[1]] = -spins[400:, pair[0]]
    rule = WindowRule(Score("glr"), Coins.of(range(300)))
    expected = [twins.window_statistic(spins[: row + 1], [pair], [0.5], "glr") for row in range(600)]
    for batch, threads in ((600, 1), (600, 2), (1, 1)):
        row, evidence = run(rule, spins, 26.0, batch, workers=Workers(threads))
        assert (row, evidence.pairs) == (twins.first_alarm(expected, 26), (pair,))


def test_history_is_bounded_and_gives_back_its_rows():
    spins = np.random.default_rng(2).integers(-1, 2, (10_000, 260), np.int8)
    history = History(260)
    sizes = []
    for _ in range(30):
        history.append(spins)
        sizes.append(history.ups.nbytes)
    assert sizes[-1] == sizes[10]
    assert len(history.spins(0, history.rows)) == LONGEST_WINDOW
    assert np.array_equal(history.spins(290_017, 299_990), spins[17:9_990])


def traced(rule, spins, cuts):
    """The statistics of all rows, by the tracer, and a detector that has read them."""
    history = History(spins.shape[1], 31)
    detector, found = rule.start(history, 1e6, Workers()), []
    for rows in np.split(spins, cuts):
        history.append(rows)
        detector.scan(rows)
        found.append(detector.statistics(history.rows - len(rows), history.rows))
    return np.concatenate(found), detector


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(("columns", "bias", "missing"), [(2, 0.93, 0.3), (7, 0.004, 0), (7, 0.3, 0.1)])
def test_the_trace_is_the_twins_statistic(score, columns, bias, missing):
    rng = np.random.default_rng(columns)
    bias, spins = 0.5 if score.name == "run" else bias, fair_rows(rng, 700, columns)
    spins[:, 1] = spins[:, 0] * np.where(rng.random(700) < np.repeat([bias, bias**0.7], 350), 1, -1)
    spins[rng.random(spins.shape) < missing] = 0
    coins = Coins.of([0, *range(columns - 1)], [(0, 1)], [bias])
    listed, rows = coins.spelled_out(), np.arange(0, 700, 7)
    expected = [
        twins.window_statistic(
            spins[: row + 1], listed.pairs, listed.biases, score.name, score.clamp, score.window
        )
        for row in rows
    ]
    found, _ = traced(WindowRule(score, coins), spins, [3, 100, 333])
    assert found[rows] == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_the_trace_forgets_rows_past_the_longest_window():
    rng = np.random.default_rng(1)
    spins = fair_rows(rng, LONGEST_WINDOW + 1500, 4)
    spins[:, 1] = spins[:, 0] * np.where(rng.random(len(spins)) < 0.51, 1, -1)
    found, detector = traced(
        WindowRule(Score("glr"), Coins.of(range(4))), spins, range(16_000, len(spins), 16_000)
    )
    rows = np.arange(len(spins) - 3000, len(spins), 11)
    assert found[rows] == pytest.approx(detector._one_by_one((31 + rows).tolist()), abs=1e-9)
