"""Each fast path, beside a slow and obvious one."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import stats

from isingwatch.hindsight import kalman, screen
from isingwatch.hindsight.evidence import tail
from isingwatch.hindsight.laws import Laws
from isingwatch.hindsight.partition import optimal_partition
from isingwatch.hindsight.regimes import direct_links
from isingwatch.hindsight.steadiness import Blocks, Prior, Series
from isingwatch.hindsight.steps import StepSearch
from isingwatch.hindsight.tabulating import q_values
from isingwatch.hindsight.trends import TrendSearch, noise_laws
from isingwatch.hindsight.trials import between_trials


@pytest.mark.parametrize("seam", [-1, 17])
@pytest.mark.parametrize("law", [(0.0, 0.0, 0.0), (0.8, 0.5, 0.0), (0.95, 2.0, 0.03)])
def test_the_filter_is_generalised_least_squares(law, seam):
    random, count, (keep, variance, drift) = np.random.default_rng(0), 40, law
    values, noise, places = random.normal(size=count), random.uniform(0.2, 2, count), np.arange(count)
    values[[0, 9, 10]] = np.nan
    seen, steps, later = values == values, np.isin(places, [12, 30]), places >= (seam if seam > 0 else count)
    onsets = (places[:, None] >= places).astype(float)
    moves = kalman._VAGUE * (steps + (places == 0)) + drift * np.where(places == seam, count / 2, 1)
    slow = variance * keep ** np.abs(places[:, None] - places) * (later[:, None] == later)
    covariance = (onsets * moves @ onsets.T + slow + np.diag(noise))[np.ix_(seen, seen)]
    inverse = np.linalg.inv(covariance)

    squares, logarithm = kalman.errors(values, noise, steps, seam, -1, *np.array([law]).T.copy())
    assert squares[0] == pytest.approx(values[seen] @ inverse @ values[seen])
    assert logarithm[0] == pytest.approx(np.linalg.slogdet(covariance)[1])
    fading = (keep ** np.abs(places - 25) * (places >= 25))[seen]
    shocked = np.linalg.inv(covariance + kalman._VAGUE * np.outer(fading, fading))
    squares, _ = kalman.errors(values, noise, steps, seam, 25, *np.array([law]).T.copy())
    assert squares[0] == pytest.approx(values[seen] @ shocked @ values[seen])
    scores, errors = kalman.step_scores(values, noise, steps, seam, *law)
    expected = (np.diag(onsets[seen].T @ inverse @ onsets[seen]) + 1 / kalman._VAGUE) ** -0.5
    np.testing.assert_allclose(errors, expected, 1e-6)
    np.testing.assert_allclose(scores, onsets[seen].T @ inverse @ values[seen] * expected, atol=1e-6)


def test_the_screen_finds_each_features_best_window():
    sums, windows = np.random.default_rng(1).normal(size=(30, 7)).astype(np.float32), screen._windows(30)
    evidence, best = screen._best_windows(sums, windows, np.full(7, 100, np.float32), 0.4)
    slow = np.array(
        [
            (sums[a:b].sum(0) - (b - a) * sums.mean(0)) ** 2 / (2 * (b - a) / 30 * (1 - (b - a) / 30))
            for a, b in windows
        ]
    )
    np.testing.assert_allclose(evidence, slow.max(axis=0) / 100, 1e-4)
    assert best.tolist() == slow.argmax(axis=0).tolist()


def test_products_less_their_sizes_sum_to_the_correlations_influence():
    left, right = np.random.default_rng(2).normal(size=(2, 5, 8, 3)).astype(np.float32)
    sums, halves, shares = (
        left.transpose(0, 2, 1) @ right,
        np.full((3, 3), 0.2, np.float32),
        np.ones((5, 3), np.float32),
    )
    screen._allow_for_sizes(sums, halves, (left**2).sum(1), shares, (right**2).sum(1), shares)
    left, right = left[..., None], right[:, :, None]
    np.testing.assert_allclose(sums, (left * right - 0.2 * (left**2 + right**2)).sum(1), atol=1e-5)


def test_block_means_and_the_best_episode():
    values, laws = np.random.default_rng(3).normal(5, 2, 800), Laws(800)
    values[300:340] += 6
    values[::7] = np.nan
    series, edges = Series(values), laws.edges([101])
    standard = (values - np.nanmean(values)) / np.nanstd(values)
    np.testing.assert_allclose(
        series.blocks(edges)[0], [np.nanmean(own) for own in np.split(standard, edges[1:-1])]
    )
    assert series.noise == pytest.approx((np.diff(standard[values == values]) ** 2).mean() / 2)
    blocks = Blocks(series, laws, laws.edges(), np.zeros(1))
    gain, start, stop = blocks.episode([], np.ones(len(blocks.edges), bool), 8)
    inside = standard[300:340][values[300:340] == values[300:340]]
    assert (start, stop) == (300, 340)
    assert gain == pytest.approx(inside.sum() ** 2 / len(inside) / series.noise / 2)


def test_trials_get_welchs_test_and_pairs_the_paired_one():
    random = np.random.default_rng(4)
    means = random.normal(size=(2, 12)) * [[2], [4]] + [[0], [3]]
    values = (means[..., None] + 0.1 * random.normal(size=(2, 12, 20))).ravel()
    means = values.reshape(2, 12, 20).mean(axis=2)
    apart, paired = np.arange(480) // 20, np.arange(480) // 20 % 12
    assert tail(between_trials(values, 240, apart, 0).evidence) == pytest.approx(
        stats.ttest_ind(*means, equal_var=False)[1]
    )
    assert tail(between_trials(values, 240, paired, 0).evidence) == pytest.approx(stats.ttest_rel(*means)[1])


@pytest.mark.parametrize("memory", [1, 30])
def test_one_features_chances_are_right_and_a_step_is_heard(memory):
    from scipy.signal import lfilter

    random, laws, keep, runs = np.random.default_rng(5), Laws(1200), np.exp(-1 / memory), 150
    prior, sought, fixed, heard = Prior(np.log(laws.vague[: laws.steady]), 0.0, 32), 0, 0, 0
    for run in range(runs):
        values = lfilter([0.5 * (1 - keep**2) ** 0.5], [1, -keep], random.normal(size=1500))[300:]
        values += random.normal(size=1200)
        search = StepSearch(values, laws, prior, 0)
        sought, fixed = sought + bool(search.steps(0.05)), fixed + (tail(search.at(600).evidence) < 0.05)
        if run < 10:
            steps = StepSearch(values + 2 * (np.arange(1200) >= 600), laws, prior, 0).steps(0.05)
            heard += any(abs(step.row - 600) < 20 for step in steps)
    assert max(sought, fixed) <= runs * 0.05 + 2.5 * (runs * 0.05 * 0.95) ** 0.5
    assert heard >= 9


def test_direct_links_are_the_partial_correlations():
    precision = np.eye(6) - 0.4 * (np.eye(6, k=1) + np.eye(6, k=-1))
    rows = np.random.default_rng(6).multivariate_normal(np.zeros(6), np.linalg.inv(precision), 4000)
    found = direct_links(rows, tuple(range(6)))
    np.testing.assert_allclose(found, np.eye(6) - precision, atol=4 / 4000**0.5)
    assert np.count_nonzero(found) == 10


def test_the_partition_is_the_best_of_all():
    values = np.random.default_rng(7).normal(size=14) + np.repeat([0, 3, -1, 0], [4, 3, 4, 3])

    def cost(bounds):
        return sum(values[a:b].var() * (b - a) + 1.5 for a, b in pairwise(bounds))

    every = ([0, *cuts, 14] for count in range(7) for cuts in combinations(range(1, 14), count))
    best = min((bounds for bounds in every if set(np.diff(bounds)) <= set(range(2, 7))), key=cost)
    assert optimal_partition(np.append(0, values.cumsum()), 2, 6, 1.5).tolist() == best


def test_a_trends_terms_are_weighed_by_generalised_least_squares():
    values = np.random.default_rng(8).normal(size=300).cumsum()
    values[40:55] = np.nan
    search, rows, law = TrendSearch(values), np.flatnonzero(values == values), 20
    whitener = noise_laws(95)[0][law]

    def error(*terms):
        knots = [(rows[search._places[term]], search._is_bend[term]) for term in terms]
        columns = [rows**0, rows, *((rows - row).clip(0) if bends else rows >= row for row, bends in knots)]
        table = whitener @ np.column_stack([*columns, values[rows]]).reshape(95, 3, -1).mean(axis=1)
        return np.linalg.lstsq(table[:, :-1], table[:, -1])[1].item()

    others = [150, 230, len(search._places) - 20]
    slow = [1 - error(60, term) / error(60) for term in others]
    np.testing.assert_allclose(search._gains([60], law)[others], slow, 1e-6)


def test_the_variance_between_two_means():
    laws, weights = Laws(500), np.append(np.full(200, -1 / 200), np.full(300, 1 / 300))
    lags, earlier = np.abs(np.subtract.outer(*[np.arange(500)] * 2)), np.minimum.outer(*[np.arange(500)] * 2)
    for law in (0, 5, len(laws.memories) - 1):
        slow = laws.variances[law] * np.exp(-lags / laws.memories[law]) * (np.outer(weights, weights) > 0)
        covariance = np.eye(500) + slow + laws.drifts[law] * earlier
        assert laws.between_means(200, 300)[law] == pytest.approx(weights @ covariance @ weights, 0.02)


def test_q_values_are_benjamini_and_hochbergs():
    chances = np.random.default_rng(9).random(30) ** 3
    slow = [
        min(30 * other / (chances <= other).sum() for other in chances[chances >= own]) for own in chances
    ]
    np.testing.assert_allclose(q_values(chances), slow)
