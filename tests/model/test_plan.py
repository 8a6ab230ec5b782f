import json
import math

import numpy as np
import pytest

import isingwatch as iw

CHAINS = iw.Ising(list("abcdefgh"), dict.fromkeys(map(tuple, ["ab", "bc", "cd", "de", "fg", "gh"]), 1.0))


@pytest.fixture(autouse=True)
def short_simulations(monkeypatch):
    monkeypatch.setattr("isingwatch.study.planning._RUNS", 80)


def test_it_names_the_nodes_and_paths():
    plan = iw.plan(CHAINS)
    assert plan.option("centres").nodes == ("c", "g")
    assert plan.option("centres").hardest == ("a", "f")
    assert plan.option("fewest").paths == (tuple("abcde"), tuple("fgh"))
    assert plan.option("centre-to-leaf").nodes == tuple("acefgh")
    assert "--representatives centres" in str(plan)
    assert json.loads(json.dumps(plan.to_dict(), allow_nan=False))["options"][0]["nodes"] == ["c", "g"]


@pytest.mark.parametrize(
    ("method", "look_for"),
    [("centres", "added"), ("active", "added"), ("centre-to-leaf", "removed"), ("active", "removed")],
)
def test_following_the_plan_gives_the_delay_that_it_states(method, look_for):
    option = iw.plan(CHAINS, look_for=look_for, change=1.0, budget=2).option(method)
    changed = CHAINS.with_coupling(*option.hardest, 1.0 if look_for == "added" else 0.0)
    columns = [CHAINS.index(node) for node in option.nodes]
    delays = []
    for seed in range(100):
        table = dict(zip(option.nodes, changed.sample(2000, seed).T[columns], strict=True))
        delays.append(iw.watch(table, CHAINS, first=True, **option.settings)[0].row + 1)
    error = math.hypot(np.std(delays) / math.sqrt(len(delays)), option.standard_error or 0)
    assert np.mean(delays) == pytest.approx(option.delay, abs=4 * error)


@pytest.mark.parametrize("look_for", ["added", "removed"])
def test_it_plans_a_budget_for_a_fitted_model_with_fields_and_cycles(look_for):
    truth = CHAINS.with_coupling("a", "c", -0.5).with_field("g", 0.4)
    fitted = iw.fit(dict(zip(truth.nodes, truth.sample(3000, 0).T, strict=True)), structure="loopy")
    plan = iw.plan(fitted, look_for=look_for, change=1.0, budget=3)
    assert [option.method for option in plan.options] == ["active", "full"]
    option = plan.option("active")
    changed = fitted.with_coupling(*option.hardest, float(look_for == "added"))
    found = iw.simulate_run_lengths(fitted, changed, runs=60, **option.settings)
    assert found.mean == pytest.approx(
        option.delay, abs=4 * math.hypot(found.standard_error, option.standard_error)
    )


@pytest.mark.parametrize(("look_for", "budget"), [("added", 3), ("removed", 5)])
def test_active_lies_between_fixed_and_full(look_for, budget):
    plan = iw.plan(CHAINS, look_for=look_for, budget=budget)
    assert plan.option("spread").readings == plan.option("active").readings == budget
    assert plan.option("full").delay < plan.option("active").delay < plan.option("spread").delay


def test_a_simulation_that_sees_no_alarm_gives_a_floor():
    plan = iw.plan(CHAINS, look_for="added", budget=2, effort=2e-6)
    assert plan.option("active").at_least
    assert "over " in str(plan)
    assert "raise --effort" in str(plan)


def test_unknown_couplings_give_nodes_but_no_delay():
    plan = iw.plan(iw.Ising(CHAINS.nodes, dict.fromkeys(CHAINS.couplings)))
    assert plan.option("centres").nodes == ("c", "g")
    assert [option.method for option in plan.options if option.delay] == ["full"]


def test_bounded_couplings_count_at_their_weakest():
    plan = iw.plan(iw.Ising(CHAINS.nodes, dict.fromkeys(CHAINS.couplings, (1.0, 2.0))), budget=2)
    assert plan.option("centres").delay == pytest.approx(iw.plan(CHAINS).option("centres").delay, rel=0.1)
    assert all(0 < option.delay < math.inf for option in plan.options)


@pytest.mark.parametrize("coupling", [0.5, (0.4, 0.6), None])
def test_it_says_that_edges_on_cycles_are_not_covered(coupling):
    plan = iw.plan(CHAINS.with_coupling("a", "c", coupling))
    assert "4 of the 7 edges" in str(plan)


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (CHAINS.with_field("b", 0.2), {}, "'b' has one"),
        (CHAINS, {"change": 0}, "must not be 0"),
        (CHAINS, {"walk": True}, "needs a budget"),
        (CHAINS.with_coupling("a", "c", None), {"budget": 4}, "number for every coupling"),
        (iw.Ising(4), {"look_for": "removed"}, "nothing to plan for"),
    ],
)
def test_what_cannot_be_planned_is_refused(model, options, reason):
    with pytest.raises(iw.InputError, match=reason):
        iw.plan(model, **options)
