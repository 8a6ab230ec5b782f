"""The compiled work on numeric columns against slow, obvious twins."""

from itertools import pairwise

import numeric_scenarios
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats
from scipy.signal import lfilter
from value_models import model_of, views_of

from isingwatch.core.vectors import WIDTH
from isingwatch.core.workers import Workers
from isingwatch.detect.values.features.family import CLIP
from isingwatch.detect.values.features.links import MISSING, UNIT
from isingwatch.detect.values.features.network_families import FactorCorrelation, MeanLogVariance
from isingwatch.detect.values.features.windows import NODE_WINDOWS
from isingwatch.detect.values.laws import limits
from isingwatch.detect.values.laws.null_statistics import null_statistics
from isingwatch.detect.values.scan import link_search
from isingwatch.detect.values.scan.link_search import LinkScan
from isingwatch.detect.values.scan.nodes import NodeScan
from isingwatch.detect.values.scan.pair_series import PairSeries, influences
from isingwatch.predict.past_fit import fit_past
from isingwatch.predict.regression import Shape
from isingwatch.predict.views import View

seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from([0, 0.3]), st.integers(0, 40), st.sampled_from([3, 21]))
def test_the_first_window_past_a_nodes_limit_is_the_twins(seed, missing, floor, count):
    rng = np.random.default_rng(seed)
    features = np.rint(512 * (rng.standard_normal((300, count)) + rng.normal(0, 0.2, count))) / 512
    features[rng.random(features.shape) < missing] = np.nan
    lengths = NODE_WINDOWS.lengths
    limits = (rng.uniform(3, 4, (1, 2, count)) / np.sqrt(lengths)[:, None, None]).astype(np.float32)
    scan = NodeScan(limits, np.zeros(count), 0, 300)
    scan.put([features], 0)
    found = scan.first_excess(limits, floor, 50, 300)
    for stop in range(51, 301):
        ratios = [
            abs(cells.mean())
            / limits[np.flatnonzero(lengths <= len(cells))[-1], int(cells.mean() > 0), feature]
            for length, stride in zip(lengths, NODE_WINDOWS.strides, strict=True)
            if stop % stride == 0 and stop - length >= floor
            for feature, window in enumerate(features[stop - length : stop].T)
            if len(cells := window[window == window])
        ]
        if max(ratios, default=0) > 1:
            assert (found.row, found.ratio) == (stop - 1, pytest.approx(max(ratios)))
            return
    assert found is None


def link_ratio(law, window, target, source, place):
    """With no screening: the window's score over its limit."""
    ends = [target, len(law.links.targets) + source]
    old, new = (
        side[:, ends][(side[:, ends] != MISSING).all(axis=1)].astype(float) for side in (law.baseline, window)
    )
    if len(new) < 8:
        return 0
    usual, correlation = (np.clip(np.corrcoef(side.T)[0, 1], -0.995, 0.995) for side in (old, new))
    change, (left, right) = np.arctanh(correlation) - np.arctanh(usual), stats.zscore(new).T
    if change**2 * len(new) < 4:
        return 0
    moves = [left * right - each * (left**2 + right**2) / 2 for each in (correlation, usual)]
    variance = max(
        law.inflations(np.array([[target, source]]))[0, place] ** 2,
        np.mean(moves[0] ** 2) / (1 - correlation**2) ** 2 / 1.3,
    )
    if abs(change) - 2 * np.sqrt(variance / len(new)) < law.min_change:
        return 0
    squared = min(
        2 * max(len(new) / variance - 2, 0) * np.log(np.cosh(change)),
        3.5 * moves[1].sum() ** 2 / np.sum(moves[1] ** 2),
    )
    return np.sqrt(squared) / law.scores[law.links.kinds[source], place]


@pytest.mark.parametrize(("seed", "missing"), [(0, 0), (1, 0), (2, 0), (3, 0.05), (4, 0.05)])
def test_the_first_window_past_a_links_limit_is_the_twins(seed, missing):
    rng = np.random.default_rng(seed)
    raw = rng.standard_normal((760, 4))
    raw[:, 1] += raw[:, 0]
    raw[600:, 3] = 0.7 * np.roll(raw[:, 2], seed % 2)[600:] + 0.7 * raw[600:, 3]
    raw[rng.random(raw.shape) < missing] = np.nan
    model = model_of(raw[:560], lags=1)
    law, links = model.link_law, model.links
    scores = links.scores(views_of(model, raw))[-200:]
    found = LinkScan(law, Workers()).first_excess(np.pad(scores, [(0, 0), (0, WIDTH)]), 0, 0, {})
    pairs = np.argwhere(links.watched(np.arange(len(links.targets))[:, None], np.arange(len(links.columns))))
    best = {
        stop - 1: max(
            link_ratio(law, scores[stop - length : stop], *pair, place)
            for place, (length, stride) in enumerate(
                zip(law.windows.lengths, law.windows.strides, strict=True)
            )
            if stop % stride == 0 and length <= stop
            for pair in pairs
        )
        for stop in range(16, found.row + 2, law.block)
    }
    assert best.pop(found.row) == pytest.approx(found.ratio, rel=1e-3)
    assert max(best.values()) <= 1 < found.ratio


@pytest.mark.parametrize(("columns", "missing"), [(7, 0), (7, 0.2), (130, 0), (130, 0.02)])
def test_the_screen_clears_no_window_that_would_pass(columns, missing, monkeypatch):
    rng = np.random.default_rng(columns)
    raw = rng.standard_normal((2000, columns))
    raw[700:, 1] += 0.2 * raw[700:, 0]
    raw[1500:1560, 3] -= raw[1500:1560, 4]
    raw[rng.random(raw.shape) < missing] = np.nan
    raw[900 : 900 + int(1000 * missing), 1] = np.nan
    model = model_of(raw[:400], threshold=3.0 if columns == 7 else 8.0, min_change=0)
    scores = np.pad(model.links.scores(views_of(model, raw))[-1600:], [(0, 0), (0, WIDTH)])
    scan, cuts = LinkScan(model.link_law, Workers()), [0, 16, 48, 640, 656, 1200, 1600]
    screened = np.concatenate(
        [scan.ratios(scores[:stop], 0, start, 1.0, {}) for start, stop in pairwise(cuts)]
    )

    def flag_all(*arguments):
        arguments[-1][:] = -1
        return True

    monkeypatch.setattr(link_search, "screen", flag_all)
    assert screened.tolist() == LinkScan(model.link_law, Workers()).ratios(scores, 0, 0, 1.0, {}).tolist()
    assert 20 < np.count_nonzero(screened) < len(screened)


@pytest.mark.parametrize("name", ["hidden", "curved", "lagged", "slow"])
def test_views_and_scores_are_what_the_fits_say(name):
    raw = numeric_scenarios.CHANGES[name][0](np.random.default_rng(0), np.full(900, name == "lagged"))
    model = model_of(raw[:800])
    predictor, views = model.predictor, views_of(model, raw)
    plain = views * predictor.spreads + predictor.offsets
    values, past = (raw - predictor.centres) / predictor.units, predictor.past
    expected = past.intercepts + sum(
        weights * np.roll(values, lag, axis=0) for lag, weights in enumerate(past.weights, 1)
    )
    innovations = (values - expected) / predictor.innovation_units
    np.testing.assert_allclose(plain[100:, View.INNOVATION], innovations[100:], atol=1e-9)

    regression, residuals = predictor.residual, innovations.copy()
    sources = np.hstack([innovations, innovations @ regression.factors.loadings.T])
    for column, (terms, slopes) in enumerate(zip(regression.terms, regression.slopes, strict=True)):
        residuals[:, column] -= slopes[0]
        for term, slope in zip(terms[terms["source"] >= 0], slopes[1:], strict=False):
            source = np.roll(sources[:, term["source"]], term["lag"]) - term["own"] * innovations[:, column]
            shapes = {
                Shape.LINE: source,
                Shape.SQUARE: source**2,
                Shape.HINGE: np.maximum(source - term["knot"], 0),
            }
            residuals[:, column] -= slope * shapes[term["shape"]]
    assert regression.predicts.sum() > 10
    # A factor leaves out a wild cell, which the square of a normal value now and then is.
    assert np.isclose(plain[100:800, View.RESIDUAL], residuals[100:800], atol=1e-9).mean() > 0.999

    links = model.links
    cells = np.column_stack(
        [
            np.roll(views[:, view, column], lag)
            for view, column, lag in zip(links.views, links.columns, links.lags, strict=True)
        ]
    )
    cells = np.where(links.curved, (np.abs(cells) - 0.8) / 0.6, cells)
    expected = np.rint(cells.clip(-CLIP, CLIP) * UNIT)
    np.testing.assert_array_equal(
        links.scores(views)[100 - links.reach : 800 - links.reach, 20:], expected[100:800]
    )


def test_slopes_are_those_of_least_squares():
    raw = numeric_scenarios.STEADY["added"](np.random.default_rng(0), 600)
    predictor = model_of(raw, lags=0).predictor
    innovations = (
        views_of(model_of(raw, lags=0), raw)[:, View.INNOVATION] * predictor.spreads[View.INNOVATION]
    )
    sources = predictor.residual.terms["source"][2]
    assert set(sources[sources >= 0]) == {1, 3}
    design = np.column_stack([np.ones(600), innovations[:, sources[:2]]])
    np.testing.assert_allclose(
        predictor.residual.slopes[2, 1:3], np.linalg.lstsq(design, innovations[:, 2])[0][1:], atol=1e-6
    )


@pytest.mark.parametrize("wild", [1, 2])
def test_wild_cells_spoil_no_later_prediction_and_a_real_jump_is_followed(wild):
    values = numeric_scenarios.STEADY["slow"](np.random.default_rng(0), 600)[:, :2]
    past = fit_past(values, values != values)[0]
    values[300 : 300 + wild, 0] += 50
    values[300:, 1] += 10
    innovations = past.innovations(values)
    assert np.abs(innovations[300 + wild :, 0]).max() < 2
    assert np.abs(innovations[301:, 1]).max() < 2


def test_the_whole_networks_features_are_plain_sums():
    raw = numeric_scenarios.STEADY["restless_factor"](np.random.default_rng(0), 500)
    model = model_of(raw)
    views = model.predictor.baseline[100:].astype(float)
    tightness, restlessness = (
        next(each for each in model.families if type(each) is kind)
        for kind in (FactorCorrelation, MeanLogVariance)
    )
    cells, weights = (
        views[:, View.INNOVATION].clip(-2 * CLIP, 2 * CLIP),
        model.predictor.residual.factors.loadings[0],
    )
    pairs = np.outer(weights, weights) * ~np.eye(20, dtype=bool)
    expected = np.einsum("ri,ij,rj->r", cells, pairs, cells) / np.abs(pairs).sum() / (cells**2).mean(axis=1)
    np.testing.assert_allclose(tightness._measure(views)[:, 0], expected)
    sizes = np.log1p(views[:, View.INNOVATION] ** 2).mean(axis=1)
    np.testing.assert_allclose(np.diff(restlessness._measure(views)[:, 0] ** 2), np.diff(sizes), atol=1e-9)


def test_a_rows_influence_is_how_far_it_moves_the_correlation():
    rng = np.random.default_rng(0)
    scores = np.rint(UNIT * rng.standard_normal((3000, 2)) @ [[1, 0.6], [0, 0.8]]).astype(np.int8)
    scores[rng.random(scores.shape) < 0.1] = MISSING
    moves = influences(scores.T, np.array([[0, 1]]))[:, 0]
    shared = scores[(scores != MISSING).all(axis=1)]
    without = [np.corrcoef(np.delete(shared, row, axis=0).T)[0, 1] for row in range(20)]
    expected = len(shared) * (np.arctanh(np.corrcoef(shared.T)[0, 1]) - np.arctanh(without))
    np.testing.assert_allclose(moves[moves == moves][:20], expected, atol=0.02)


def test_two_wild_cells_pass_no_limit_of_a_level_or_a_size():
    """Bounded noise and a low `arl` leave the limits of theory below them."""
    rows = np.random.default_rng(0).uniform(-1, 1, (1100, 2))
    model, rows[1000:], rows[1050:1052, 0] = model_of(rows[:1000].copy(), arl=200), 0, 100
    for family in model.families:
        if family.aspect in ("level", "size"):
            features = (family.of(views_of(model, rows)) - family.means)[1000:, 0]
            highest = [sliding_window_view(features, length).mean(axis=1).max() for length in range(1, 7)]
            assert (highest < family.limits[0, 1, :6]).all()


def test_normal_noise_gets_nearly_the_limits_of_its_own_law():
    lengths = NODE_WINDOWS.lengths[:20]
    null = null_statistics(np.random.default_rng(0).standard_normal((4000, 64)), lengths)
    found = limits.skewed(null, lengths, np.full(20, 5.0), limits.Reach(0.0, np.ones(64)))
    assert np.mean(found[:, 1] / null["errors"][:, :20]) < 5.0 * 1.02


def test_the_memory_of_a_pair_is_bartletts_ratio():
    rng = np.random.default_rng(0)
    series = lfilter([0.5], [1, -0.8], rng.standard_normal((3000, 3)), axis=0)
    series[:, 2] = rng.standard_normal(3000)
    scores = np.rint(UNIT * series).astype(np.int8)
    scores[rng.random(scores.shape) < 0.05] = MISSING
    cells = np.where(scores == MISSING, 0.0, scores - 1.0)[-2048:]
    likeness = np.array([(cells[lag:] * cells[:-lag]).sum(axis=0) for lag in range(1, 65)])
    likeness /= (cells**2).sum(axis=0)
    likeness *= np.abs(likeness) > 2.5 / 2048**0.5
    expected = np.sqrt(np.maximum(1 + 2 * likeness[:, 0] @ likeness[:, 1:], 1))
    found = PairSeries(scores, np.ones(3)).shared_memory(np.array([[0, 1], [0, 2]]))
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert found[0] > 1.8 and found[1] < 1.05


def test_a_limit_is_raised_surely_past_the_largest_effect_that_is_allowed():
    model = model_of(numeric_scenarios.STEADY["slow"](np.random.default_rng(0), 600))
    allowance = {("level", ()): 0.5, ("level", (3,)): 2.0, ("level", (4,)): 0.1, ("size", (5,)): 1.0}
    found = model.features.raised(model.features.limits, allowance)
    for place in range(found.shape[2]):
        index, feature = model.features.owner(place)
        family = model.families[index]
        plain, column = family.limits[feature].clip(max=1e30), family.columns[feature]
        effect = max(allowance.get((family.aspect, own), 0) for own in [(), (column,)])
        expected = np.maximum(plain, (effect * family.spread + 2 * plain / family.scores) * (effect > 0))
        np.testing.assert_allclose(found[..., place].T, expected, rtol=1e-5)
    assert (found > model.features.limits).any()


def test_a_constant_feature_has_no_variance_from_rounding():
    tenths, zeros = null_statistics(np.tile([0.1, 0], (3000, 1)), NODE_WINDOWS.lengths)
    assert (tenths["mean"], tenths["variance"]) == (np.float32(0.1), zeros["variance"])


def test_those_who_share_a_law_share_its_correlations():
    law = model_of(np.random.default_rng(0).standard_normal((500, 4))).link_law
    assert law.correlations(0, 4) is law.correlations(0, 4)
