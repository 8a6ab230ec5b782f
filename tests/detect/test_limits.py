"""The compiled limits, against the same formulas on whole arrays."""

import numpy as np
import pytest
from scipy.signal import lfilter

from isingwatch.detect.values.features.windows import NODE_WINDOWS
from isingwatch.detect.values.laws import limits, memory
from isingwatch.detect.values.laws.null_statistics import SCALES, null_statistics

LENGTHS, SCORES = NODE_WINDOWS.lengths, NODE_WINDOWS.scores(1e-6)
SIDES = np.array([-1, 1])[:, None]


@pytest.fixture(params=[120, 3000])
def null(request):
    """Of noise, memory, a walk, skewness, heavy tails, bursts, a trend and gaps."""
    rng, rows = np.random.default_rng(0), request.param
    noise = rng.standard_normal((8, rows))
    features = [
        noise[0],
        lfilter([1], [1, -0.9], noise[1]),
        noise[2].cumsum(),
        noise[3] ** 2,
        rng.standard_t(3, rows),
        noise[5] * np.exp(rng.standard_normal(rows // 40)).repeat(40),
        noise[6] + np.linspace(0, 5, rows),
        np.where(rng.random(rows) < 0.5, np.nan, noise[7]),
    ]
    return null_statistics(np.column_stack(features), LENGTHS)


def likelihoods_of(own):
    """For each law; and the variance of its noise."""
    signs, scales = memory._signs(), 2 ** np.arange(SCALES)
    trust = np.minimum(0.75 * (own["count"] / scales - 1) * (own["count"] >= 2 * scales), memory._TRUST)
    noise = trust * own["contrasts"] / trust.sum() @ signs.inverses
    has_shown = signs.has_shown[int(np.log2(own["count"] / 4))]
    found = -trust.sum() / 2 * np.log(noise) - trust / 2 @ signs.logarithms
    return np.where(has_shown | (memory._laws().memories < own["count"] / 16), found, -np.inf), noise


def deviations_of(own, log_prior, scores):
    """By the likeliest law, and the one to allow for."""
    laws, count, (likelihoods, noise) = memory._laws(), own["count"], likelihoods_of(own)
    summed, of_means = laws.summed[laws.shapes], laws.variances[laws.shapes]
    shared = (summed[:, [count + count // 2]] - summed[:, [count // 2]]) / count
    slow = of_means[:, LENGTHS] + of_means[:, [count]] - 2 * np.minimum(shared, of_means[:, LENGTHS])
    variances = noise[:, None] * (1 / LENGTHS + 1 / count + laws.strengths[:, None] * slow)
    behind = (likelihoods + log_prior).max() - (likelihoods + log_prior)
    likely = behind <= np.clip(scores[-1] ** 2 / 4 - 1, 2, 4.5)
    doubted = variances[likely] * (1 + 2 * np.minimum(1 - behind[likely, None], 0) / scores**2)
    usual, widest, plain = np.sqrt(variances[behind.argmin()]), np.sqrt(doubted.max(axis=0)), own["errors"]
    seen = own["spreads"] / (1 + np.sqrt(np.maximum(LENGTHS, own["kurtosis"] / 4 + 1) / count))
    lasting = np.clip((usual / plain) ** 2, 1, 8)
    freedom = np.maximum(2 * count / (2 + np.clip(own["kurtosis"], 0, 6) * lasting), scores**2)
    lift = np.maximum(np.maximum(seen, plain) / usual, 1) * np.sqrt(np.expm1(scores**2 / freedom) * freedom)
    return usual * lift / scores, widest * lift / scores


def far_out(own, usual, scores):
    heavy = np.sqrt(max(own["kurtosis"] - 1.5 * own["skewness"] ** 2 - 0.5, 0)) / 3
    bend = (own["skewness"] * SIDES + heavy) * np.minimum(usual / own["variance"] ** 0.5, 1) * scores / 6
    bend = np.maximum(bend, np.maximum(bend / 2, -0.5))
    return scores * (1 + bend + np.minimum(bend**2, np.abs(bend)) / 3)


def excess_of(own, usual):
    rows_as_one = (usual**2 * LENGTHS / own["variance"]).max()
    looks = np.maximum(own["count"] * np.minimum(4 / np.maximum(LENGTHS, rows_as_one), 1), 3)
    return own["worst"] / usual / far_out(own, usual, np.sqrt(2 * np.log(looks)) + 0.3)


def beyond(excess):
    return np.maximum(np.minimum(excess**3, 1.7 * excess), 1)


def swell(own, pooled):
    room = np.minimum(max(own["bursts"] - 2.5 * own["burst_error"], pooled.bursts, 0) / (1 + LENGTHS / 64), 1)
    rise = np.sqrt(1 + (room + 1e-9) * SCORES**2) - 1
    return np.sqrt(np.exp(rise - room / 2) * 2 * rise / (room + 1e-9)) / SCORES


def caution(own, usual):
    """For a reach of two nats, and an unevenness of 1.1."""
    return 1.08 + 1.7 * (np.clip(0.4 * (usual / own["errors"] - 1.05), 0, 0.15) + 0.1)


def pooled_and_reach(null):
    return limits.PooledPrior.of(null, memory.Fit(null), LENGTHS), limits.Reach(2.0, np.full(len(null), 1.1))


def test_kin_share_the_excess_of_their_wilder_ones(null):
    pooled, _ = pooled_and_reach(null)
    each = [excess_of(own, deviations_of(own, pooled.log_prior, np.ones(len(LENGTHS)))[0]) for own in null]
    np.testing.assert_allclose(pooled.excess, np.quantile(each, 0.8, axis=0), rtol=1e-3)


def test_normal_and_symmetric_limits(null):
    (pooled, reach), least = pooled_and_reach(null), np.linspace(1, 2, len(null))
    normal = limits.normal(null, LENGTHS, SCORES, reach)
    symmetric = limits.symmetric(null, pooled, LENGTHS, SCORES, reach, least)
    for feature, own in enumerate(null):
        usual, widest = deviations_of(own, pooled.log_prior, SCORES)
        np.testing.assert_allclose(normal[feature], widest * SCORES * caution(own, usual), rtol=1e-3)
        usual = np.maximum(usual, own["errors"] * least[feature])
        excess = np.maximum(excess_of(own, usual), pooled.excess).max(axis=0)
        tails = usual * np.maximum(beyond(excess), swell(own, pooled))
        expected = SCORES * np.maximum(widest, tails) * caution(own, usual)
        np.testing.assert_allclose(symmetric[feature], expected, rtol=1e-3)


def test_skewed_limits(null):
    pooled, reach = pooled_and_reach(null)
    for own, found in zip(null, limits.skewed(null, LENGTHS, SCORES, reach), strict=True):
        usual, widest = deviations_of(own, pooled.log_prior, SCORES)
        shown, far = excess_of(own, usual), far_out(own, usual, SCORES)
        tame = np.minimum(far, SCORES)
        tails = np.maximum(far * beyond(np.maximum(shown, pooled.excess)), swell(own, pooled) * tame)
        allowed = np.maximum(usual * tails, widest * tame)
        looks = 2 * own["count"] / np.maximum(LENGTHS, usual**2 * LENGTHS / own["variance"])
        stretch = (SCORES**2 / 2 / np.log(np.maximum(looks / 2, 1.001))) ** 0.67
        worst = own["worst"] * np.maximum(pooled.excess / np.maximum(shown, 1e-9), 1)
        allowed = np.where(looks < 8, allowed, np.minimum(allowed, np.maximum(worst * stretch, usual * tame)))
        trend = own["rise"] * (abs(own["rise"]) > 4 * own["rise_error"])
        expected = allowed * caution(own, usual) + 1.5 * np.maximum(trend * SIDES, 0)
        np.testing.assert_allclose(found, expected, rtol=1e-3)
