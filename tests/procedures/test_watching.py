"""What a user of a known model sees: alarms, explanations, going on, saving and refusals."""

import json
import pickle
from itertools import pairwise

import numpy as np
import pytest
from procedure_cases import BOUNDED, FOREST, LOOPY, chains, with_every_coupling

import isingwatch as iw

STRUCTURE = with_every_coupling(FOREST, None)
JOINED, CUT = FOREST.with_coupling(2, 3, 1.0), FOREST.without_edge(4, 5)
DENSE = iw.Ising(20, {(a, b): 0.03 for a in range(20) for b in range(a)})
ADDED, REMOVED = {"look_for": "added"}, {"look_for": "removed"}

# The model given, the settings, and the true laws before and after.
WAYS = {
    "any": (FOREST, {}, FOREST, CUT),
    "any added": (FOREST, {}, FOREST, JOINED),
    "any with fields": (LOOPY, {}, LOOPY, LOOPY.with_coupling(0, 4, -1.0)),
    "any bounded": (BOUNDED, {}, FOREST, CUT),
    "any structure": (STRUCTURE, {}, FOREST, CUT),
    "any by runs": (FOREST, {"rule": "run"}, FOREST, CUT),
    "any several": (FOREST, {"max_edges": 2}, FOREST, JOINED),
    "too dense to solve": (DENSE, {}, DENSE, DENSE.with_coupling(2, 3, 1.0)),
    "added": (STRUCTURE, ADDED, FOREST, JOINED),
    "added in loops": (LOOPY, ADDED | {"rule": "glr"}, LOOPY, LOOPY.with_coupling(0, 4, -1.0)),
    "fixed window": (FOREST, ADDED | {"rule": "window"}, FOREST, JOINED),
    "added of known size": (FOREST, {"rule": "cusum", "clamp": 1.0}, FOREST, JOINED),
    "centres": (FOREST, {"representatives": "centres"}, FOREST, JOINED),
    "removed": (FOREST, REMOVED, FOREST, CUT),
    "removed in loops": (LOOPY, REMOVED, LOOPY, LOOPY.without_edge(0, 2)),
    "removed structure": (STRUCTURE, REMOVED, FOREST, CUT),
    "mei": (BOUNDED, REMOVED, FOREST, CUT),
    "least favourable": (BOUNDED, {"rule": "least-favourable"}, FOREST, CUT),
    "fewest": (BOUNDED, {"representatives": "fewest"}, FOREST, CUT),
    "known change": (FOREST, {"after": JOINED.without_edge(4, 5)}, FOREST, JOINED.without_edge(4, 5)),
}


def table_of(*stretches, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    table = np.vstack([law.sample(rows, rng) for law, rows in stretches]).astype(float)
    table[rng.random(table.shape) < missing] = np.nan
    return table


@pytest.mark.parametrize("name", WAYS)
def test_one_change_gives_one_alarm_however_the_rows_come(name):
    model, settings, before, after = WAYS[name]
    table = table_of((before, 800), (after, 1200), missing=0.03)
    [alarm] = iw.watch(table, model, arl=1e6, **settings)
    assert 800 <= alarm.row < 1500
    assert alarm.change_interval[0] <= alarm.change_row <= alarm.change_interval[1] <= alarm.row
    assert abs(alarm.change_row - 800) < 250
    json.dumps(alarm.to_dict(), allow_nan=False)

    monitor, alarms = iw.Monitor(model, arl=1e6, **settings), []
    cuts = [0, 1, 300, *range(alarm.row - 20, alarm.row + 20), 1700, 2000]
    for start, stop in pairwise(cuts):
        alarms += monitor.update(table[start:stop])
        if stop in (300, alarm.row - 3, alarm.row + 1, 1700):
            monitor = pickle.loads(pickle.dumps(monitor))
    assert alarms == [alarm]
    assert monitor.evidence() == iw.watch(table, model, arl=1e6, **settings).monitor.evidence()


def test_it_goes_on_through_every_kind_of_change():
    laws = [chains(4, 4, 0.8)]
    laws.append(laws[-1].with_coupling(3, 4, 0.7))
    laws.append(laws[-1].without_edge(9, 10))
    laws.append(laws[-1].with_coupling(13, 14, -0.8))
    laws.append(laws[-1].without_edge(3, 4))
    alarms = iw.watch(table_of(*[(law, 1000) for law in laws]), laws[0], arl=1e6)
    assert [(alarm.row // 1000, alarm.changes[0].nodes) for alarm in alarms] == [
        (1, (3, 4)),
        (2, (9, 10)),
        (3, (13, 14)),
        (4, (3, 4)),
    ]
    assert [alarm.changes[0].kind for alarm in alarms] == ["added", "removed", "flipped", "removed"]


def test_a_field_that_moves_is_a_shift_of_its_node():
    model = iw.Ising(["a", "b", "c"], {("a", "b"): 0.3})
    [alarm] = iw.watch(table_of((model, 300), (model.with_field("c", 0.8), 1500)), model, arl=1e6)
    assert (alarm.scope, alarm.changes[0].nodes, alarm.changes[0].kind) == ("node", ("c",), "shifted")
    assert alarm.changes[0].before == 0.5 < alarm.changes[0].after


def test_representatives_need_only_their_columns_and_name_no_edge():
    table = table_of((FOREST, 200), (JOINED, 1500))
    rows = [dict(zip([1, 4, 7], row, strict=True)) for row in table[:, [1, 4, 7]].tolist()]
    monitor = iw.Monitor(FOREST, representatives="centres", arl=1e6)
    [alarm] = [alarm for row in rows for alarm in monitor.update(row)]
    assert alarm.changes[0].components == ((0, 1, 2), (3, 4, 5))
    [alarm] = iw.watch(table_of((FOREST, 200), (CUT, 1500)), FOREST, representatives="fewest", arl=1e6)
    assert alarm.changes[0].path == (3, 4, 5)


def test_a_learned_path_is_named_as_a_path():
    table = table_of((FOREST, 700), (CUT, 1500))
    [alarm] = iw.watch(table, STRUCTURE, representatives="fewest", arl=1e6)
    assert alarm.changes[0].path == (3, 4, 5)


def test_changes_that_come_together_give_one_alarm():
    model = chains(6, 5, 0.8)
    loose = model.without_edge(11, 12).without_edge(12, 13)
    [alarm] = iw.watch(table_of((model, 300), (loose, 1000)), model, arl=1e6)
    assert (alarm.scope, alarm.changes[0].nodes) == ("node", (12,))
    [alarm] = iw.watch(table_of((model, 300), (chains(6, 5, 0.3), 1000)), model, arl=1e6)
    assert alarm.scope == "network"


def test_paths_that_share_the_lost_edge_raise_one_alarm():
    tree = iw.Ising(6, dict.fromkeys([(0, 2), (1, 2), (2, 3), (3, 4), (3, 5)], 1.2))
    table = table_of((tree, 200), (tree.without_edge(2, 3), 2500))
    [alarm] = iw.watch(table, tree, representatives="centre-to-leaf", arl=1e6)
    assert {2, 3} <= set(alarm.changes[0].path)


def test_a_silent_column_is_reported():
    table = table_of((FOREST, 4200))
    table[900:2500, 4] = np.nan
    monitor = iw.Monitor(FOREST, threshold=40)
    assert not monitor.update(table)
    assert [(note.row, note.text[:14]) for note in monitor.take_notes()] == [
        (2047, "4: went silent"),
        (3071, "4: working aga"),
    ]


def test_a_cluster_gives_the_same_alarms():
    distributed = pytest.importorskip("distributed")
    model = iw.Ising(300)
    table = table_of((model, 1500), (model.with_coupling(7, 280, 0.6), 500), missing=0.01)
    with distributed.Client(
        n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as client:
        with distributed.get_task_stream(client) as stream:
            alarms = iw.watch(table, model, arl=1e7, scheduler=client)
        assert stream.data
    assert list(alarms) == list(iw.watch(table, model, arl=1e7))
    assert alarms[0].changes[0].nodes == (7, 280)


TRIANGLE = iw.Ising(3, dict.fromkeys([(0, 1), (1, 2), (0, 2)], (0.5, 1.0)))


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        (FOREST.with_field(0, 0.2), {"representatives": "centres"}, "no fields, and node 0"),
        (FOREST.with_field(0, 0.2), {"rule": "run"}, "no fields"),
        (BOUNDED.with_field(0, 0.2), {"rule": "mei"}, "no fields"),
        (TRIANGLE, {"rule": "mei"}, "cycle"),
        (TRIANGLE, ADDED, "linked already"),
        (iw.Ising(2, {(0, 1): (-0.1, 1)}), REMOVED, "include zero"),
        (with_every_coupling(chains(1, 4, 1), None), ADDED, "two components"),
        (STRUCTURE, {"rule": "mei"}, "needs bounds"),
        (BOUNDED, {"rule": "cusum"}, "exact weights"),
        (iw.Ising(4), REMOVED, "no edge"),
        (iw.Ising(4), ADDED | {"rule": "cusum"}, "size of an added edge"),
        (FOREST, {"rule": "sprt"}, "give a threshold"),
        (FOREST, {"exact_edges": 3}, "at most 2"),
        (FOREST, {"rule": "window", "window": 10, "threshold": 8}, "never reach"),
        (FOREST, ADDED | {"rule": "glr", "window": 10}, "too short"),
        (FOREST, {"window": 70_000}, "at most 65,536"),
        (FOREST, {"after": FOREST}, "no change"),
        (FOREST, {"after": iw.Ising(3)}, "same nodes"),
        (FOREST, {"after": FOREST.with_coupling(0, 8, None)}, "size of the change"),
        (FOREST, {"delay_budget": 10, "rule": "glr"}, "Mei"),
        (FOREST, REMOVED | {"representatives": "centres"}, "only for added"),
        (
            with_every_coupling(chains(1, 12, 1), (0.3, 1)),
            {"representatives": "fewest", "arl": 1e6},
            "delay budget",
        ),
        (chains(1, 200_000, 0.5), {}, "GiB"),
    ],
)
def test_refusals_give_the_reason(model, settings, reason):
    with pytest.raises(iw.InputError, match=reason):
        iw.Monitor(model, **settings)


def test_a_fitted_model_is_not_taken_as_exact():
    with pytest.raises(iw.InputError, match="fitted"):
        iw.Monitor(iw.fit(FOREST.sample(500, 0)), representatives="centres")


@pytest.mark.parametrize("coupling", [0.5, None])
def test_a_trace_of_several_rules_is_the_evidence_after_each_row(coupling):
    true = iw.Ising(5, {(0, 1): 0.5, (1, 2): 0.5})
    table = np.vstack([true.sample(450, 1), true.with_coupling(3, 4, 1.0).sample(250, 2)])
    model = iw.Ising(5, {(0, 1): coupling, (1, 2): coupling})
    settings = {"train": 100} if coupling is None else {"look_for": "added"}
    monitor, expected = iw.Monitor(model, **settings), []
    for row in table:
        alarms = monitor.update(row)
        expected.append(alarms[0].statistic if alarms else (monitor.evidence() or [np.nan])[0])
    found = iw.watch(table, model, trace=True, **settings)
    assert len(found) > 0
    assert found.statistics == pytest.approx(expected, abs=1e-9, nan_ok=True)
