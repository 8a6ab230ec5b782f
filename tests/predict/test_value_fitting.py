"""Learning a baseline of numeric columns, against slow, obvious twins."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats
from scipy.signal import lfilter
from value_models import model_of, views_of

from isingwatch.core.workers import HERE, Workers
from isingwatch.detect.values.features.drift import Moments
from isingwatch.detect.values.laws.null_statistics import null_statistics
from isingwatch.predict import least_squares, robust
from isingwatch.predict.cycle import fit_cycle
from isingwatch.predict.design import Design
from isingwatch.predict.factor_fit import factored, fit_factors
from isingwatch.predict.factors import Factors
from isingwatch.predict.past_fit import fit_past
from isingwatch.predict.regression import TERM, Shape
from isingwatch.predict.views import View
from isingwatch.stats.correlation import byte_correlations, correlations


def gapped(rng, table, share):
    return np.where(rng.random(table.shape) < share, np.nan, table).astype(np.float32)


@pytest.mark.parametrize("threads", [1, 3])
def test_work_across_blocks_of_columns_is_that_on_the_whole(threads):
    table = np.random.default_rng(0).standard_normal((6000, 150))
    widths = []

    def work(block, scales):
        widths.append(len(scales))
        return block * scales, block.max(axis=0)

    scaled, highest = Workers(threads).across(work, table, np.arange(150))
    assert len(widths) > 3
    assert np.array_equal(scaled, table * np.arange(150))
    assert np.array_equal(highest, table.max(axis=0))


@pytest.mark.parametrize("order", "CF")
def test_robust_figures_pass_over_gaps_and_wild_cells(order):
    rng = np.random.default_rng(0)
    table = gapped(rng, 3 + 2 * rng.standard_normal((2000, 4)), [0, 0.1, 0.5, 1]).copy(order)
    present = table[:, :3].astype(float)
    np.testing.assert_allclose(robust.means(table), [*np.nanmean(present, axis=0), 0], rtol=1e-5)
    expected = np.nanquantile(present, [0.1, 0.9], axis=0, method="nearest")
    np.testing.assert_array_equal(robust.quantiles(table, [0.1, 0.9])[:, :3], expected)
    table[::400] = 1e6
    # Four standard errors, at 1,000 values.
    np.testing.assert_allclose(robust.centres(table)[:3], 3, atol=0.26)
    np.testing.assert_allclose(robust.spreads(table - 3)[:3], 2, atol=0.2)
    assert np.array_equal(np.flatnonzero(robust.spikes(table)[:, 0]), np.arange(0, 2000, 400))


@pytest.mark.parametrize(("rows", "most", "missing"), [(300, 300, 0), (2600, 2600, 0.1), (900, 400, 0.1)])
def test_held_out_errors_and_residuals_are_those_of_least_squares(rows, most, missing):
    rng = np.random.default_rng(0)
    table = gapped(rng, rng.standard_normal((rows, 6)) + rng.standard_normal((rows, 1)), missing)
    factors = Factors(np.full((1, 6), 6**-0.5), np.full(6, np.inf))
    terms = np.zeros((1, 5), TERM)
    terms["source"], terms["lag"], terms["knot"][0, 4] = [1, 2, 6, 3, 1], [0, 2, 0, 0, 0], 0.3
    terms["shape"][0, 3:], terms["own"][0, 2] = [Shape.SQUARE, Shape.HINGE], 6**-0.5
    design, table = Design(table, factors, 2, HERE).thinned(most), table.astype(float)
    grams = design.grams(np.array([0]), terms, rivals=3)

    shared = [table[:, 0], np.ones(rows), table[:, 1], np.append([np.nan] * 2, table[:-2, 2])]
    factor = factors.sources(table)[:, 6] - 6**-0.5 * table[:, 0]
    kept = np.linspace(0, rows - 1, most).astype(int)
    for place, rival in enumerate([factor, table[:, 3] ** 2, np.maximum(table[:, 1] - 0.3, 0)]):
        cells, errors, left = np.column_stack([*shared, rival])[kept], np.zeros(2), np.empty(most)
        whole = ~np.isnan(cells).any(axis=1)
        for start, stop in pairwise(least_squares.fold_edges(rows)):
            inside = (start <= kept) & (kept < stop)
            for side, some in enumerate([cells[:, :-1], cells]):
                slopes = np.linalg.lstsq(some[whole & ~inside, 1:], some[whole & ~inside, 0])[0]
                left[inside] = (some[:, 0] - some[:, 1:] @ slopes)[inside]
                errors[side] += (left[whole & inside] ** 2).sum()
        np.testing.assert_allclose(
            np.array(least_squares.held_out_errors(grams))[:, 0, place], errors, rtol=1e-5
        )
        slopes = least_squares.slopes_of(least_squares.eliminate(least_squares.without_each_fold(grams)))
        found = design.residuals(np.array([0]), terms[:, [0, 1, 2 + place]], slopes[..., place])
        np.testing.assert_allclose(found[0], left, atol=1e-4)


@pytest.mark.parametrize("missing", [0, 0.03])
def test_a_columns_own_past_is_fitted_by_least_squares(missing):
    rng = np.random.default_rng(0)
    values = gapped(rng, lfilter([1], [1, -0.5, 0.4], rng.standard_normal((2500, 1)), axis=0), missing)
    rows = sliding_window_view(values[:, 0].astype(float), 3)
    rows = rows[~np.isnan(rows).any(axis=1)]
    design = np.column_stack([rows[:, 1], rows[:, 0], np.ones(len(rows))])
    slopes, errors = np.linalg.lstsq(design, rows[:, 2])[:2]
    past = fit_past(values, np.isnan(values))[0]
    np.testing.assert_allclose([*past.weights[:, 0], past.intercepts[0]], slopes, atol=1e-6)
    pull = np.array([1, 1, 0])
    error = np.sqrt(errors / len(rows) * (pull @ np.linalg.inv(design.T @ design) @ pull))
    np.testing.assert_allclose(past.returning, (1 - pull @ slopes) / error, rtol=1e-5)


def test_a_cycle_is_learned_for_each_column_and_judged_on_other_turns():
    rng, rows = np.random.default_rng(0), np.arange(37, 37 + 1200)
    shapes = np.column_stack([np.sin(np.arange(48) * np.pi / 12), np.arange(48) % 24 < 8, np.arange(48) < 24])
    table = gapped(rng, shapes[rows % 48] + 0.1 * rng.standard_normal((1200, 3)), 0.1)
    table[rows % 24 == 3, 0] = np.nan
    cycle, usual = fit_cycle(table, rows, (48, 24))
    # Five standard errors of the mean of a phase.
    np.testing.assert_allclose(cycle, shapes, atol=0.11)
    np.testing.assert_allclose(fit_cycle(table[:, 1:2], rows, (48, 24))[0][:, 0], cycle[:, 1], atol=1e-5)
    assert np.nanstd(table - usual) > np.nanstd(table - cycle[rows % 48])


@pytest.mark.parametrize("order", "CF")
def test_null_statistics_are_plain_statistics(order):
    rng = np.random.default_rng(0)
    table = gapped(rng, rng.exponential(size=(430, 21)) + np.linspace(0, 1, 430)[:, None], np.arange(21) / 25)
    found = null_statistics(table.copy(order), np.array([1, 6, 16]))
    for feature, series in enumerate(own[own == own] for own in table.T.astype(float)):
        series, count = series - (mean := series.mean()), len(series)
        windows, halves = (sliding_window_view(series, span).mean(axis=1) for span in (16, 4))
        rough = np.abs(np.diff(series[: count // 8 * 8].reshape(-1, 8))).sum(axis=1)
        parts = series[: count // 8 * 8].reshape(8, -1).mean(axis=1)
        expected = {
            "count": count,
            "mean": mean,
            "variance": series.var(),
            "skewness": stats.skew(series),
            "kurtosis": stats.kurtosis(series),
            "bursts": 4 * np.log(np.mean(rough[1:] * rough[:-1]) / rough.mean() ** 2),
            "rise": stats.linregress(np.arange(8) / 8, parts).slope,
        }
        assert {name: found[name][feature] for name in expected} == pytest.approx(expected, abs=1e-4)
        np.testing.assert_allclose(
            [*found["worst"][feature, :, 2], found["spreads"][feature, 2], found["contrasts"][feature, 2]],
            [
                -windows[::4].min(),
                windows[::4].max(),
                np.sqrt(np.mean(windows[::4] ** 2)),
                np.mean((halves[4:] - halves[:-4]) ** 2) / 4,
            ],
            rtol=1e-4,
        )


@pytest.mark.parametrize(
    ("rows", "missing"),
    [
        (0, 0),
        (301, 0),
        (301, 0.01),
        (301, np.arange(42) // 30 / 5),
        (301, np.arange(42)[::-1] // 30 / 5),
        (300, 0.5),
        (2**17 + 9, 0.1),
    ],
)
def test_correlations_of_bytes_are_those_of_numbers(rows, missing):
    rng, columns = np.random.default_rng(0), 3 if rows > 1000 else 21
    table = gapped(
        rng, np.rint(60 * rng.uniform(-1, 1, (rows, 2 * columns)) + rng.uniform(-60, 60, (rows, 1))), missing
    )
    sides = np.hsplit(table.astype(float), [columns - 1])
    found = byte_correlations(*(np.nan_to_num(side, nan=-128).astype(np.int8) for side in sides))
    np.testing.assert_allclose(found, correlations(*sides), atol=1e-5)


def test_the_scores_of_a_baselines_factors_are_those_of_later_rows():
    rng = np.random.default_rng(0)
    table = gapped(rng, rng.standard_normal((400, 12)) + rng.standard_normal((400, 1)), 0.02) / 2**0.5
    factors = fit_factors(table)
    table[::50, 3] = 40
    scores, taken = factored(table, factors, HERE)
    expected = np.hsplit(factors.sources(table.astype(float)), [12, 13])
    np.testing.assert_allclose(scores, expected[1], atol=1e-4)
    np.testing.assert_allclose(taken[table == table], expected[2][table == table], atol=1e-4)
    assert np.abs(taken[::50, 3]).max() < 4


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_is_often_off_is_within_its_range_when_off(seed):
    rng = np.random.default_rng(seed)
    load = lfilter([0.3], [1, -0.95], rng.standard_normal(2000))
    flow = load.clip(-0.5, 0.7) * 3.3 + 11.1
    raw = np.column_stack([flow, np.exp(flow)])
    model = model_of(raw)
    views, predictor = views_of(model, raw), model.predictor
    assert predictor.bends
    at_an_edge = (flow == flow.min()) | (flow == flow.max())
    balances = views[:, View.BALANCE, 1:].copy()
    predictor.blank_off_the_curve(views, np.array([View.BALANCE]), np.array([1]), balances)
    assert not np.isnan(balances[100:][at_an_edge[100:]]).any()
    assert not np.isnan(views[100:, View.BALANCE, 1]).any()


def test_no_term_is_taken_twice_for_the_sake_of_a_pump_that_seldom_runs(real_data):
    name = pd.read_csv(real_data / "water/events.csv").reference[0]
    table = pd.read_csv(real_data / "water" / name).select_dtypes("number")
    raw = table.loc[:, table.std() > 0].to_numpy(float)
    for terms in model_of(raw).predictor.residual.terms:
        used = terms[terms["source"] >= 0][["source", "lag", "shape", "knot"]].tolist()
        assert len(set(used)) == len(used)


def test_sizes_that_come_in_spells_are_uneven_and_heavy_tails_are_not():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2000, 20))
    for plain in noise, rng.exponential(size=noise.shape) - 1, rng.standard_t(2, noise.shape), np.sign(noise):
        assert robust.unevenness(robust.spells(plain)).max() < 1.1
    swelling = noise * np.exp(0.4 * rng.standard_normal((20, 20))).repeat(100, axis=0)
    assert robust.unevenness(robust.spells(swelling)).min() > 1.5


def test_a_small_drift_in_one_level_or_size_is_seen():
    rng = np.random.default_rng(0)
    usual, later = (gapped(rng, rng.standard_normal((rows, 4, 50)), 0.1) for rows in (4000, 1024))
    usual = Moments(np.split(usual, 4))
    assert not Moments([later]).differ_from(usual)
    one = np.arange(200).reshape(4, 50) == 127
    for drifted in later + 0.35 * one, later * (1 + 0.25 * one):
        assert Moments([drifted]).differ_from(usual)
