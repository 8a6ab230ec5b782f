import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, rel_entr
from scipy.stats import chisquare

from isingwatch import InputError, Ising
from isingwatch.model.chains import sample_by_chains
from isingwatch.model.inference import is_tractable, log_partition, node_probabilities, pair_probabilities
from isingwatch.model.parts import parts_of

GOLDEN = json.loads((Path(__file__).parents[1] / "golden.json").read_text())


def enumerated(model):
    """Every state, its probability, and the log of the partition function."""
    states = np.array(list(itertools.product([-1, 1], repeat=len(model.nodes))))
    energies = states @ np.array([model.fields.get(node, 0.0) for node in model.nodes])
    for (first, second), coupling in model.edges.items():
        energies = energies + coupling * states[:, first] * states[:, second]
    return states, np.exp(energies - logsumexp(energies)), logsumexp(energies)


def random_model(seed, nodes, density, fields, scale=1.0):
    rng = np.random.default_rng(seed)
    if density == "forest":
        names = rng.permutation(nodes).tolist()
        pairs = [(names[rng.integers(node)], names[node]) for node in range(1, nodes) if rng.random() < 0.85]
    else:
        pairs = [pair for pair in itertools.combinations(range(nodes), 2) if rng.random() < density]
    couplings = {pair: rng.normal(0, scale) for pair in pairs}
    return Ising(nodes, couplings, rng.normal(0, 0.5, nodes) * (rng.random(nodes) < 0.6) if fields else None)


def grid(side, coupling):
    across = {(node, node + 1): coupling for node in range(side * side) if (node + 1) % side}
    down = {(node, node + side): coupling for node in range(side * side - side)}
    return Ising(side * side, across | down)


def complete(nodes, coupling, field=0.0):
    return Ising(nodes, dict.fromkeys(itertools.combinations(range(nodes), 2), coupling), [field] * nodes)


def assert_follows(spins, model):
    states, probabilities, _ = enumerated(model)
    counts = np.bincount((spins > 0) @ 2 ** np.arange(len(model.nodes))[::-1], minlength=len(states))
    expected = probabilities * len(spins)
    rare = expected <= max(10, expected.min())
    pooled = [np.append(values[~rare], values[rare].sum()) for values in (counts, expected)]
    assert chisquare(*pooled).pvalue > 1e-4


@pytest.mark.parametrize("density", ["forest", 0.2, 0.4, 1.0])
@given(seed=st.integers(0, 10**6), nodes=st.integers(1, 10), fields=st.booleans())
def test_probabilities_match_enumeration(density, seed, nodes, fields):
    model = random_model(seed, nodes, density, fields)
    states, probabilities, expected_log_partition = enumerated(model)
    pairs = np.array(list(itertools.product(range(nodes), repeat=2)))
    agree = probabilities @ (states[:, pairs[:, 0]] == states[:, pairs[:, 1]])
    assert pair_probabilities(model, pairs) == pytest.approx(agree, abs=1e-11)
    assert pair_probabilities(model, pairs[1::7]) == pytest.approx(agree[1::7], abs=1e-11)
    assert node_probabilities(model) == pytest.approx(probabilities @ (states > 0), abs=1e-11)
    assert log_partition(model) == pytest.approx(expected_log_partition, abs=1e-10)


@pytest.mark.parametrize("density", ["forest", 0.6])
def test_huge_couplings_do_not_overflow(density):
    model = random_model(1, 7, density, fields=True, scale=500)
    states, probabilities, expected = enumerated(model)
    assert log_partition(model) == pytest.approx(expected)
    assert node_probabilities(model) == pytest.approx(probabilities @ (states > 0), abs=1e-9)


@pytest.mark.parametrize("case", GOLDEN["single_change"]["rows"], ids=lambda case: case["kind"])
def test_golden_single_change(case):
    dataset = GOLDEN["datasets"]["general_add"]
    before = Ising(dataset["d"], {(r, s): theta for r, s, theta in dataset["pre_edges"]}, dataset["fields"])
    nodes = case["nodes"]
    if case["kind"] == "field":
        after = before.with_field(*nodes, before.fields[nodes[0]] + case["delta"])
        p0, p1 = before.node_probability(*nodes), after.node_probability(*nodes)
    else:
        after = before.with_coupling(*nodes, before.coupling(*nodes) + case["delta"])
        p0, p1 = before.pair_probability(*nodes), after.pair_probability(*nodes)
    assert (p0, p1) == pytest.approx((case["p0"], case["p1"]), abs=1e-9)
    assert rel_entr([p1, 1 - p1], [p0, 1 - p0]).sum() == pytest.approx(case["kl_post_pre"], abs=1e-9)
    joint = case["delta"] * (2 * p1 - 1) - log_partition(after) + log_partition(before)
    assert joint == pytest.approx(case["kl_post_pre"], abs=1e-9)


def test_a_long_chain_multiplies_along_its_path():
    model = Ising(20_000, {(node - 1, node): -4.0 for node in range(1, 20_000)})
    pairs = np.array([(0, 19_999), (12_345, 345), (7, 8)])
    expected = (1 + np.tanh(-4.0) ** np.abs(pairs[:, 0] - pairs[:, 1])) / 2
    assert pair_probabilities(model, pairs) == pytest.approx(expected, abs=1e-10)


def test_all_pairs_of_a_ten_by_ten_grid_match_a_transfer_matrix():
    model = grid(10, 0.4)
    agree = pair_probabilities(model, list(itertools.product(range(100), repeat=2))).reshape(100, 100)
    lines = np.array(list(itertools.product([-1, 1], repeat=10)))
    within = np.exp(0.4 * (lines[:, 1:] * lines[:, :-1]).sum(axis=1))
    between = np.exp(0.4 * lines @ lines.T)

    def total(*marked):
        carried = None
        for line in range(10):
            carried = within if carried is None else within * (between @ carried)
            for node in marked:
                carried = carried * lines[:, node % 10] if node // 10 == line else carried
        return carried.sum()

    assert log_partition(model) == pytest.approx(np.log(total()))
    for pair in (0, 99), (44, 45), (13, 78), (9, 90):
        assert agree[pair] == pytest.approx((1 + total(*pair) / total()) / 2, abs=1e-10)


def test_only_the_components_asked_about_need_weights():
    model = Ising(5, {(0, 1): None, (2, 3): 0.5}, {2: 0.3})
    assert model.pair_probability(0, 2) == model.node_probability(1) == 0.5
    assert model.pair_probability(2, 3) == pytest.approx((1 + np.tanh(0.5)) / 2)
    with pytest.raises(InputError, match="a number for every coupling"):
        model.pair_probability(0, 1)


def test_the_treewidth_limit_is_as_stated():
    assert is_tractable(complete(17, 0.1))
    assert is_tractable(grid(16, 0.1))
    assert not is_tractable(complete(18, 0.1))
    with pytest.raises(InputError, match="too densely linked"):
        complete(18, 0.1).pair_probability(0, 1)


@pytest.mark.parametrize("density", ["forest", 0.35, 1.0])
@pytest.mark.parametrize("fields", [False, True])
def test_exact_samples_follow_the_law(density, fields):
    model = random_model(5, 7, density, fields, scale=0.6)
    spins = model.sample(50_000, seed=1)
    assert spins.dtype == np.int8
    assert_follows(spins, model)


@pytest.mark.parametrize("scale", [0.3, 0.8])
def test_chains_follow_the_law(scale):
    model = random_model(2, 7, 1.0, fields=True, scale=scale)
    assert_follows(sample_by_chains(parts_of(model)[0], 30_000, np.random.default_rng(0)).T, model)


@pytest.mark.parametrize("coupling", [0.02, 0.06, 0.5])
def test_a_dense_model_is_sampled_in_both_its_modes_without_memory(coupling):
    from scipy.stats import binom

    nodes, field, rows = 24, 0.02, 10_000
    sums = 2 * np.arange(nodes + 1) - nodes
    law = binom.pmf(np.arange(nodes + 1), nodes, 0.5) * np.exp(coupling * sums**2 / 2 + field * sums)
    law /= law.sum()
    drawn = complete(nodes, coupling, field).sample(rows, seed=3).sum(axis=1).astype(float)
    for power in 1, 2:
        mean = law @ sums**power
        error = np.sqrt((law @ sums ** (2 * power) - mean**2) / rows)
        assert abs(np.mean(drawn**power) - mean) < 4 * error + 1e-3
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 4 / np.sqrt(rows)


def test_chains_that_cannot_mix_are_refused(monkeypatch):
    monkeypatch.setattr("isingwatch.model.chains.MOST_STEPS_BETWEEN_ROWS", 8)
    with pytest.raises(InputError, match="mix"):
        random_model(0, 30, 1.0, fields=False, scale=2.0).sample(10, seed=0)


def test_sampling_is_reproducible_and_needs_known_couplings():
    model = random_model(0, 6, 0.4, fields=True)
    assert np.array_equal(model.sample(50, 4), model.sample(50, np.random.default_rng(4)))
    assert not np.array_equal(model.sample(50, 4), model.sample(50, 5))
    assert model.sample(0, 0).shape == (0, 6)
    assert complete(18, 0.05).sample(0, 0).shape == (0, 18)
    with pytest.raises(InputError, match="0 and 1 is only bounded"):
        Ising(2, {(0, 1): (0.2, 0.5)}).sample(5, 0)
