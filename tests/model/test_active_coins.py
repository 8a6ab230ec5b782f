"""A budget on a model with fields or cycles, or on a fitted one."""

import itertools
import json
import math

import numpy as np
import pytest
from budget_cases import Case, grid, prices, sticky
from procedure_cases import LOOPY, chains
from typer.testing import CliRunner

import isingwatch as iw
from isingwatch.budget.bets import bets_on, coins_of
from isingwatch.budget.rates import rates_of_model
from isingwatch.cli.main import app

CHAINS, GRID = chains(3, 3, 0.9), grid(3, 3, 0.5).with_field(4, 0.3)
SMALL = iw.Ising(7, {**LOOPY.couplings, (5, 6): -0.8}, LOOPY.fields)


def bets_of(model, look_for):
    pairs = coins_of(model, look_for)
    return bets_on(model, pairs, rates_of_model(model, pairs), look_for)


@pytest.mark.parametrize("look_for", ["any", "added", "removed"])
def test_every_bet_is_fair_by_enumeration(look_for):
    bets = bets_of(SMALL, look_for)
    states = np.array([(*state, 1) for state in itertools.product([-1, 1], repeat=7)])
    spins, fields = states[:, :7], [SMALL.fields.get(node, 0) for node in range(7)]
    weights = np.exp(spins @ fields + np.sum(spins @ SMALL.to_matrix() * spins, axis=1) / 2)
    heads = weights @ (states[:, bets.pairs].prod(axis=2) > 0) / weights.sum()
    assert np.einsum("cbt,tc->cb", bets.payoffs, [heads, 1 - heads]) == pytest.approx(1)
    assert bets.priors.sum() == pytest.approx(1)
    assert np.count_nonzero(bets.priors) == {"any": 28, "added": 14, "removed": 7}[look_for]


@pytest.mark.parametrize("budget", [2, 4, 7])
def test_the_statistic_is_the_wealth_of_the_bets_that_were_read(budget):
    rows = SMALL.with_coupling(4, 5, 0.5).sample(40, 0).astype(float)
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    found = iw.watch(rows, SMALL, budget=budget, threshold=4.5, trace=True, first=True)
    bets, expected = bets_of(SMALL, "any"), []
    wealth, priors = np.zeros(bets.gains.shape), bets.priors[:, None] / 6
    for read in found.monitor.recent_spins(0, len(rows)):
        assert np.count_nonzero(read) <= budget
        tosses = np.append(read, 1)[bets.pairs].prod(axis=1)
        wealth = np.clip(priors * math.exp(4.5) / 4, wealth, wealth + priors)
        for coin in np.flatnonzero(tosses):
            wealth[coin] *= bets.payoffs[coin, :, int(tosses[coin] < 0)]
        expected.append(math.log(wealth.sum()))
        for coin in np.flatnonzero(tosses):
            places = range(*bets.heirs.starts[coin : coin + 2])
            gift = wealth[coin] * 0.1 * np.minimum(bets.gains[coin], 1) * bool(places)
            wealth[coin] -= gift
            for place in places:
                wealth[bets.heirs.items[place]] += (gift[::-1] if bets.mirrored[place] else gift) / len(
                    places
                )
    assert len(expected) > 15
    assert found.statistics == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("case", "settings", "longest_delay"),
    [
        (Case(SMALL, (4, 5)), {"budget": 2}, 200),
        (Case(GRID, (0, 8)), {"budget": 3, "walk": True}, 250),
        (Case(CHAINS, (2, 3), 150), {"budget": 3}, 400),
        (Case(GRID, (0, 8), 2000), {"budget": 3}, 300),
        (Case(CHAINS, (2, 3), 2000, prices), {"budget": 3}, 600),
        (Case(CHAINS, (2, 3), 4000, sticky), {"budget": 4}, 5000),
    ],
    ids=["loops and fields", "walking", "few rows", "wrong structure", "prices", "memory"],
)
def test_the_promise_and_the_delay(case, settings, longest_delay):
    rng, arl, runs = np.random.default_rng(0), 1000, 12
    quiet = [case.run(rng, 3 * arl, arl=arl, **settings) for _ in range(runs)]
    expected = sum(alarm.row + 1 if alarm else 3 * arl for alarm in quiet) / arl
    assert runs - quiet.count(None) <= expected + 2 * math.sqrt(expected)
    _, changed = next(case.changes())
    found = [case.run(rng, 8 * longest_delay, changed, arl=arl, **settings) for _ in range(runs)]
    assert np.mean([alarm.row for alarm in found]) < longest_delay


@pytest.mark.parametrize("is_fitted", [False, True])
def test_each_kind_of_change_gets_one_alarm(is_fitted):
    laws = [iw.Ising(11, {**GRID.couplings, (9, 10): 0.9}, GRID.fields)]
    laws.append(laws[-1].without_edge(9, 10))
    laws.append(laws[-1].with_coupling(0, 9, -1.0))
    laws.append(laws[-1].with_field(10, 0.9))
    laws.append(laws[-1].without_edge(0, 9))
    model = iw.fit(laws[0].sample(5000, 9), structure="loopy") if is_fitted else laws[0]
    alarms = iw.watch(
        np.vstack([law.sample(2000, seed) for seed, law in enumerate(laws)]), model, budget=4, arl=1e7
    )
    assert [(alarm.row // 2000, alarm.changes[0].nodes, alarm.changes[0].kind) for alarm in alarms] == [
        (1, (9, 10), "removed"),
        (2, (0, 9), "added"),
        (3, (10,), "shifted"),
        (4, (0, 9), "removed"),
    ]


def test_no_coin_waits_for_ever_though_the_threshold_is_low():
    monitor, asked = iw.Monitor(SMALL, budget=2, threshold=3), set()
    for row in SMALL.sample(1500, 0):
        asked.add(monitor.wanted)
        monitor.observe(row[list(monitor.wanted)])
    assert len(asked) == 21


def test_steps_need_only_the_cells_that_were_asked_for():
    joined = CHAINS.with_coupling(2, 3, 1.0)
    table = prices(np.random.default_rng(0), np.vstack([CHAINS.sample(1200, 1), joined.sample(700, 2)]))
    fitted, table = iw.fit(table[:1000]), table[1000:]
    monitor = iw.Monitor(fitted, budget=3)
    assert "stay for 2 rows" in " ".join(monitor.describe())
    alarms = [alarm for row in table for alarm in monitor.observe(row[list(monitor.wanted)])]
    whole = iw.watch(table, fitted, budget=3)
    assert alarms
    assert (alarms, monitor.wanted, monitor.evidence()) == (
        whole,
        whole.monitor.wanted,
        whole.monitor.evidence(),
    )


def test_a_model_too_dense_to_solve_is_searched_from_its_samples():
    dense = iw.Ising(19, dict.fromkeys(itertools.combinations(range(19), 2), 0.02))
    table = np.vstack([dense.sample(1000, 0), dense.with_coupling(3, 9, 1.0).sample(1500, 1)])
    [alarm] = iw.watch(table, dense, budget=6, arl=1e6, first=True)
    assert (alarm.row > 1000, alarm.changes[0].nodes, alarm.changes[0].kind) == (True, (3, 9), "strengthened")


def test_a_fit_that_can_tell_nothing_is_refused():
    slow = np.repeat(CHAINS.sample(10, 0), 40, axis=0)
    with pytest.raises(iw.InputError, match="fit it to more rows"):
        iw.Monitor(iw.fit(slow), budget=3)


def test_the_commands_go_from_a_table_to_a_budget_and_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spins = np.vstack([GRID.sample(1500, 0), GRID.with_field(0, -1.5).sample(600, 1)])
    np.savetxt("table.csv", spins + np.random.default_rng(0).normal(20, 0.3, spins.shape), "%.3f", ",")
    CliRunner().invoke(app, ["fit", "table.csv", "--train", "1000", "-o", "model.json"])
    watch = [
        "watch",
        "table.csv",
        "--model",
        "model.json",
        "--budget",
        "3",
        "--json",
        "--report",
        "page.html",
    ]
    done = CliRunner().invoke(app, watch)
    assert done.exit_code == 0
    assert json.loads(done.stdout.splitlines()[0])["row"] > 1500
