import copy
import doctest
import json
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isingwatch import InputError, Ising
from isingwatch.model import ising
from isingwatch.model.baseline import MOST_ROWS_KEPT, Baseline

MIXED = Ising(["a", "é", 3, "d", "e"], {("é", "a"): 0.8, ("é", 3): (-1, -0.3), ("d", 3): None}, {3: -0.2})


def fitted(rows=37):
    spins = np.random.default_rng(0).integers(-1, 2, (rows, 3))
    return Ising(3, {(0, 1): 0.5}, baseline=Baseline(rows, spins, {"cuts": [0.5, 1.5, None]}))


def test_the_docstring_example_runs():
    result = doctest.testmod(ising)
    assert result.attempted
    assert not result.failed


def test_what_a_model_holds():
    assert dict(MIXED.couplings) == {("a", "é"): 0.8, ("é", 3): (-1.0, -0.3), (3, "d"): None}
    assert MIXED.coupling("é", "a") == 0.8
    assert MIXED.coupling("a", "e") == 0.0
    assert MIXED.components() == [("a", "é", 3, "d"), ("e",)]
    assert (MIXED.is_forest, MIXED.is_known, MIXED.has_fields) == (True, False, True)
    assert not MIXED.with_coupling("a", "d", 1).is_forest
    assert Ising(2, {(0, 1): 0}, [0, 0]) == Ising(2) == Ising(np.arange(2))


def test_a_model_cannot_be_altered():
    couplings = {(0, 1): 0.5}
    model = Ising(3, couplings)
    couplings[1, 2] = 1.0
    assert model.with_coupling(2, 1, 1.0).without_edge(1, 2) == model == Ising(3, {(1, 0): 0.5})
    assert hash(model) == hash(Ising(3, {(1, 0): 0.5}))
    assert model != model.with_field(0, 0.1)
    with pytest.raises(TypeError):
        model.couplings[0, 2] = 1.0
    with pytest.raises(AttributeError):
        model.nodes = (1, 2, 3)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((0,), "between 1 and"),
        ((10**12,), "between 1 and"),
        (("abc",), "a count or a list"),
        ((["a", "a"],), "2 nodes named 'a'"),
        (([1, "1"],), "2 nodes named '1'"),
        (([0.5],), "text or a whole number"),
        ((2, {(0, 2): 1}), "no node 2"),
        ((2, {(1, 1): 1}), "itself"),
        ((2, {0: 1}), "a pair of nodes"),
        ((2, [(0, 1, 1)]), "must map pairs"),
        ((2, {(0, 1): 1, (1, 0): 2}), "given twice"),
        ((2, {(0, 1): float("nan")}), "finite number"),
        ((2, {(0, 1): "0.5"}), "finite number"),
        ((2, {(0, 1): (1, 0.5)}), r"\(low, high\)"),
        ((2, {(0, 1): (1, 2, 3)}), r"\(low, high\)"),
        ((2, {(0, 1): (np.inf, None)}), "lower bound .* finite number"),
        ((2, {(0, 1): np.inf}), "finite number"),
        ((2, None, [0.1]), "one number for each node"),
        ((2, None, {0: float("inf")}), "finite number"),
    ],
)
def test_a_bad_model_is_refused(arguments, reason):
    with pytest.raises(InputError, match=reason):
        Ising(*arguments)


@given(st.integers(0, 10**6), st.integers(1, 14), st.sampled_from([0.1, 0.2, 0.4]))
def test_structure_matches_networkx(seed, nodes, density):
    network = nx.gnp_random_graph(nodes, density, seed)
    model = Ising.from_networkx(network)
    assert set(model.bridges()) == {tuple(sorted(edge)) for edge in nx.bridges(network)}
    assert set(model.components()) == {tuple(sorted(part)) for part in nx.connected_components(network)}
    assert model.is_forest == nx.is_forest(network)


@pytest.mark.parametrize("model", [MIXED, Ising(3), fitted()])
def test_round_trips(model, tmp_path):
    model.save(tmp_path / "model.json")
    assert Ising.load(tmp_path / "model.json") == model
    assert pickle.loads(pickle.dumps(model)) == copy.deepcopy(model) == model


def test_a_bound_may_have_an_open_end():
    model = Ising(4, {(0, 1): (0.3, None), (1, 2): (-np.inf, -0.3), (2, 3): (None, np.inf)})
    assert list(model.couplings.values()) == [(0.3, np.inf), (-np.inf, -0.3), None]
    assert model.to_dict()["couplings"][:2] == [[0, 1, [0.3, None]], [1, 2, [None, -0.3]]]
    assert Ising.from_dict(model.to_dict()) == Ising.from_networkx(model.to_networkx()) == model


def test_networkx_and_matrices():
    assert Ising.from_networkx(MIXED.to_networkx()) == MIXED
    assert Ising.from_networkx(nx.grid_2d_graph(1, 2)).couplings == {("0,0", "0,1"): None}
    model = Ising(["a", "b", "c"], {("a", "c"): -0.4, ("b", "c"): 1})
    matrix = model.to_matrix()
    assert matrix.tolist() == [[0, 0, -0.4], [0, 0, 1], [-0.4, 1, 0]]
    for form in matrix, np.triu(matrix), np.tril(matrix):
        assert Ising.from_matrix(form, model.nodes) == model
    assert Ising.from_matrix(pd.DataFrame(matrix, columns=model.nodes)) == model
    for wrong, reason in ([[0, 1], [2, 0]], "symmetric"), (np.eye(2), "diagonal"), ([[0, 1]], "square"):
        with pytest.raises(InputError, match=reason):
            Ising.from_matrix(wrong)
    with pytest.raises(InputError, match="undirected"):
        Ising.from_networkx(nx.DiGraph([(0, 1)]))
    with pytest.raises(InputError, match="only bounded"):
        MIXED.to_matrix()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_a_person_wrote(tmp_path, encoding):
    text = '{"nodes": 3, "couplings": [[0, 1, 1], ["2", 1, [0.2, 0.9]]], "fields": {"2": 0.1}}'
    (tmp_path / "model.json").write_text(text, encoding)
    assert Ising.load(tmp_path / "model.json") == Ising(3, {(0, 1): 1, (1, 2): (0.2, 0.9)}, {2: 0.1})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"nodes": 2,\n}', "not a model in JSON.*line [12]"),
        ("[]", "JSON object"),
        ('{"version": 2, "nodes": 2}', "version 2"),
        ('{"nodes": 2, "edges": []}', "no entry 'edges'"),
        ('{"nodes": 2, "couplings": {"0,1": 1}}', "entries such as"),
        ('{"nodes": 2, "couplings": [[0, 1]]}', "entries such as"),
        ('{"nodes": 2, "couplings": [[0, 1, 1], [0, 1, 2]]}', "twice"),
        ('{"nodes": 2, "couplings": [[0, 5, 1]]}', "no node '5'"),
        ('{"nodes": 2, "baseline": {"rows": 4}}', "damaged"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, reason):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match=f"model.json.*{reason}"):
        Ising.load(tmp_path / "model.json")


def test_an_edited_or_derived_model_is_not_watched_by_its_old_rows():
    model = fitted()
    assert model.with_coupling(1, 2, 0.3).baseline is model.without_edge(0, 1).baseline is None
    content = json.loads(json.dumps(model.to_dict()))
    content["couplings"][0] = [1, 0, 0.5]
    assert Ising.from_dict(content) == model
    content["couplings"][0][2] = 0.6
    with pytest.raises(InputError, match="edited after it was fitted"):
        Ising.from_dict(content)
    del content["baseline"]
    assert Ising.from_dict(content) == Ising(3, {(0, 1): 0.6})


def test_a_baseline_keeps_only_its_last_rows():
    spins = np.random.default_rng(0).integers(-1, 2, (MOST_ROWS_KEPT + 5, 2))
    assert np.array_equal(Baseline(len(spins), spins, {}).spins, spins[5:])


def test_building_and_sampling_a_model_loads_nothing_heavy():
    code = "import sys, isingwatch as iw; iw.Ising(1000).sample(3, 0); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"networkx", "scipy", "numba"} & set(loaded.split())
