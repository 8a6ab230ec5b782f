"""The work on each row of numbers against slow, obvious twins."""

import time
from itertools import pairwise

import numba
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from value_models import model_of, views_of

import isingwatch as iw
from isingwatch.core import vectors
from isingwatch.core.settings import Settings
from isingwatch.core.turns import in_turns
from isingwatch.core.vectors import WIDTH, load, paired_bytes, shorts, store
from isingwatch.core.workers import Workers
from isingwatch.detect.history import History
from isingwatch.detect.values.detector import ValueDetector
from isingwatch.detect.values.features import cells
from isingwatch.detect.values.features.family import CLIP, RUN
from isingwatch.detect.values.features.links import MISSING
from isingwatch.detect.values.features.windows import NODE_WINDOWS
from isingwatch.detect.values.recent import RecentViews
from isingwatch.detect.values.scan import link_search
from isingwatch.detect.values.scan.link_search import LinkScan
from isingwatch.detect.values.scan.nodes import NodeScan
from isingwatch.predict.factors import Factors
from isingwatch.predict.past import Memory, OwnPast
from isingwatch.predict.regression import TERM, Regression, Shape
from isingwatch.predict.viewer import Viewer
from isingwatch.predict.views import LEAD, View
from isingwatch.predict.volatility import MEAN_ROOT, Volatility


def rough(rng, *shape):
    """With missing cells and wild ones."""
    table = rng.standard_normal(shape) + 40 * (rng.random(shape) < 0.03)
    return np.where(rng.random(shape) < 0.08, np.nan, table)


def innovations_of(values, weights, intercept, wild, most_doubt):
    past, doubts, guesses, found = [0.0] * 64, [most_doubt] * 64, [], []
    missed = 64
    for value in values:
        missed = (missed + 1) * np.isnan(value)
        expected = intercept + weights @ past[: -1 - len(weights) : -1]
        doubt = weights**2 @ doubts[: -1 - len(weights) : -1]
        tamed = past[: len(past) - len(guesses)] + guesses
        without = intercept + weights @ tamed[: -1 - len(weights) : -1]
        if guesses and not min(abs(value - expected), wild) < abs(value - without):
            past, guesses, expected = tamed, [], without
        elif len(guesses) == 2:
            guesses, without = [], expected
        guesses = [*guesses, without] if guesses or abs(value - without) > wild else []
        most = max(abs(past[-1]), 8)
        past.append(np.clip(expected, -most, most) if np.isnan(value) else value)
        doubts.append(min(1 + doubt, most_doubt) if np.isnan(value) else 0)
        if missed > 64:
            past[-1] = 0.0
        found.append(value - expected if doubt < 0.1 else np.nan)
    return found


def test_innovations_are_the_twins_in_any_batches():
    rng = np.random.default_rng(0)
    reaches = np.array([2, 0, 64, 1, 9, 64])
    weights = rng.uniform(0.5, 1, (64, 6)) / 2 ** np.arange(1, 65).clip(0, 7)[:, None] * 0.9
    weights *= np.arange(64)[:, None] < reaches
    past = OwnPast(weights, rng.normal(0, 0.1, 6), np.full(6, 6.0), rng.uniform(1, 3, 6), np.ones(6))
    values, memory = rough(rng, 400, 6), Memory(past)
    values[200:260] += 30
    found = np.vstack([past.innovations(part, memory) for part in np.split(values, [1, 70, 71, 300])])
    np.testing.assert_array_equal(found, past.innovations(values))
    for column in np.flatnonzero(reaches):
        figures = past.intercepts[column], past.wild[column], past.most_doubt[column]
        np.testing.assert_allclose(
            found[:, column], innovations_of(values[:, column], weights[:, column], *figures)
        )
    np.testing.assert_array_equal(found[:, 1], values[:, 1] - past.intercepts[1])


def test_an_unstable_prediction_does_not_run_away_after_a_wild_cell_or_a_gap():
    weights = np.array([[2.0], [-4], [8], [-16]])
    past, values = (
        OwnPast(weights, np.zeros(1), np.full(1, 0.1), np.full(1, 5.0), np.ones(1)),
        np.zeros((900, 1)),
    )
    values[100], values[103], values[300:800] = 1, 2, np.nan
    values[299] = 0.05
    innovations = past.innovations(values)
    assert not innovations[120:299].any()
    assert not innovations[820:].any()
    assert np.nanmax(np.abs(innovations)) < 100


def test_what_follows_a_long_gap_does_not_depend_on_its_length():
    past = OwnPast(
        np.array([[0.99], [1e-4]]), np.full(1, 0.01), np.full(1, 9.0), np.full(1, 50.0), np.ones(1)
    )
    values = np.vstack([np.full((700, 1), np.nan), np.random.default_rng(0).standard_normal((9, 1))])
    np.testing.assert_array_equal(past.innovations(values)[-9:], past.innovations(values[650:])[-9:])


def test_a_pace_is_the_mean_root_of_the_rows_before():
    innovations = rough(np.random.default_rng(0), 700, 3)
    found, paces = innovations.copy(), Volatility(np.array([0, 2]))
    for part in np.split(found, [1, 300]):
        paces.take_out(part)
    for row in 0, 5, 256, 699:
        roots = np.sqrt(np.abs(innovations[max(row - 255, 0) : row])) / MEAN_ROOT
        pace = ((np.nansum(roots, axis=0) + 4) / ((roots == roots).sum(axis=0) + 4)) ** 2
        np.testing.assert_allclose(found[row], innovations[row] / [pace[0], 1, pace[2]], rtol=1e-3)


def test_factors_guess_the_missing_cells_and_the_wildest():
    rng = np.random.default_rng(0)
    loadings, values = np.linalg.qr(rng.standard_normal((14, 2)))[0].T.copy(), rough(rng, 300, 14)
    sources = Factors(loadings, np.full(14, 5.0)).sources(values)
    for cells_of_row, found in zip(values, sources, strict=True):
        left_out, taken = np.isnan(cells_of_row), np.nan_to_num(cells_of_row)
        for attempt in range(4):
            for _ in range(3):
                taken = np.where(left_out, loadings @ taken @ loadings, taken)
            made = loadings @ taken @ loadings
            errors = np.abs(taken - made) * ~left_out
            if attempt == 3 or errors.max() <= 5:
                break
            left_out[errors.argmax()], taken[errors.argmax()] = True, made[errors.argmax()]
        scores = np.where(loadings**2 @ np.isnan(cells_of_row) > 0.3, np.nan, loadings @ taken)
        np.testing.assert_allclose(found, np.concatenate([cells_of_row, scores, taken]), atol=1e-9)


def test_a_residual_is_missing_far_outside_the_range_that_was_fitted():
    terms = np.zeros((2, 2), TERM)
    terms["source"], terms["low"], terms["high"], terms["doubt"] = [[1, 1], [-1, -1]], -2, 2, 0.3
    terms["lag"][0, 1], terms["shape"][0, 1] = 1, Shape.SQUARE
    regression = Regression(Factors.none(2), terms, np.array([[1, 2, 0.5], [0, 0, 0]]))
    values = np.column_stack([np.zeros(6), [1, 3, -4.5, 4, 1, np.nan]])
    expected = [-1 - 6 - 0.5, np.nan, np.nan, -1 - 2 - 8, np.nan]
    np.testing.assert_array_equal(regression.residuals(values), np.column_stack([expected, values[1:, 1]]))


def test_the_features_of_single_columns_are_the_twins():
    rng = np.random.default_rng(0)
    views = rough(rng, 200, len(View), 30)
    which, columns = np.array(np.nonzero(rng.random(views.shape[1:]) < [[1], [0], [0.5], [0.9]]))

    def peak(runs):
        return np.maximum(runs.min(axis=2), np.minimum(runs.max(axis=2), 0))

    runs = sliding_window_view(views[1:, which, columns], RUN, axis=0)
    clipped = runs[:, :, -1].clip(-CLIP, CLIP)
    twins = {
        cells.LEVEL: clipped,
        cells.SIZE: clipped**2,
        cells.PEAK: np.nan_to_num(np.abs(runs).min(axis=2)),
    }
    for kind, expected in twins.items():
        np.testing.assert_array_equal(cells.cellwise(kind, views, which, columns), expected)

    columns, steps = np.arange(1, 30, 2), rng.uniform(1, 3, 15)
    values = sliding_window_view(views[:, View.VALUE, columns] * steps, RUN + 1, axis=0)
    surprises = np.abs(views[1 : 1 - RUN, View.INNOVATION, columns, None])
    expected = peak((values[:, :, 1:] - values[:, :, :1]).clip(-surprises, surprises))
    np.testing.assert_allclose(cells.jumps(views, columns, steps), expected)

    sizes = np.abs(views[RUN:, View.RESIDUAL, columns])
    roots = np.sqrt(sizes).clip(0, CLIP)
    others = (np.nansum(roots, axis=1)[:, None] - roots + MEAN_ROOT) / (roots == roots).sum(axis=1)[:, None]
    expected = (sizes / (others / MEAN_ROOT) ** 2).clip(0, CLIP) ** 2
    np.testing.assert_allclose(cells.relative_sizes(views, columns), expected)


def test_rows_that_are_taken_back_or_let_go_leave_no_trace_in_the_views():
    rng = np.random.default_rng(0)
    raw = lfilter([1], [1, -0.999], rng.standard_normal((7000, 4)), axis=0) + 500
    raw[:, 1] += np.roll(raw[:, 0], 2)
    raw[rng.random(raw.shape) < 0.05] = np.nan
    raw[2000:2700, 2] = np.nan
    model, history = model_of(raw[:1000]), History(4, Settings(), 0)
    recent = RecentViews(model.predictor, model.nodes, history)
    expected = views_of(model, np.vstack([np.full((LEAD, 4), np.nan), raw]))[LEAD:]
    for start, stop in pairwise([0, 1, 1100, 2690, 2710, 5000, 7000]):
        rows = np.vstack([raw[start:stop], rng.standard_normal((1200, 4))])
        history.append(rows, np.zeros(rows.shape, np.int8))
        for first in range(start, history.stop, 100):
            recent.next_rows(first, min(first + 100, history.stop))
        history.truncate(stop)
        if stop != 2690:
            np.testing.assert_array_equal(recent.rows(max(stop - 1000, 0), stop), expected[:stop][-1000:])


def test_rows_that_are_taken_back_cost_only_their_own_batch_again(monkeypatch):
    raw = np.random.default_rng(0).standard_normal((1300, 4))
    model, history = model_of(raw[:500]), History(4, Settings(), 0)
    recent = RecentViews(model.predictor, model.nodes, history)
    for batch in raw[:900], raw[900:]:
        history.settle(batch[:0])
        history.append(batch, np.zeros(batch.shape, np.int8))
        for stop in range(history.settled + 100, history.stop + 1, 100):
            recent.rows(0, stop)
    counts, views = [], Viewer.views
    monkeypatch.setattr(
        Viewer, "views", lambda own, rows, out: counts.append(len(rows)) or views(own, rows, out)
    )
    history.truncate(950)
    recent.rows(0, 950)
    assert sum(counts) == 50


def test_single_rows_leave_no_marks_and_a_look_just_back_does_not_start_afresh():
    raw = np.random.default_rng(0).standard_normal((1100, 4))
    model, history = model_of(raw[:500]), History(4, Settings(), 0)
    history.append(raw[:900], np.zeros((900, 4), np.int8))
    recent = RecentViews(model.predictor, model.nodes, history)
    recent.rows(880, 900)
    [mark] = recent._marks
    recent.rows(870, 900)
    assert recent._marks[0] is mark
    for row in np.split(raw[900:], 200):
        history.settle(row[:0])
        history.append(row, np.zeros(row.shape, np.int8))
        recent.rows(history.stop - 1, history.stop)
    assert recent._marks == [mark]


@pytest.mark.parametrize(("missing", "score"), [(0, 3.5), (0.3, 3.5), (0.02, 6)])
def test_the_screen_of_nodes_clears_no_window_that_would_pass(missing, score):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((9000, 40))
    features[1000:1900, 3] += 0.3
    features[3000:3300, 20] += 900
    features[3300:3500, 20] -= 900
    features[5000:5006, 35] -= 3
    features[rng.random(features.shape) < missing] = np.nan
    features[6000:6900, :20] = np.nan
    limits = rng.uniform(score, score + 1, (1, 2, 40)) / np.sqrt(NODE_WINDOWS.lengths)[:, None, None]
    limits[1:, :, 30:34] = 1e30
    limits = limits.astype(np.float32)
    # No search is screened if its limits are below those that the scan was told of.
    scans, found = [NodeScan(least, np.zeros(40), 0, 700) for least in (limits, 2 * limits)], [[], []]
    for start, stop in pairwise([0, 1, *range(50, 9000, 450), 9000]):
        for scan, own in zip(scans, found, strict=True):
            if start == 1400:
                scan.put([np.full((200, 40), -2.0)], start)
            scan.put(np.hsplit(features[start:stop], [7]), start)
            own += scan.ratios(limits, 0, start, stop, 1.0).tolist()
            own.append(scan.first_excess(limits, 0, start, stop))
    assert found[0] == found[1]
    assert 500 < sum(map(bool, found[0])) < 8000


@pytest.mark.parametrize("columns", [5, 130])
def test_the_screen_of_links_holds_with_the_largest_scores(columns, monkeypatch):
    rng = np.random.default_rng(0)
    model = model_of(rng.standard_normal((400, columns)), lags=0, threshold=12.0)
    scores = np.pad(
        model.links.scores(views_of(model, rng.standard_normal((2400, columns)))), [(0, 0), (0, WIDTH)]
    )
    signs = rng.choice([-52, 52], 2400)
    scores[100:500, 0], scores[100:500, columns + 1] = signs[100:500], signs[100:500]
    scores[500:700, 0], scores[500:700, columns + 1] = signs[500:700], -signs[500:700]
    scores[1200:2000, columns + 1] = MISSING

    def ratios(cuts):
        scan = LinkScan(model.link_law, Workers())
        return np.concatenate(
            [scan.ratios(scores[:stop], 0, start, 1.0, {}) for start, stop in pairwise(cuts)]
        )

    def flag_all(*arguments):
        arguments[-1][:] = -1
        return True

    screened = ratios([0, 160, 176, 1104, 2400])
    monkeypatch.setattr(link_search, "screen", flag_all)
    assert screened.tolist() == ratios([0, 2400]).tolist()
    assert screened[1087 // model.link_law.block] > 1 > screened[-1]


@pytest.mark.parametrize("has_avx2", {False, vectors._has_avx2()})
def test_paired_bytes_are_multiplied_on_any_processor(has_avx2, monkeypatch):
    monkeypatch.setattr(vectors, "_has_avx2", lambda: has_avx2)

    @numba.njit
    def multiply(left, right, found):
        store(found, (0,), paired_bytes(shorts(load(left, (0,))), shorts(load(right, (0,)))))

    rng, found = np.random.default_rng(0), np.empty(WIDTH, np.int16)
    left, right = rng.integers(76, 181, 2 * WIDTH, np.uint8), rng.integers(-52, 53, 2 * WIDTH, np.int8)
    multiply(left.view(np.int16), right.view(np.int16), found)
    assert found.tolist() == (left.astype(int) * right).reshape(-1, 2).sum(axis=1).tolist()


def test_threads_that_share_the_rows_give_the_alarms_of_one():
    raw = lfilter([1], [1, -0.6], np.random.default_rng(0).standard_normal((1500, 220)), axis=0)
    raw[1000:, 200] += 3
    alarms = iw.watch(raw, train=600)
    assert [alarm.changes[0].nodes for alarm in alarms] == [(200,)]
    assert iw.watch(raw, train=600, threads=3) == alarms


def test_turns_are_taken_in_order_and_a_failure_blocks_none():
    taken, put = [], []

    def work(piece):
        time.sleep(0.002 * (piece % 3))
        return 1 / (piece - 20)

    def run(count):
        in_turns(
            Workers(3),
            range(count),
            lambda piece: taken.append(piece) or piece,
            work,
            lambda _, piece: put.append(piece),
        )

    run(12)
    assert taken == put == list(range(12))
    with pytest.raises(ZeroDivisionError):
        run(40)


def test_a_relation_that_bends_is_not_tested_in_the_outer_parts_of_its_range():
    rng = np.random.default_rng(0)
    load = lfilter([0.3], [1, -0.95], rng.standard_normal(1500))
    raw = np.column_stack([load, np.exp(load)]) + rng.normal(0, 0.01, (1500, 2))
    model = model_of(raw)
    views, levels = views_of(model, raw), model.families[0]
    values = views[RUN:, View.VALUE]
    low, high = np.quantile(values, [0.05, 0.95], axis=0)
    is_outer = ((values < low) | (values > high)).any(axis=1, keepdims=True)
    bent = np.isin(levels.columns, model.predictor.bends) & (levels.views != View.VALUE)
    expected = np.isnan(levels.of(views)) | (is_outer & bent)
    assert bent.any()
    assert (np.isnan(levels.where_sure(model.predictor, views)) != expected).mean() < 0.003


def test_sums_that_outlive_a_refit_give_the_alarms_of_new_ones(monkeypatch):
    raw = np.random.default_rng(0).standard_normal((34_000, 4))
    raw[31_950:, 1] += 0.35 * raw[31_950:, 0]
    answers, is_as_new = [], ValueDetector.is_as_new
    monkeypatch.setattr(
        ValueDetector, "is_as_new", lambda *given: answers.append(is_as_new(*given)) or answers[-1]
    )
    alarms = iw.watch(raw, train=1000, arl=1e7)
    assert any(answers)
    assert alarms[0].change_row < 32_000 < alarms[0].row
    monkeypatch.setattr(ValueDetector, "is_as_new", lambda *given: False)
    assert iw.watch(raw, train=1000, arl=1e7) == alarms
