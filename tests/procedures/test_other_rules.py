"""Several edges, Mei's rule and the joint CuSum, against the definitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from procedures import twins

import isingwatch as iw


def with_gaps(rng, spins, missing):
    spins = np.where(rng.random(spins.shape) < missing, 0, spins)
    return spins, np.where(spins == 0, np.nan, spins)


def assert_alarms_as(expected, table, model, **options):
    """The trace is the definition's, and the last records alarm on their own rows."""
    assert iw.watch(table, model, threshold=3000, trace=True, **options).statistics == pytest.approx(
        expected, abs=1e-9, nan_ok=True
    )
    records = np.unique(np.fmax.accumulate(np.nan_to_num(expected)))
    for threshold in records[records > 0.1][-4:] - 1e-7:
        [alarm] = iw.watch(table, model, threshold=threshold, first=True, **options)
        assert alarm.row == twins.first_alarm(expected, threshold)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    missing=st.sampled_from([0, 0.2]),
    clamp=st.sampled_from([0, 0.7]),
    exactly=st.booleans(),
)
def test_best_forest(seed, missing, clamp, exactly):
    rng = np.random.default_rng(seed)
    model = iw.Ising(4, {(0, 1): 0.7})
    changed = model.with_coupling(1, 2, 0.3).with_coupling(2, 3, -0.3)
    spins, table = with_gaps(rng, np.vstack([model.sample(30, rng), changed.sample(130, rng)]), missing)
    expected = [
        twins.forest_statistic(spins[: row + 1], [0, 0, 1, 2], 2, exactly, clamp) for row in range(160)
    ]
    count = {"exact_edges" if exactly else "max_edges": 2}
    assert_alarms_as(expected, table, model, look_for="added", clamp=clamp, **count)


def test_a_triangle_of_new_edges_counts_as_two_and_long_windows_are_exact():
    spins = iw.Ising(4, dict.fromkeys([(0, 1), (1, 2), (0, 2)], 0.08)).sample(6000, 3)
    [alarm] = iw.watch(spins, iw.Ising(4), look_for="added", max_edges=3, threshold=22, first=True)
    assert alarm.row - alarm.change_row > 1024
    before, at = (twins.forest_statistic(spins[: alarm.row + end], range(4), 3, False, 0) for end in (0, 1))
    assert before < 22 <= at == pytest.approx(alarm.statistic)
    assert {change.nodes for change in alarm.changes} != {(0, 1), (1, 2), (0, 2)}


@given(
    seed=st.integers(0, 1000),
    missing=st.sampled_from([0, 0.3]),
    weakest=st.sampled_from([0.2, 0.7, 1.1]),
    strongest=st.sampled_from([1.1, 40.0, np.inf]),
)
def test_mei(seed, missing, weakest, strongest):
    rng = np.random.default_rng(seed)
    rows = np.vstack([iw.Ising(2, {(0, 1): -weakest}).sample(70, rng), iw.Ising(2).sample(70, rng)])
    spins, table = with_gaps(rng, rows, missing)
    against = spins[:, 0] * spins[:, 1]
    expected = [twins.mei_statistic(against[: row + 1], weakest, strongest) for row in range(len(spins))]
    expected = np.where(np.isinf(expected), np.nan, expected)
    assert_alarms_as(expected, table, iw.Ising(2, {(0, 1): (-strongest, -weakest)}), rule="mei")


def test_a_path_has_an_upper_bound_if_any_of_its_edges_has():
    spins = iw.Ising(3, {(0, 1): 0.9}).sample(60, 0)
    for upper in 1.5, np.inf:
        model = iw.Ising(3, {(0, 1): (0.8, None), (1, 2): (0.8, upper)})
        weakest, against = np.arctanh(np.tanh(0.8) ** 2), -spins[:, 0] * spins[:, 2]
        expected = [twins.mei_statistic(against[: row + 1], weakest, upper) for row in range(60)]
        assert_alarms_as(expected, spins, model, representatives="fewest")


def chance_of(model, row):
    states = np.array(list(itertools.product([-1, 1], repeat=len(row))))
    fields = [model.fields.get(node, 0) for node in model.nodes]
    weights = np.exp(states @ fields + np.einsum("si,ij,sj->s", states, model.to_matrix(), states) / 2)
    return weights[((states == row) | (row == 0)).all(axis=1)].sum() / weights.sum()


@pytest.mark.parametrize("missing", [0, 0.35])
@pytest.mark.parametrize("rule", ["cusum", "sprt"])
def test_joint_ratio_sums_out_missing_nodes(rule, missing):
    rng = np.random.default_rng(4)
    before = iw.Ising(6, {(0, 1): 0.5, (1, 2): -0.6, (0, 2): 0.9, (2, 3): 0.4}, {1: 0.3, 5: 0.2})
    after = before.without_edge(0, 2).with_coupling(3, 4, 0.7).with_field(1, -0.2)
    spins, table = with_gaps(rng, np.vstack([before.sample(15, rng), after.sample(60, rng)]), missing)
    total, expected = 0, []
    for row in spins:
        total += np.log(chance_of(after, row) / chance_of(before, row))
        expected.append(total := max(total, 0) if rule == "cusum" else total)
    assert_alarms_as(expected, table, before, after=after, rule=rule)
