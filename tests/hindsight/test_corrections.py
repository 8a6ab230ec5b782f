"""Each of hindsight's own corrections, on a table that goes wrong if that one alone is taken out."""

import hindsight_cases as cases
import numeric_scenarios as laws
import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from scenarios import sticky
from steady_laws import remembered, thermostats

import isingwatch as iw
from isingwatch.hindsight import kalman
from isingwatch.hindsight.evidence import tail
from isingwatch.hindsight.trials import between_trials

pytestmark = pytest.mark.usefixtures("no_near_misses")


def noise(rng, rows, columns=1):
    return rng.normal(size=(rows, columns))


def restless(rng, rows):
    return np.exp(0.8 * remembered(rng, rows, 0.98, 1))


def loosely_tied(rng, rows):
    shared, *own = noise(rng, rows, 3).cumsum(axis=0).T
    return np.column_stack([shared, shared + 0.2 * own[0], shared + 0.1 * own[1]]) + 0.3 * noise(rng, rows, 3)


STEADY = (
    cases.STEADY
    | cases.SERIES
    | {
        "sticky": lambda rng, rows: sticky(rng, rows, 0.98),
        "sawtooth": lambda rng, rows: thermostats(rng, rows)[:, [2]],
        "slow spreads": lambda rng, rows: (
            np.exp(0.3 * remembered(rng, rows, np.exp(-1 / 250), 4)) * rng.normal(size=(rows, 4))
        ),
        "one garch": lambda rng, rows: cases.STEADY["garch"](rng, rows)[:, :1],
        "restless walk": lambda rng, rows: (restless(rng, rows) * noise(rng, rows)).cumsum(axis=0),
        "smoother walk": lambda rng, rows: remembered(rng, rows, 0.8, 1).cumsum(axis=0),
        "switching": lambda rng, rows: (
            4 * (np.cumsum(rng.random((rows, 1)) < 1 / 60, 0) % 2) + noise(rng, rows)
        ),
        "loosely tied": loosely_tied,
    }
)
NO_CHANGE = {
    "what is usual on a curve": ("turbine", 3000, 7),
    "the tightness of the columns that are present": ("outages", 3000, 22),
    "the rows before a past is known": ("oscillating", 3000, 1),
    "loudness": ("restless walk", 300, 6),
    "the kurtosis of its own moves": ("wild shocks", 600, 23),
    "the kurtosis of its kin": ("queues", 3000, 14),
    "short regimes": ("garch", 3000, 3),
    "a habit of episodes": ("sawtooth", 700, 0),
    "wild cells in a balance": ("glitches", 1000, 105),
    "a balance may wander": ("loosely tied", 1500, 3),
    "Occam's factor": ("walk", 30, 50),
    "less favour for noise in few rows": ("walk", 20, 36),
    "steps must pass together": ("queue", 60, 1),
    "and are trusted together no more than alone": ("turbine", 1000, 0),
    "a shock that fades": ("wild shocks", 600, 9),
    "an even scale": ("latency", 600, 0),
    "few rows do not show how the noise grows": ("queue", 50, 18),
    "regimes that lie apart": ("one garch", 1500, 0),
    "swings that bridge the gap": ("latency", 600, 14),
    "a regime's own memory, the kin's long one, and a sawtooth is no slope": ("thermostats", 1000, 0),
    "ticks": ("sticky", 3000, 0),
    "the loudness of a bend": ("restless walk", 150, 14),
    "short pieces of a trend": ("restless walk", 40, 95),
    "a walk with momentum": ("smoother walk", 60, 0),
}
NO_DIFFERENCE = {
    "drift": ("pink", 3000, 7),
    "a rare long memory": ("slow spreads", 3000, 2),
    "a seam": ("slow spreads", 1000, 0),
    "drift across a seam": ("walk", 300, 1),
    "the roots of sizes": ("slow spreads", 1000, 0),
    "both sides come and go": ("switching", 600, 0),
}


def short_link(rng):
    return cases.link(rng.normal(size=(200, 2)), slice(100, None), 0, 1, 0.7), [100], {}


def wild_level(rng):
    table = rng.normal(size=(1000, 1)) + (np.arange(1000) >= 500)[:, None]
    table[rng.choice(1000, 5)] = 1000
    return table, [500], {}


def wild_spread(rng):
    table = rng.normal(size=(1000, 1)) * np.repeat([1, 2], 500)[:, None]
    table[[100, 300, 700, 900]] = 200
    return table, [500], {}


def slow_step(rng):
    return remembered(rng, 1000, 0.9, 1) + 2.3 * (np.arange(1000) >= 500)[:, None], [500], {}


def bend_in_skewed_noise(rng):
    return (rng.exponential(size=500) + (np.arange(500) - 250).clip(0) / 25)[:, None], [250], {}


def stairs_of_two_sizes(rng):
    lengths, steps = rng.integers(20, 60, 16), rng.choice([-300, -5, 5, 300], 16)
    table = np.repeat(steps.cumsum(), lengths)[:, None] + noise(rng, lengths.sum())
    return table, lengths.cumsum()[:-1].tolist(), {}


def one_after_another(rng):
    """Six columns step, three rows apart."""
    return noise(rng, 1500, 6) + 8 * (np.arange(1500)[:, None] > 750 + 3 * np.arange(6)), [750], {}


def spread_in_a_storm(rng):
    table = noise(rng, 1200, 8) * restless(rng, 1200)
    table[600:, 3] *= 1.8
    return table, [600], {}


def with_loadings(rng, loadings):
    return loadings * noise(rng, len(loadings)) + np.sqrt(1 - loadings**2) * noise(rng, *loadings.shape)


def joins_a_factor(rng):
    loadings = np.full((1500, 40), 0.6)
    loadings[:, 4] = 0.45 * (np.arange(1500) >= 1200)
    return with_loadings(rng, loadings), [1200], {}


def categories_come_to_agree(rng):
    first, second = rng.choice(list("wxyz"), (2, 1000))
    agrees = (np.arange(1000) >= 500) & (rng.random(1000) < 0.6)
    return pd.DataFrame({"a": first, "b": np.where(agrees, first, second)}), [500], {}


def walk_with_longer_steps(rng):
    return 1e4 + (noise(rng, 1000) * np.repeat([1, 2], 500)[:, None]).cumsum(axis=0), [500], {}


def same_spread_in_another_shape(rng):
    table = noise(rng, 3000, 2)
    table[1500:, 0] = np.sign(table[1500:, 0])
    return table, [], {}


def slow_requests(rng):
    factors = np.repeat([1, 5, 1], [500, 100, 400])[:, None]
    return np.exp(0.4 * remembered(rng, 1000, 0.7, 1)) * factors, [500, 600], {}


def slow_gauge(rng):
    return 1000 + 200 * (np.arange(600) >= 300)[:, None] + 10 * remembered(rng, 600, 0.9, 1), [300], {}


def narrow_gauge(rng):
    return 1000 + np.arange(600).clip(300)[:, None] / 10 + remembered(rng, 600, 0.9, 1), [300], {}


def coarse_gauge(rng):
    climb = (np.arange(600)[:, None] - 300).clip(0) // 3
    return 50 + np.round(3 * remembered(rng, 600, 0.99, 1)) + climb, [300], {}


CHANGES = {
    "a range that is due to jumps makes no price": (slow_gauge, 0),
    "nor does a narrow range": (narrow_gauge, 2),
    "nor a column that mostly stands still": (coarse_gauge, 9),
    "noise that grows with the level": (slow_requests, 0),
    "wild cells of a level": (wild_level, 0),
    "wild cells of a spread": (wild_spread, 0),
    "a tilted balance": (cases.large_offset, 2),
    "damped products": (cases.heavy_tails, 0),
    "the laws of its kin": (cases.weak_link, 1),
    "no memory that the rows could not show": (short_link, 1),
    "plain noise proposes bends too": (cases.ramp, 1),
    "skewed noise with no memory keeps its scale": (bend_in_skewed_noise, 0),
    "drift is rare": (slow_step, 1),
    "steps are no noise, in the partition or after it": (stairs_of_two_sizes, 0),
    "a strong step may lose more": (one_after_another, 0),
    "sizes beside the others'": (spread_in_a_storm, 3),
    "ties to a factor": (joins_a_factor, 0),
    "a category is not predicted": (categories_come_to_agree, 0),
    "no pace": (walk_with_longer_steps, 0),
    "figures under min_change": (same_spread_in_another_shape, 0),
}


def two_links(rng):
    table = cases.link(cases.chains(rng, 1000), slice(500, None), 7, 14, 0.8)
    return cases.link(table, slice(500, None), 7, 19, 0.8), {(7, 14), (7, 19)}


def link_among_few(rng):
    return cases.link(noise(rng, 1000, 5) + 0.5 * noise(rng, 1000), slice(500, None), 0, 1, 0.9), {(0, 1)}


def link_loosens(rng):
    return laws.table(laws.loosened, rng, 500, 1000)[:, 5:10], {(3, 4)}


def all_louder(rng):
    return cases.chains(rng, 1000)[:, :10] * np.repeat([1, 2], 500)[:, None], {()}


def wild_curve(rng):
    table = laws.table(laws.curved, rng, 500, 1000)[:, 15:]
    table[rng.choice(1000, 4), 3] = table[rng.choice(1000, 4), 4] = 100
    return table, {(3, 4)}


def flag_falls_silent(rng):
    table = 1.0 * (cases.chains(rng, 1000)[:, :5] > 0.5)
    table[500:, 2] = 0
    return table, {(2,)}


def climbs_and_wanders(rng):
    table, later = noise(rng, 1000), np.arange(500)
    table[500:, 0] += np.minimum(later / 20, 5) + 3 * remembered(rng, 500, 0.98, 1)[:, 0] * (later > 80)
    return table, {(0,)}


def all_shift(rng):
    return noise(rng, 600, 8) + 0.4 * (np.arange(600) >= 300)[:, None], {(column,) for column in range(8)}


def tightens_a_little(rng):
    return with_loadings(rng, np.sqrt(np.repeat([0.2, 0.32], 300))[:, None] * np.ones(10)), {()}


DIFFERENCES = {
    "links and sizes must show alone": (two_links, 0),
    "one link is neither ties nor the network": (link_among_few, 6),
    "a residual is told as its one link": (link_loosens, 0),
    "each is weighed again": (all_louder, 0),
    "wild cells of a curve": (wild_curve, 0),
    "a flat column has no links": (flag_falls_silent, 0),
    "the calmer side": (climbs_and_wanders, 0),
    "the kin may have the step": (all_shift, 5),
    "Savage's scores": (tightens_a_little, 4),
}


def steady(law, rows, seed):
    return STEADY[law](default_rng(seed), rows)[:, :12]


@pytest.mark.parametrize("correction", NO_CHANGE)
def test_no_change_is_invented(correction):
    assert iw.segment(steady(*NO_CHANGE[correction])).changes == []


@pytest.mark.parametrize("correction", NO_DIFFERENCE)
def test_no_difference_is_invented(correction):
    assert iw.compare(*np.split(steady(*NO_DIFFERENCE[correction]), 2)) == []


@pytest.mark.parametrize("correction", CHANGES)
def test_just_the_changes_are_found(correction):
    case, seed = CHANGES[correction]
    table, rows, _ = case(default_rng(seed))
    found = iw.segment(table).change_rows
    assert len(found) == len(rows)
    np.testing.assert_allclose(found, rows, atol=len(table) / 15)


@pytest.mark.parametrize("correction", DIFFERENCES)
def test_just_the_differences_are_told(correction):
    case, seed = DIFFERENCES[correction]
    table, nodes = case(default_rng(seed))
    found = iw.compare(table, at=len(table) // 2)
    assert sorted(tuple(sorted(change.nodes)) for change in found) == sorted(nodes)


def test_a_burst_near_an_end_is_no_bend():
    counts = default_rng(10).poisson(0.2 + 8 * (abs(np.arange(4000) - 48) < 7))
    assert "increase" not in [change.changes[0].measure for change in iw.segment(counts[:, None]).changes]


def test_a_bend_under_min_change_is_not_told():
    table = noise(default_rng(0), 2000) + np.interp(np.arange(2000), [0, 1000, 2000], [0, 50, 120])[:, None]
    assert [len(iw.segment(table, min_change=least).changes) for least in (0.02, 0.1)] == [1, 0]


def test_a_spread_of_its_own_is_no_echo_of_a_neighbours():
    table = cases.chains(default_rng(2), 1000)[:, :5]
    table[500:, 1:3] *= [3, 2]
    assert {(1,), (2,)} <= {change.nodes for change in iw.compare(table, at=500)}


def test_a_short_loud_side_has_no_other_level_for_that():
    table = noise(default_rng(0), 1000) * np.repeat([1, 5], [900, 100])[:, None]
    table[900:] += 0.5 - table[900:].mean()
    assert [change.kind for change in iw.compare(table, at=900)] == ["noisier"]


def test_a_change_of_few_columns_is_not_the_networks():
    (change,) = iw.segment(flag_falls_silent(default_rng(0))[0]).changes
    assert (change.scope, change.changes[0].nodes) == ("node", (2,))


def test_wild_rows_do_not_decide_a_date():
    (row,) = iw.segment(cases.heavy_tails(default_rng(1))[0][:1000]).change_rows
    assert abs(row - 500) <= 25


@pytest.mark.parametrize("seed", [12, 22], ids=["joint law", "inflation"])
def test_links_are_dated(seed):
    table, rows = laws.four_changes(default_rng(seed))
    for change, row in zip(iw.segment(table).changes, rows, strict=True):
        assert change.change_interval[0] <= row <= change.change_interval[1]
        assert abs(change.change_row - row) <= 25


def test_echoes_of_a_link_of_a_factor_and_of_the_network_are_not_told():
    assert len(iw.compare(laws.table(laws.loosened, default_rng(1), 800, 1600), at=800)) == 1
    assert len(iw.compare(cases.large_offset(default_rng(1))[0][:2000], at=1000)) == 1
    random, loading = default_rng(0), np.sqrt(np.repeat([0.2, 0.6], 500))[:, None]
    factor = loading * random.normal(size=(1000, 1)) * random.uniform(0.5, 1.5, 60)
    assert len(iw.compare(factor + np.sqrt(1 - loading**2) * random.normal(size=(1000, 60)), at=500)) == 1


def test_columns_that_are_loud_together_have_no_link_for_that():
    (regime,) = iw.segment(laws.heavy_tails(default_rng(6), 1000)[:, :10]).regimes
    assert {abs(link.first - link.second) for link in regime.edges} == {1}


def test_a_machine_need_not_come_back_to_just_the_same_level():
    table = np.repeat([0, 10, 0.5, 10], 400)[:, None] + noise(default_rng(0), 1600)
    assert iw.segment(table, min_change=0.05).states == [0, 1, 0, 1]


def test_beside_a_walk_a_slow_column_is_correlated_by_its_steps():
    random = default_rng(0)
    table = np.hstack([noise(random, 1000).cumsum(axis=0), remembered(random, 1000, 0.97, 2)])
    assert iw.compare(table, at=500).before.stepped == (0, 1, 2)


def test_beside_prices_a_quick_column_is_no_price():
    random = default_rng(0)
    prices = np.exp(noise(random, 1000, 3).cumsum(axis=0) / 50)
    table = np.hstack([prices, 50 + remembered(random, 1000, 0.4, 1)])
    assert iw.compare(table, at=500).before.stepped == (0, 1, 2)


def test_rare_flags_are_not_dated_by_a_normal_law():
    flags = cases.link(noise(default_rng(1), 4000, 4), slice(2000, None), 0, 1, 0.9) > 1.8
    (change,) = iw.segment(1.0 * flags).changes
    assert change.change_interval[0] <= 2000 <= change.change_interval[1]


def test_a_flag_has_no_spread_and_no_curve_to_test():
    frame = iw.compare(1.0 * (noise(default_rng(0), 200, 2) > 0.5), at=100).tested()
    assert not {"spread", "curve"} & set(frame["feature"])


def test_trials_that_happen_to_agree_are_no_surer_than_their_rows():
    values = np.tile([0.0, 1.0], 30) + np.repeat([0, 0.05], 30)
    assert tail(between_trials(values, 30, np.arange(60) // 10, 0).evidence) > 0.5


@pytest.mark.parametrize(("law", "most"), [("rain", 1400), ("heavy_tails", 260)])
def test_bursts_and_like_links_are_not_all_weighed(law, most, monkeypatch):
    passes, errors = [], kalman.errors
    monkeypatch.setattr(kalman, "errors", lambda *arguments: passes.append(1) or errors(*arguments))
    iw.segment(steady(law, 1000, 0))
    assert len(passes) < most


def test_a_link_is_told_before_the_ties_that_it_moves():
    history = iw.segment(laws.four_changes(default_rng(8))[0])
    assert [change.scope for change in history.changes] == ["edge"] * 4
