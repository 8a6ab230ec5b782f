import itertools

import numpy as np
import pandas as pd
import pytest
import scenarios

import isingwatch as iw

FOREST = iw.Ising(9, {(0, 1): 0.8, (1, 2): -0.5, (1, 3): 0.4, (5, 6): 1.0, (6, 7): 0.3}, {0: 0.3, 3: -0.4})
GRID = iw.Ising(
    10,
    {(node, node + 1): 0.4 for node in range(9) if node % 3 < 2}
    | {(node, node + 3): -0.35 for node in range(6)},
    {4: 0.3},
)


def with_gaps(spins, share):
    return np.where(np.random.default_rng(1).random(spins.shape) < share, np.nan, spins)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(("truth", "structure"), [(FOREST, "forest"), (FOREST, "loopy"), (GRID, "loopy")])
def test_a_fit_recovers_the_model(truth, structure, missing):
    rows = 12_000
    model = iw.fit(with_gaps(truth.sample(rows, 0), missing), structure=structure)
    assert set(model.couplings) == set(truth.couplings)
    # A coupling of 1, the largest here, has a standard error of cosh(1) over the root of its complete rows.
    tolerance = 4 * np.cosh(1) / np.sqrt(rows * (1 - missing) ** 4)
    assert model.to_matrix() == pytest.approx(truth.to_matrix(), abs=tolerance)
    for node in truth.nodes:
        assert model.fields.get(node, 0) == pytest.approx(truth.fields.get(node, 0), abs=tolerance)
    assert truth is GRID or not {4, 5, 6, 7, 8} & set(model.fields)
    assert model.baseline.rows == rows


def test_the_forest_is_the_likeliest_tree_and_matches_the_pairs_that_it_links():
    spins = iw.Ising(4, dict.fromkeys(itertools.combinations(range(4), 2), 0.3), [0.4] * 4).sample(4000, 2)

    def information(first, second):
        joint = pd.crosstab(spins[:, first], spins[:, second], normalize=True).to_numpy()
        return np.sum(joint * np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))))

    triples = itertools.combinations(itertools.combinations(range(4), 2), 3)
    trees = [edges for edges in triples if iw.Ising(4, dict.fromkeys(edges)).is_forest]
    model = iw.fit(spins)
    assert tuple(model.couplings) == max(trees, key=lambda edges: sum(information(*edge) for edge in edges))
    for first, second in model.couplings:
        agreement = np.mean(spins[:, first] == spins[:, second])
        assert model.pair_probability(first, second) == pytest.approx(agreement, abs=2e-3)


@pytest.mark.parametrize("structure", ["forest", "loopy"])
def test_unlinked_columns_get_no_edges_even_with_memory(structure):
    flips = np.random.default_rng(0).random((3000, 20)) < 0.08
    model = iw.fit(np.cumsum(flips, axis=0) % 2, structure=structure)
    assert (dict(model.couplings), dict(model.fields)) == ({}, {})


@pytest.mark.parametrize("structure", ["forest", "loopy"])
def test_copied_constant_and_empty_columns_give_finite_parameters(structure, tmp_path):
    values = np.random.default_rng(0).normal(size=(300, 2))
    frame = pd.DataFrame(
        {"a": values[:, 0], "copy": values[:, 0], "b": values[:, 1], "flat": 3.0, "gone": np.nan}
    )
    model = iw.fit(frame, structure=structure)
    assert list(model.couplings) == [("a", "copy")]
    assert 2 < model.coupling("a", "copy") < 6
    model.save(tmp_path / "model.json")
    assert iw.Ising.load(tmp_path / "model.json") == model


def test_train_takes_the_first_rows():
    spins = FOREST.sample(900, 0)
    assert iw.fit(spins, train=600) == iw.fit(spins[:600], train=600)
    for table, options, reason in [
        (spins, {"train": 1000}, "fewer than train"),
        (spins[:5], {}, "at least 10 rows"),
        (spins, {"structure": "dense"}, "forest, loopy"),
    ]:
        with pytest.raises(iw.InputError, match=reason):
            iw.fit(table, **options)


def test_a_fitted_model_reads_numbers_as_it_did_and_needs_no_training(tmp_path):
    rng = np.random.default_rng(3)
    spins = np.vstack([FOREST.sample(1300, rng), FOREST.with_coupling(4, 8, 1.0).sample(300, rng)])
    frame = pd.DataFrame(50 + spins + rng.normal(0, 0.3, spins.shape), columns=list("abcdefghi"))
    iw.fit(frame[:1200]).save(tmp_path / "model.json")
    [alarm] = iw.watch(frame[1200:][list("ihgfedcba")], tmp_path / "model.json", arl=1e5)
    assert set(alarm.changes[0].nodes) == {"e", "i"}
    assert 100 <= alarm.row < 250


@pytest.mark.parametrize("law", ["few rows", "wrong structure", "memory"])
def test_a_fitted_model_keeps_the_false_alarm_promise(law):
    arl, runs, fitted_rows = 1000, 25, 100 if law == "few rows" else 600
    watched = alarms = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        rows = fitted_rows + arl
        table = scenarios.sticky(rng, rows, 0.8)[:, :10] if law == "memory" else GRID.sample(rows, rng)
        found = iw.watch(table[fitted_rows:], iw.fit(table[:fitted_rows]), arl=arl, first=True)
        alarms += len(found)
        watched += found[0].row + 1 if found else arl
    assert alarms <= watched / arl + 3 * np.sqrt(watched / arl)


def test_a_fitted_model_remembers_which_codes_mean_up_and_down():
    spins = FOREST.sample(1500, 0)
    codes = np.where(spins > 0, 1, 4) + np.random.default_rng(0).integers(3, size=spins.shape)
    model = iw.fit(codes[:1000], up=[1, 2, 3], down=[4, 5, 6])
    found = iw.watch(codes[1000:], model, arl=1e6)
    assert not found
    assert np.array_equal(found.monitor.recent_spins(0, 500), spins[1000:])


def test_event_counts_are_read_alike_in_fitting_and_in_watching(tmp_path):
    rng = np.random.default_rng(0)
    for name in "old", "new":
        events = {"time": np.sort(rng.uniform(0, 600, 12_000)), "unit": rng.choice(list("abcd"), 12_000)}
        pd.DataFrame(events).to_csv(tmp_path / f"{name}.csv", index=False)
    old, new = (iw.read(tmp_path / f"{name}.csv", events=["time", "unit"], bin=1) for name in ("old", "new"))
    assert not iw.watch(new, iw.fit(old), arl=1e6)
