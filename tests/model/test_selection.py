import itertools
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isingwatch import Ising
from isingwatch.model import coverage, selection

GOLDEN = json.loads((Path(__file__).parents[1] / "golden.json").read_text())


@st.composite
def forests(draw, most=12):
    nodes, rng = draw(st.integers(3, most)), np.random.default_rng(draw(st.integers(0, 10**6)))
    names = rng.permutation(nodes).tolist()
    pairs = [(names[rng.integers(n)], names[n]) for n in range(1, nodes) if n == 1 or rng.random() < 0.85]
    return Ising(nodes, {pair: rng.uniform(0.2, 1.5) * rng.choice([-1, 1]) for pair in pairs})


def correlations(model):
    """Absolute, by multiplying along paths."""
    found = np.zeros((len(model.nodes),) * 2)
    for start, paths in nx.all_pairs_shortest_path(model.to_networkx()):
        for end, path in paths.items():
            found[start, end] = abs(np.prod([np.tanh(model.coupling(*s)) for s in itertools.pairwise(path)]))
    return found


@pytest.mark.parametrize("case", GOLDEN["selection"])
def test_golden_selection(case):
    weighted = Ising(case["d"], {(r, s): theta for r, s, theta in case["edges"]})
    unweighted = Ising(case["d"], dict.fromkeys(weighted.couplings))
    assert selection.worst_correlations(weighted) == pytest.approx(case["worst_abs_correlation"], abs=1e-9)
    assert selection.centres(weighted) == [case["weighted_centre"]]
    assert selection.eccentricities(weighted.neighbours, weighted.nodes).tolist() == case["hop_eccentricity"]
    assert selection.centres(unweighted) == [case["unweighted_centre"]]
    pairs = [list(selection.ends(path)) for path in selection.covering_paths(weighted, "centre-to-leaf")]
    assert pairs == case["centre_leaf_pairs"]
    assert len(selection.covering_paths(weighted, "fewest")) == case["fewest_pairs"]


@given(forests())
def test_centres_are_maximin(model):
    for centre, component in zip(selection.centres(model), model.components(), strict=True):
        worst = correlations(model)[np.ix_(component, component)].min(axis=1)
        assert worst[component.index(centre)] == pytest.approx(worst.max())


def test_ties_go_to_the_first_node_and_bounds_count_at_their_weakest():
    assert selection.centres(Ising(8, {(node - 1, node): 0.8 for node in range(1, 8)})) == [3]
    strong = {(node - 1, node): (2, 3) for node in range(2, 7)}
    assert selection.centres(Ising(7, strong | {(0, 1): (-3, -0.2)})) == [1]
    assert selection.centres(Ising(7, strong | {(0, 1): None})) == [3]


def test_the_centre_of_a_loopy_component_comes_from_exact_correlations():
    model = Ising(5, {(0, 1): 2, (1, 2): 2, (0, 2): 2, (2, 3): 2, (3, 4): 0.1})
    assert selection.centres(model) == [3]
    assert selection.centres(Ising(5, dict.fromkeys(model.couplings))) == [2]


@pytest.mark.parametrize("method", ["centre-to-leaf", "fewest"])
@given(forests())
def test_paths_cover_every_edge(method, model):
    paths = selection.covering_paths(model, method)
    assert {tuple(sorted(step)) for path in paths for step in itertools.pairwise(path)} == set(model.edges)
    leaves = [sum(len(model.neighbours[node]) == 1 for node in tree) for tree in model.components()]
    assert method != "fewest" or len(paths) == sum(-(-count // 2) for count in leaves)


def test_paths_keep_to_bridges():
    model = Ising(6, dict.fromkeys([(0, 1), (1, 2), (2, 3), (3, 4), (2, 4), (4, 5)], 0.5))
    assert selection.covering_paths(model, "fewest") == [(0, 1, 2), (4, 5)]


def worst_view(model, look_for):
    """A function from the nodes read to the correlation through which the worst change is seen."""
    table = correlations(model)
    if look_for == "added":
        return lambda read: table[list(read)].max(axis=0).min()
    cuts = [table * (correlations(model.without_edge(*edge)) == 0) for edge in model.edges]
    return lambda read: min(cut[np.ix_(read, read)].max() for cut in cuts)


@pytest.mark.parametrize("look_for", ["added", "removed"])
@given(forests(most=9))
def test_spread_nodes_are_the_best_of_all_sets(look_for, model):
    view = worst_view(model, look_for)
    for count in range(1, len(model.nodes) + 1):
        best = max(map(view, itertools.combinations(model.nodes, count)))
        found = coverage.spread_nodes(model, count, look_for)
        assert (found is None) == (best == 0)
        if found is not None:
            assert len(found) <= count
            assert view(found) == pytest.approx(best)


@given(forests())
def test_the_least_seen_edge_has_the_weakest_best_pair(model):
    read = [node for node in model.nodes if len(model.neighbours[node]) == 1 or node % 4 == 0]
    edge = coverage.least_seen_edge(model, read)
    across = correlations(model) * (correlations(model.without_edge(*edge)) == 0)
    assert across[np.ix_(read, read)].max() == pytest.approx(worst_view(model, "removed")(read))
