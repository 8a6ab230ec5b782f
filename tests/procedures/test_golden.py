"""The reference values. The file counts steps from 1, and rows count from 0."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import isingwatch as iw
from isingwatch.core.workers import Workers
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.history import History
from isingwatch.known.scan.recursions import CusumRule, MeiRule
from isingwatch.known.scan.windows import Score, WindowRule

GOLDEN = json.loads((Path(__file__).parents[1] / "golden.json").read_text())
CASES = {case["id"]: case for case in GOLDEN["cases"]}
# The loose upper end of a path's range is the printed thesis's, and no setting asks for it.
PUBLIC = [name for name in CASES if name != "remove_representative_loose_upper"]
UNREACHABLE = {"fixed_window": 11.0}


def close(expected):
    return pytest.approx(np.array(expected, float), rel=1e-9, abs=1e-9, nan_ok=True)


def model_of(data, key="pre_edges"):
    return iw.Ising(data["d"], {(r, s): theta for r, s, theta in data[key]}, data["fields"])


def call_for(case):
    """The table, the model and the settings that ask for this case."""
    data, params, procedure = GOLDEN["datasets"][case["dataset"]], case["params"], case["procedure"]
    if "z" in data:
        table, model = np.column_stack([data["z"], np.ones(len(data["z"]), int)]), iw.Ising(2)
    else:
        table, model = np.array(data["x"]), model_of(data)
    if "known_edge" in case["id"]:
        return table, model, {"after": model_of(data, "post_edges"), "rule": procedure}
    if "theta_lo" in params:
        bounds = (params["theta_lo"], params.get("theta_hi", 5.0))
        bounded = {
            edge: tuple(sorted(math.copysign(bound, theta) for bound in bounds))
            for edge, theta in model.couplings.items()
        }
        settings = {"look_for": "removed", "rule": "mei" if procedure == "mei" else "least-favourable"}
        if "representative" in case["id"]:
            settings["representatives"] = "centre-to-leaf"
        return table, iw.Ising(data["d"], bounded), settings
    if procedure == "cusum":
        return table, model, {"look_for": "removed"}
    rule = {"fixed_window": "window", "multi_glr": "glr"}.get(procedure, procedure)
    settings = {
        "look_for": "added",
        "rule": rule,
        "clamp": params.get("theta_min"),
        "window": params.get("window"),
    }
    if procedure == "multi_glr":
        settings["max_edges" if params["variant"] == "at_most" else "exact_edges"] = params["s_max"]
    if "representative" in case["id"]:
        settings["representatives"] = "centres"
    return table, model, settings


@pytest.mark.parametrize("name", PUBLIC)
def test_statistic_at_every_row(name):
    case = CASES[name]
    table, model, settings = call_for(case)
    if case["procedure"] == "fixed_window":
        # Every threshold that a fixed window accepts can be reached: stop short of a window of equal rows.
        assert np.nanmax(np.array(case["statistic"], float)) < UNREACHABLE["fixed_window"]
    result = iw.watch(table, model, threshold=UNREACHABLE.get(case["procedure"], 1e9), trace=True, **settings)
    assert not result
    assert result.statistics == close(case["statistic"])


@pytest.mark.parametrize("name", PUBLIC)
def test_alarm_and_estimates(name):
    case = CASES[name]
    table, model, settings = call_for(case)
    [alarm] = iw.watch(table, model, threshold=case["threshold"], first=True, **settings)
    assert alarm.row + 1 == case["alarm_step"]
    assert alarm.statistic == close(case["statistic"][alarm.row])
    assert alarm.change_row + 1 == case.get("change_step", 1)
    if "pair" in case:
        assert list(alarm.changes[0].nodes) == case["pair"]
    if "edges" in case:
        assert sorted(list(change.nodes) for change in alarm.changes) == case["edges"]
    if "delta_hat" in case:
        assert (alarm.changes[0].after > alarm.changes[0].before) == (float(case["delta_hat"]) > 0)


def feed(rule, table, threshold):
    history = History(table.shape[1])
    detector = rule.start(history, threshold, Workers())
    for row in table.astype(np.int8)[:, None]:
        history.append(row)
        yield detector.scan(row), detector


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["procedure"] == "mei"])
def test_meis_recursion(name):
    case, params = CASES[name], CASES[name]["params"]
    table = np.array(GOLDEN["datasets"][case["dataset"]]["x"])
    weakest, strongest = np.array(params["pair_range"]).T
    biases = (1 + np.array(params["sign"]) * np.tanh(weakest)) / 2
    rule = MeiRule(Coins.listed(table.shape[1], case["watched"], biases), strongest)
    steps = [
        (row, at.recursion_value, at.evidence().statistic) for row, at in feed(rule, table, case["threshold"])
    ]
    rows, recursion, statistics = zip(*steps, strict=True)
    assert next(row for row in rows if row is not None) + 1 == case["alarm_step"]
    assert recursion == close(case["recursion_value"])
    assert statistics == close(case["statistic"])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "final_per_pair" in case])
def test_each_pair_alone(name):
    case, params = CASES[name], CASES[name]["params"]
    table = np.array(GOLDEN["datasets"][case["dataset"]]["x"])
    finals = []
    for index, pair in enumerate(case["watched"]):
        coins = Coins.listed(table.shape[1], [pair], [np.resize(params["p0"], index + 1)[index]])
        if case["procedure"] == "cusum":
            rule = CusumRule(coins, np.array([params["p1"][index]]))
        else:
            score = Score(case["procedure"], params.get("theta_min", 0), params.get("window") or 1000)
            rule = WindowRule(score, coins)
        *_, (_, detector) = feed(rule, table, 500)
        finals.append(detector.evidence().statistic)
    assert finals == close(case["final_per_pair"])


def test_meis_exact_tie_alarms():
    tie = GOLDEN["mei_tie"]
    table = np.column_stack([-np.array(tie["y"]), np.ones(4)])
    model = iw.Ising(2, {(0, 1): (tie["theta_lo"], tie["theta_hi"])})
    result = iw.watch(table, model, delay_budget=tie["a"], trace=True)
    assert [alarm.row + 1 for alarm in result] == [tie["alarm_step"]]
    assert result.statistics == close(tie["statistic"])


def coin(bias):
    return iw.Ising(2, {(0, 1): math.atanh(2 * bias - 1)})


@pytest.mark.parametrize(
    "row", [row for row in GOLDEN["run_lengths"] if row["procedure"] in ("cusum", "run")]
)
def test_exact_run_lengths(row):
    if row["procedure"] == "run":
        result = iw.calibrate(
            iw.Ising(2), look_for="added", rule="run", threshold=row["r"], change=math.atanh(0.6)
        )
    else:
        result = iw.calibrate(coin(row["p0"]), after=coin(row["p1"]), threshold=row["threshold"])
    assert [result.arl, result.delay] == close([row["arl"], row["delay"]])
    for edges, arl in row.get("arl_of_independent_edges", {}).items():
        chain = iw.Ising(int(edges) + 1, {(node, node + 1): row["theta"] for node in range(int(edges))})
        assert iw.calibrate(chain, look_for="removed", threshold=row["threshold"]).arl == pytest.approx(
            arl, rel=0.05
        )


@pytest.mark.parametrize(
    "row", [row for row in GOLDEN["run_lengths"] if row["procedure"] not in ("cusum", "run")]
)
def test_simulated_run_lengths(row):
    if row["procedure"] == "mei":
        model, settings = (
            iw.Ising(2, {(0, 1): (row["theta_lo"], row["theta_hi"])}),
            {"delay_budget": row["a"]},
        )
    else:
        model = iw.Ising(2)
        rule = row["procedure"].removeprefix("fixed_")
        settings = {"look_for": "added", "rule": rule, "window": row["window"], "threshold": row["threshold"]}
    for changed, expected in ((None, row["arl"]), (coin(row["p1"]), row["delay"])):
        found = iw.simulate_run_lengths(model, changed, law=coin(row["p0"]), runs=250, **settings)
        assert abs(found.mean - expected) < 3.5 * found.standard_error
    if row.get("true_theta") == row.get("theta_lo"):
        result = iw.calibrate(model, change=math.atanh(0.6), **settings)
        assert abs(result.arl - row["arl"]) < 3.5 * result.standard_error
        assert result.delay == pytest.approx(row["delay"], rel=0.08)
        assert result.guaranteed_arl <= row["arl"]
        assert result.guaranteed_arl == close(row.get("arl_lower_bound", result.guaranteed_arl))
