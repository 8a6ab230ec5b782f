"""The compiled scan against its slow twin."""

from itertools import pairwise
from unittest import mock

import learned_twin as twin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr

from isingwatch.core.workers import Workers
from isingwatch.detect.signs.features.coins import LearnedCoins, Sought
from isingwatch.detect.signs.features.memory import Memory
from isingwatch.detect.signs.scan import profile as learned_profile
from isingwatch.detect.signs.scan import rule as learned
from isingwatch.detect.signs.scan import screen
from isingwatch.detect.signs.scan.spreads import measure_tiles
from isingwatch.detect.signs.scan.tiles import tiles_of


def draw_spins(seed, rows, nodes, missing, memory, rare):
    rng = np.random.default_rng(seed)
    drive = rng.standard_normal((rows, nodes)) + rng.choice([0, 1]) * rng.standard_normal((rows, 1))
    change = rng.integers(rows)
    drive[change:, 0] += rng.choice([0.3, 1, 5]) * drive[change:, -1]
    for row in range(1, rows):
        drive[row] += memory * drive[row - 1]
    spins = np.where(drive / drive.std(axis=0) > rare * rng.uniform(-2.5, 2.5, nodes), 1, -1)
    return (spins * (rng.random(spins.shape) >= missing)).astype(np.int8)


def build(spins, first_start, look_for, damping, period, threshold):
    baseline = spins[:first_start]
    usable = np.ones(spins.shape[1], bool)
    coins = LearnedCoins(
        baseline,
        0,
        Sought(look_for, True, None, np.arange(len(usable)), ~usable),
        Memory.of_spins(baseline),
        usable,
    )
    rule = learned.LearnedRule(coins, baseline, (0, first_start, len(spins)), period, damping, Workers())
    by_family = threshold - np.arange(len(coins.families)) / 4
    rule.set_thresholds(by_family)
    profile = learned_profile.profile(
        rule._job, learned_profile.measure(rule._job, coins.runs.between(0, len(coins.runs)))
    )
    bonuses = (threshold - by_family)[profile.coins.family]
    slow = twin.looks(
        *twin.tosses_of(coins, spins),
        first_start,
        profile.ratios,
        profile.sides,
        bonuses,
        damping,
        period,
        profile.coins.toss,
    )
    return rule, slow


def check_first_crossing(spins, first_start, cuts, look_for="any", damping=6.0, period=0, threshold=9.0):
    rule, slow = build(spins, first_start, look_for, damping, period, threshold)
    crossed = []
    for row, _, start, statistics in slow:
        if crossed and row > crossed[0][0]:
            break
        if statistics.max() >= threshold:
            crossed.append((row, start, statistics))
    found = None
    for start, stop in pairwise(
        [first_start, *sorted({cut for cut in cuts if first_start < cut < len(spins)}), len(spins)]
    ):
        rule.append(spins[start:stop])
        if rule.look_is_due(start, stop) and (found := rule.first_crossing(start, stop)):
            break
    assert (found is None) == (not crossed)
    if found:
        assert found.row == crossed[0][0]
        assert found.statistic == pytest.approx(max(statistics.max() for *_, statistics in crossed), abs=1e-8)
        [statistics] = [statistics for _, start, statistics in crossed if start == found.start_row]
        assert statistics[found.coin] == pytest.approx(found.statistic, abs=1e-8)
    return found


tables = st.builds(
    draw_spins,
    st.integers(0, 2**32),
    st.integers(320, 800),
    st.sampled_from([2, 5, 25]),
    st.sampled_from([0, 0.05, 0.6]),
    st.sampled_from([0, 0, 0.7]),
    st.booleans(),
)


@given(
    tables,
    st.sampled_from([10, 63, 64, 65, 200, 300]),
    st.lists(st.integers(0, 800), max_size=40),
    st.sampled_from(["any", "any", "added", "removed"]),
    st.sampled_from([0.0, 6.0]),
    st.sampled_from([0, 0, 7, 50]),
    st.floats(4, 16),
)
def test_the_first_crossing_is_the_twins(spins, first_start, cuts, look_for, damping, period, threshold):
    check_first_crossing(spins, first_start, cuts, look_for, damping, period, threshold)


@pytest.mark.parametrize(("rate", "batch"), [(0.5, 997), (0.5, 3), (0.999, 997)])
def test_a_faint_change_is_found_by_a_long_window_as_the_twin_finds_it(rate, batch):
    rng = np.random.default_rng(5)
    rates = np.where(np.arange(60_000)[:, None] < 30_000, rate, [0.478 if rate == 0.5 else 0.9965, rate])
    spins = np.where(rng.random(rates.shape) < rates, 1, -1).astype(np.int8)[:45_000]
    found = check_first_crossing(spins, 30_000, range(30_001, 45_000, batch), threshold=11.0)
    assert found.row - found.start_row > 1024


@pytest.mark.parametrize("seed", range(12))
def test_the_screen_clears_no_window_that_reaches_the_bar(seed):
    rng = np.random.default_rng(seed)
    rows, first_start = 9000, rng.choice([20, 300, 1500])
    drive = rng.standard_normal((rows, 1, 3)) + np.append(
        rng.choice([0, 0.8]), rng.choice([0, 0.8, -2.2, 3.5], 2)
    )
    # Bursts of every length, each about as strong as a usual threshold.
    for length in rng.choice(2 ** np.arange(3, 12), 30):
        drive[rng.integers(first_start, rows) :][:length, 0, rng.integers(3)] += rng.normal(
            0, (90 / length) ** 0.5
        )
    spins = np.where(drive[:, 0] > 0, 1, -1) * (rng.random((rows, 3)) >= rng.choice([0, 0.05, 0.6]))
    rule, _ = build(spins.astype(np.int8), first_start, "any", rng.choice([0.0, 6.0]), 0, 9.0)
    rule.append(spins[first_start:].astype(np.int8))
    every = rule._tabulate(130, 7400, 511, 0.0)
    assert every.max() > 9
    for bar in np.linspace(9, min(every.max() - 0.01, 40), 8):
        assert screen.reach_for(7400 - 130, bar)
        assert np.array_equal(np.maximum(rule._tabulate(130, 7400, 511, bar), bar), np.maximum(every, bar))


def test_the_bound_on_a_divergence_holds():
    gained, spent = np.meshgrid(1 / (1 + np.exp(np.linspace(-12, 12, 99))), np.linspace(0.001, 1, 99))
    gap, lost = spent * (1 - gained), 1 - gained
    exact = rel_entr(gained + gap, gained) + rel_entr(lost * (1 - spent), lost)
    with mock.patch.object(screen, "root", np.sqrt):
        assert np.all(screen.divergence_bound.py_func(gained, lost, gap) >= exact * (1 - 1e-3))


@given(tables, st.sampled_from([30, 128]))
def test_the_statistic_is_the_best_of_each_levels_last_look(spins, first_start):
    rule, slow = build(spins, first_start, "any", 6.0, 0, 9.0)
    latest = {}
    for row, level, _, statistics in slow:
        last_row, best = latest.get(level, (row, 0))
        latest[level] = row, max(statistics.max(), best if last_row == row else 0)
    rule.append(spins[first_start:])
    assert rule.statistics(rule.rows - 1, rule.rows)[0] == pytest.approx(
        max(best for _, best in latest.values()), abs=1e-8
    )


@given(tables)
def test_a_coins_tosses_are_the_twins(spins):
    rule, _ = build(spins, 100, "any", 6.0, 0, 9.0)
    rule.append(spins[100:])
    heads, tossed = twin.tosses_of(rule._job.coins, spins)
    runs = rule.coins.runs
    for coin in range(0, heads.shape[1], 3):
        assert np.array_equal(runs.between(coin // 2, coin), runs.look_up(np.arange(coin // 2, coin)))
        assert np.array_equal(rule.tosses(coin, 7, 300), [heads[7:300, coin], tossed[7:300, coin]])


@given(tables)
def test_the_profile_counts_as_plain_sums_do(spins):
    spins = spins[:320]
    rule, _ = build(spins, 320, "any", 6.0, 0, 9.0)
    job = rule._job
    heads, tossed = twin.tosses_of(job.coins, spins)
    tiles, places = tiles_of(job.coins.runs.look_up(np.arange(heads.shape[1])))
    found = np.empty((5, 16 * len(tiles)), np.float32)
    measure_tiles(job.bits, tiles, 0, 5, np.empty((6, 2, 16), np.float32), found)
    excess = heads - tossed * heads.sum(axis=0) / np.maximum(tossed.sum(axis=0), 1)
    spreads = [
        (np.diff(excess.reshape(-1, size, heads.shape[1]).sum(1), axis=0, prepend=0) ** 2).sum(0)
        for size in (16, 64)
    ]
    plain = [heads.sum(axis=0), tossed.sum(axis=0), *spreads, (excess[1:] * excess[:-1]).sum(axis=0)]
    np.testing.assert_allclose(found[:, places], plain, rtol=1e-3, atol=1e-3)


def test_no_coin_is_made_of_one_columns_categories_or_of_two_slow_nodes():
    sought = Sought(
        "any", True, None, groups=np.array([0, 0, 1, 2]), slow=np.array([True, False, True, False])
    )
    lefts, rights = np.triu_indices(4, 1)
    pairs = np.column_stack([lefts, rights])[sought.apart(lefts, rights)]
    assert pairs.tolist() == [[0, 3], [1, 2], [1, 3], [2, 3]]
