"""Numeric columns and categories, as users meet them. Tolerances are three standard errors."""

from dataclasses import replace
from types import SimpleNamespace

import false_alarms
import numeric_delays
import numeric_scenarios
import numpy as np
import pandas as pd
import pytest
import steady_laws

import isingwatch as iw
from isingwatch.diagnose.findings import Finding
from isingwatch.diagnose.signs import telling
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.report.alarm_words import describe_alarm

QUIET = {"train": 1000, "arl": 1e6}


def noise(rows=2000, columns=6, seed=0):
    return pd.DataFrame(
        np.random.default_rng(seed).standard_normal((rows, columns)), columns=list("abcdefghijkl"[:columns])
    )


@pytest.mark.parametrize("name", numeric_scenarios.CHANGES)
def test_each_change_is_found_soon_and_named(name):
    found = numeric_delays.measure(name, 10)
    assert found.delay < numeric_delays.TARGETS[name] + 3 * found.error
    assert found.right > 0.85 - 3 * np.sqrt(0.85 * 0.15 / 10)


@pytest.mark.parametrize("name", [*numeric_scenarios.STEADY, "pink", "walks", "exact"])
def test_steady_rows_keep_the_promise_and_a_change_in_them_is_heard(name):
    law = (numeric_scenarios.STEADY | steady_laws.MORE)[name]
    assert not iw.watch(law(np.random.default_rng(0), 3990), **QUIET)
    delays = [numeric_delays.delay_of_a_fault(law, seed) for seed in range(3)]
    assert np.median([delay for delay in delays if delay]) < 300


def test_the_run_length_on_noise_is_no_shorter_than_asked_nor_far_longer():
    mean, error = false_alarms.run_length(lambda rng, rows: rng.standard_normal((rows, 6)), {}, 1000, 300, 40)
    assert 1 - 3 * error < mean < 6


@pytest.mark.parametrize("name", ["added", "slow", "offset", "market", "curved"])
@pytest.mark.parametrize("size", [1e3, -1e12])
def test_one_wild_cell_is_never_an_alarm(name, size):
    table = numeric_scenarios.STEADY[name](np.random.default_rng(3), 1600)
    table[500, 3] = table[1300, 18] = size
    assert not iw.watch(table, **QUIET)


def test_a_level_is_told_in_the_columns_own_units():
    load = np.random.default_rng(1).standard_normal((2000, 1))
    table = (61 + 10 * load + noise()).rename(columns={"c": "bearing"})
    table.loc[1500:, "bearing"] += 10
    [alarm] = iw.watch(table, **QUIET)
    [change] = alarm.changes
    assert (change.nodes, change.kind, alarm.suspects[0]) == (("bearing",), "shifted", "bearing")
    readings = table.bearing[alarm.change_row : alarm.row + 1]
    assert readings.min() < change.after < readings.max()
    assert change.after - change.before == pytest.approx(10, abs=2)
    assert (
        f"bearing reads {change.after:.1f}, where the others predict {change.before:.1f}"
        in describe_alarm(alarm)[0]
    )


def test_correlations_are_those_of_the_values():
    table = noise()
    table.loc[1500:, "b"] = 0.8 * table.e + 0.6 * table.b
    [alarm] = iw.watch(table, **QUIET)
    assert alarm.changes[0].after == pytest.approx(
        table[alarm.change_row : alarm.row + 1].corr().b.e, abs=0.01
    )


@pytest.mark.parametrize(("loadings", "kind"), [((0.3, 1.2), "tightened"), ((0.8, 0.3), "loosened")])
def test_the_whole_network_tightens_or_loosens(loadings, kind):
    loading = np.repeat(loadings, [1500, 500])[:, None]
    table = (noise(columns=12) + loading * np.random.default_rng(1).standard_normal((2000, 1))) / np.hypot(
        1, loading
    )
    [alarm] = iw.watch(table, first=True, **QUIET)
    assert (alarm.scope, alarm.network.kind) == ("network", kind)
    assert alarm.network.before == pytest.approx(loadings[0] ** 2 / (1 + loadings[0] ** 2), abs=0.05)
    assert kind in describe_alarm(alarm)[0]


@pytest.mark.parametrize(("lags", "found"), [(None, []), (6, [(("e", "b"), 5)])])
def test_lags_set_how_far_a_link_may_reach(lags, found):
    table = noise()
    table.loc[1500:, "b"] = 0.6 * table.e.shift(5) + 0.8 * table.b
    assert [
        (alarm.changes[0].nodes, alarm.changes[0].lag) for alarm in iw.watch(table, lags=lags, **QUIET)
    ] == found


def test_given_columns_explain_and_are_never_blamed():
    load = np.random.default_rng(1).standard_normal(3000) + 3 * (np.arange(3000) >= 1400)
    table = noise(3000).add(2 * load, axis=0).assign(load=load)
    table.loc[2500:, "d"] += 3
    assert iw.watch(table, **QUIET)[0].row < 1450
    [alarm] = iw.watch(table, given=["Load"], **QUIET)
    assert (alarm.changes[0].nodes, alarm.change_row) == (("d",), pytest.approx(2500, abs=3))
    assert "load" not in alarm.suspects
    with pytest.raises(iw.InputError, match="did you mean 'load'"):
        iw.watch(table, given=["lod"])


@pytest.mark.parametrize("form", ["text", "type", "option"])
def test_categories_that_become_equal_are_found_in_40_rows(form):
    codes = np.random.default_rng(0).integers(4, size=(1400, 3))
    codes[1200:, 2] = codes[1200:, 0]
    cells = np.array(["north", "east", "south", "west"])[codes] if form == "text" else 100 + 7 * codes
    table = (
        pd.DataFrame(cells, columns=list("xyz"))
        .astype("category" if form == "type" else object)
        .join(noise(1400))
    )
    [alarm] = iw.watch(table, train=1000, arl=5000, categorical=list("xyz") * (form == "option"))
    assert ([change.nodes for change in alarm.changes], alarm.scope) == ([("x", "z")], "edge")
    assert 1200 <= alarm.row < 1240


def test_a_number_that_stops_following_a_category_is_found():
    table = noise().assign(mode=np.random.default_rng(1).choice(["idle", "half", "full"], 2000))
    table.loc[:1499, "a"] += table["mode"].map({"idle": -3, "half": 0, "full": 3})
    assert iw.watch(table, **QUIET)[0].suspects[0] == "a"


def test_free_text_is_refused():
    with pytest.raises(iw.InputError, match="more than 32 categories"):
        iw.watch(noise().assign(remark=[f"entry {row}" for row in range(2000)]))


def test_encode_still_gives_signs():
    table = noise()
    table.loc[1500:, "b"] *= 5
    assert iw.watch(table, **QUIET)[0].changes[0].kind == "noisier"
    assert not iw.watch(table, encode="median", **QUIET)


def test_a_change_too_small_to_matter_is_no_alarm_however_long_it_lasts():
    table = noise(24_000, 4)
    table.loc[12_000:, "a"] += 0.17
    table.loc[12_000:, "b"] += 0.05 * table.c
    assert not iw.watch(table, train=12_000, arl=1e5)
    assert iw.watch(table, train=12_000, arl=1e5, min_change=0)


def test_sharp_daily_and_weekly_cycles_are_learned_from_two_weeks():
    rows = np.arange(4 * 7 * 480)
    shift, weekend = (rows % 480 > 160)[:, None], (rows // 480 % 7 > 4)[:, None]
    table = noise(len(rows), 3) + 4 * shift * (1 - weekend / 2) + 3 * weekend
    table.loc[12_000:, "b"] += 1.5
    [alarm] = iw.watch(table, train=2 * 7 * 480, period=(480, 7 * 480), arl=1e6)
    assert (alarm.suspects[0], 12_000 <= alarm.row < 12_060) == ("b", True)


def test_a_cycle_with_most_rows_blank_keeps_the_promise():
    table = noise(7000, 4) + 4 * np.tanh(3 * np.sin(2 * np.pi * np.arange(7000)[:, None] / 928))
    table[np.random.default_rng(1).random(7000) < 0.7] = np.nan
    table.loc[6500:, "c"] += 3
    [alarm] = iw.watch(table, train=5 * 928, period=928, arl=1e5)
    assert (alarm.suspects[0], 6500 <= alarm.row < 6600) == ("c", True)


def test_of_two_columns_at_odds_the_one_that_moved_is_blamed():
    blamed = 0
    for seed in range(12):
        table = noise(1100, 3, seed)
        table["b"] = 0.8 * table.a + 0.6 * table.b + 3 * (table.index >= 1050)
        blamed += iw.watch(table, **QUIET)[0].suspects[0] == "b"
    assert blamed / 12 > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 12)


@pytest.mark.parametrize("drift", [0, 0.25])
def test_a_full_baseline_is_learned_again_only_if_the_rows_have_drifted(drift):
    rows = np.random.default_rng(0).standard_normal((17_000, 3))
    rows[8000:, 1] += np.linspace(0, drift, 9000)
    monitor = iw.Monitor(train=1000, arl=1e9, min_change=0.3)
    assert monitor.update(rows) == []
    [model] = monitor.tracks[None].pipeline.watcher.state()["models"]
    assert model["stop"] == pytest.approx(16_000 if drift else 8000, abs=128)


def test_a_long_baseline_with_many_gaps_is_learned():
    table = noise(3300, 3).mask(noise(3300, 3, 1) > 0.25)
    table.loc[3200:, "b"] += 5
    assert iw.watch(table, train=3000, arl=1e6)[0].suspects[0] == "b"


def test_small_shifts_of_many_slow_columns_add_up():
    table = steady_laws.remembered(np.random.default_rng(0), 1500, 0.9, 32)
    table[1200:] += np.minimum(np.arange(300) / 30, 1.2)[:, None] * (-1) ** np.arange(32)
    [alarm] = iw.watch(table, train=1000, arl=1e5)
    assert alarm.row > 1200


def test_a_very_short_baseline_of_slow_columns_keeps_the_promise_and_hears():
    def law(rng, rows):
        return steady_laws.remembered(rng, rows, 0.97)

    mean, error = false_alarms.run_length(law, {}, 10, 100, 12)
    assert mean > 1 - 3 * error
    table = law(np.random.default_rng(0), 100)
    table[60:, 3] += 20
    assert any(alarm.suspects[0] == 3 and 60 <= alarm.row < 75 for alarm in iw.watch(table, train=10))


def test_a_crash_is_told_while_it_happens(real_data):
    prices = pd.read_csv(real_data / "stocks_20/sp500_dataset.csv.gz", index_col=0)
    for first in "2004", "2010", "2014":
        alarms = iw.watch(prices[first:"2020-03-20"])
        assert any(alarm.resolves is None and str(alarm.time) > "2020-02-24" for alarm in alarms)


def test_a_tie_that_slackens_in_spells_keeps_the_far_promise_and_its_cut_is_found():
    tables = [numeric_scenarios.turbine(np.random.default_rng(seed), 20_000) for seed in range(4)]
    # The promise allows 0.08, and a Poisson count then passes 1 three times in a thousand.
    assert sum(each.resolves is None for table in tables for each in iw.watch(table, **QUIET)) <= 1
    table = tables[0][:4000]
    table[3000:, 2] = table[:1000, 2]
    assert any(each.row >= 3000 for each in iw.watch(table, train=1000))


def test_a_gross_burst_is_told_on_its_third_row():
    table = np.random.default_rng(0).standard_normal((1300, 6))
    table[1201:1221, 2] += np.resize([30, -30], 20)
    for column in table.T[3:]:
        # Novelty is no help in a table that has had worse.
        column[300:1100:50] *= np.geomspace(50, 5e6, 16)
    alarm = iw.watch(table, train=1150, arl=10_000)[0]
    assert (alarm.row, alarm.suspects[0]) == (1203, 2)


def test_three_usual_steps_of_a_coarse_reading_are_no_peak():
    table = np.random.default_rng(3).choice([-1.0, 0, 1], (700, 2), p=[0.05, 0.9, 0.05])
    table[600:603, 0] = 1
    assert not iw.watch(50 + table.cumsum(axis=0))
    table[600:603, 0] = 6
    assert iw.watch(50 + table.cumsum(axis=0))[0].row < 605


@pytest.mark.parametrize("seed", [34, 59])
def test_a_slow_law_that_the_baseline_could_not_have_shown_deafens_no_link(seed):
    table = numeric_scenarios.table(numeric_scenarios.hidden, np.random.default_rng([7, seed]))[:1500]
    [alarm] = iw.watch(table, train=1000, arl=5000, first=True)
    assert alarm.row > 1200 and alarm.changes[0].nodes == (3, 11)


def test_a_network_of_categories_that_is_told_by_one_column_blames_that_column():
    nodes = Nodes(np.array([0, 1, 1]), np.array([0, 1, 2]))
    context = SimpleNamespace(names=("flag", "word"), categories=lambda: {1: ["on", "off"]})
    changes = tuple(iw.Change((node,), "shifted", 0.5, 0.2) for node in (1, 2))
    alarm = iw.Alarm(
        row=9,
        change_row=5,
        change_interval=(5, 5),
        statistic=9.0,
        threshold=8.0,
        scope="network",
        changes=changes,
    )
    finding = Finding.among(nodes, context, alarm, (), None)
    assert (finding.alarm.scope, finding.columns) == ("node", (1,))


def test_a_network_of_one_columns_categories_is_told_by_their_shifts(monkeypatch):
    """Real records come to this by chance. Here the best story is made that of the network's ties."""
    weigh = telling.weigh
    monkeypatch.setattr(
        telling, "weigh", lambda scene: [replace(weigh(scene)[0], scope="network", shifted=False)]
    )
    words = np.random.default_rng(0).choice(list("abcdefgh"), 1300)
    words[1100:] = "a"
    alarm = iw.watch(pd.DataFrame({"word": words}), **QUIET)[0]
    assert {(change.kind, change.nodes) for change in alarm.changes} == {("shifted", ("word",))}
