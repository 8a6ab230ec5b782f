"""A user's own score: against its definition, and calibrated, simulated and saved like a built-in one."""

import math
from functools import partial

import numpy as np
import pytest
from procedure_cases import FOREST, LOOPY, chains
from procedure_scores import SCORES, from_100_to_400, glr, jeffreys, pearson
from procedures import twins

import isingwatch as iw
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.own_rule import OwnRule
from isingwatch.known.scan.own_score import OwnScore
from isingwatch.known.scan.windows import Score

BIASED = iw.Ising(3, {(0, 1): 1.3}, {1: -0.3, 2: 0.2})
COINS = [(0, 1), (0, 2), (1, 2), (0, -1), (1, -1), (2, -1)]
EVERY_SCORE = pytest.mark.parametrize("score", SCORES, ids=lambda score: score.__name__)


def statistic(score, spins):
    """After the last row, from every window of every coin."""
    best = -math.inf
    for first, second in COINS:
        bias = BIASED.node_probability(first) if second < 0 else BIASED.pair_probability(first, second)
        heads, tails = twins.counts_back(twins.stream(spins, (first, second)))
        tossed = heads + tails > 0
        best = max(
            best, score(1.0 * heads[tossed], 1.0 * (heads + tails)[tossed], bias).max(initial=-math.inf)
        )
    return best if best > -math.inf else math.nan


@EVERY_SCORE
def test_the_statistic_and_its_alarms_are_the_definitions(score):
    rng = np.random.default_rng(len(score.__name__))
    spins = np.vstack([BIASED.sample(60, rng), BIASED.with_coupling(1, 2, 0.35).sample(240, rng)])
    spins[1:][rng.random((299, 3)) < 0.1] = 0
    table = np.where(spins == 0, np.nan, spins)
    expected = np.array([statistic(score, spins[: row + 1]) for row in range(len(spins))])
    assert iw.watch(table, BIASED, rule=score, threshold=1e6, trace=True).statistics == pytest.approx(
        expected, nan_ok=True
    )
    records = np.unique(np.fmax.accumulate(expected))
    for threshold in records[records > 1][-5:] - 1e-7:
        [alarm] = iw.watch(table, BIASED, rule=score, threshold=threshold, first=True)
        assert alarm.row == twins.first_alarm(expected, threshold)


@EVERY_SCORE
def test_no_window_of_any_length_alarms_under_the_screens_level(score):
    bias, threshold = 0.93, 4.5 if score.__name__ == "spreads" else 11.0
    rule = OwnRule(Score("own", function=OwnScore(score)), Coins.listed(2, [(0, 1)], [bias]))
    bands = rule.bands(threshold)
    for length in np.unique([*np.geomspace(1, 65_536, 120).round(), *2.0 ** np.arange(17)]):
        reach = 8 + 2 * math.sqrt(length)
        heads = np.unique(np.arange(length * bias - reach, length * bias + reach).round().clip(0, length))
        loud = heads[score(heads, np.full(len(heads), length), bias) >= threshold]
        assert (glr(loud, length, bias) >= bands.levels[1, np.searchsorted(bands.tops, length)]).all()


@pytest.mark.parametrize("settings", [{"look_for": "added"}, {"look_for": "removed", "window": 90}])
def test_the_glr_written_by_hand_is_the_built_in_one(settings):
    joined = FOREST.with_coupling(2, 3, 0.15)
    table = np.vstack(
        [FOREST.sample(500, 0), joined.sample(3000, 1), joined.without_edge(6, 7).sample(200, 2)]
    )
    own, built_in = (iw.watch(table, FOREST, rule=rule, threshold=13, **settings) for rule in (glr, "glr"))
    assert own
    assert [(alarm.row, alarm.change_row, alarm.changes) for alarm in own] == [
        (alarm.row, alarm.change_row, alarm.changes) for alarm in built_in
    ]


@pytest.mark.parametrize(
    ("model", "score"), [(iw.Ising(5), jeffreys), (LOOPY, pearson), (iw.Ising(3), from_100_to_400)]
)
@pytest.mark.long
def test_the_reported_arl_and_delay_are_what_simulation_finds(model, score):
    settings = {"rule": score, "arl": 800, "look_for": "added"}
    result = iw.calibrate(model, change=0.6, **settings)
    found = iw.simulate_run_lengths(model, runs=120, **settings)
    assert result.guaranteed_arl < 800 <= result.arl
    assert abs(found.mean - result.arl) < 3 * math.hypot(found.standard_error, result.standard_error)
    # Other coins can only make it quicker than the one that `calibrate` counts.
    found = iw.simulate_run_lengths(
        model, model.with_coupling(0, len(model.nodes) - 1, 0.6), runs=60, **settings
    )
    assert 0.6 * result.delay < found.mean < result.delay + 3 * found.standard_error


@pytest.mark.long
def test_a_short_arl_is_kept_where_windows_are_long_beside_it():
    model, settings = chains(2, 3, 0.8), {"rule": pearson, "arl": 500, "look_for": "added"}
    result = iw.calibrate(model, change=0.6, **settings)
    assert result.arl - 1.8 * result.standard_error >= 500
    found = iw.simulate_run_lengths(model, runs=1200, **settings)
    assert found.mean + 2 * found.standard_error >= 500
    found = iw.simulate_run_lengths(model, model.with_coupling(2, 3, 0.6), runs=60, **settings)
    assert found.mean < result.delay + 3 * found.standard_error


def test_a_state_holds_no_code_and_needs_the_same_score_again(tmp_path):
    iw.Monitor(FOREST, rule=jeffreys, threshold=9).save(path := tmp_path / "state")
    assert iw.Monitor.load(path, rule=partial(jeffreys)).settings.threshold == 9
    with pytest.raises(iw.InputError, match="jeffreys, and holds no code"):
        iw.Monitor.load(path)
    with pytest.raises(iw.InputError, match="differently"):
        iw.Monitor.load(path, rule=glr)
    iw.Monitor(FOREST, threshold=9).save(path)
    with pytest.raises(iw.InputError, match="takes none"):
        iw.Monitor.load(path, rule=glr)


def test_a_score_that_was_altered_is_calibrated_anew():
    class Scaled:
        __hash__ = None
        factor = 1

        def __call__(self, heads, tosses, bias):
            return self.factor * glr(heads, tosses, bias)

    score = Scaled()
    before = iw.Monitor(iw.Ising(4), rule=score).tracks[None].pipeline.watcher.state()["thresholds"][0]
    score.factor = 2
    after = iw.Monitor(iw.Ising(4), rule=score).tracks[None].pipeline.watcher.state()["thresholds"][0]
    assert after == pytest.approx(2 * before, abs=0.05)


@pytest.mark.parametrize(
    ("model", "score", "settings", "reason"),
    [
        (None, glr, {}, "rule of your own needs a model"),
        (FOREST, glr, {"clamp": 0.3}, "no clamp"),
        (FOREST, glr, {"max_edges": 2}, "rule='glr'"),
        (FOREST, glr, {"budget": 2}, "does not take rule"),
        (FOREST, lambda heads, tosses: heads, {}, "raised TypeError"),
        (FOREST, lambda heads, tosses, bias: math.log(bias), {}, "three arrays"),
        (FOREST, lambda heads, tosses, bias: 1.0, {}, "must return an array"),
        (FOREST, lambda heads, tosses, bias: heads * np.log(heads), {}, "NaN for 0 heads in 1 tosses"),
        (FOREST, lambda *window: -glr(*window), {}, "has a peak"),
        (FOREST, lambda *window: np.minimum(glr(*window), 3), {}, "no threshold"),
        (FOREST, lambda heads, tosses, bias: 0 * heads, {}, "no threshold"),
    ],
)
def test_refusals(model, score, settings, reason):
    with pytest.raises(iw.InputError, match=reason):
        iw.Monitor(model, rule=score, **settings)
