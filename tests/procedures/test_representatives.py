"""The user's own nodes and pairs, in watch, calibrate, plan and the commands."""

import json
import math
import shlex

import numpy as np
import pytest
from procedure_cases import BOUNDED, FOREST
from typer.testing import CliRunner

import isingwatch as iw
from isingwatch.cli.main import app

JOINED, CUT = FOREST.with_coupling(2, 3, 1.0), FOREST.without_edge(4, 5)


def changing(after):
    return np.vstack([FOREST.sample(200, 0), after.sample(1200, 1)])


@pytest.mark.parametrize(
    ("method", "own", "model", "after"),
    [("centres", np.array([7, 1, 4]), FOREST, JOINED), ("fewest", [[5, 3], (0, 2), "6:8"], BOUNDED, CUT)],
)
def test_naming_what_a_method_chooses_is_the_same(method, own, model, after):
    alarms = iw.watch(changing(after), model, representatives=own)
    assert alarms
    assert alarms == iw.watch(changing(after), model, representatives=method)
    assert iw.calibrate(model, representatives=own) == iw.calibrate(model, representatives=method)


def test_only_the_given_columns_are_needed():
    table = changing(JOINED)
    [alarm] = iw.watch(
        {node: table[:, node] for node in (2, 3, 6)}, FOREST, representatives=[2, 3, 6], arl=1e6
    )
    assert (alarm.changes[0].nodes, alarm.changes[0].components) == ((2, 3), ((0, 1, 2), (3, 4, 5)))


def test_a_component_may_have_several_and_what_is_left_out_is_said():
    monitor = iw.Monitor(FOREST, representatives=[0, 2, 3], arl=1e6)
    assert monitor.describe()[0].startswith("Watching 2 pairs")
    assert "component of 6," in monitor.describe()[-1]
    assert len(monitor.update(changing(JOINED)[:, [0, 2, 3]])) == 1
    assert (
        "covers 0 - 1, 1 - 2, 7 - 8," in iw.Monitor(FOREST, representatives=[(3, 5), (6, 7)]).describe()[-1]
    )
    assert iw.plan(FOREST, representatives=[0, 3]).option("given").delay == math.inf
    assert iw.plan(FOREST, representatives=[(3, 5)]).option("given").delay == math.inf


@pytest.mark.parametrize(
    ("own", "method"),
    [([0, 4, 6], "centres"), ([(0, 2), (0, 1), (3, 4), (4, 5), (6, 7), (7, 8)], "centre-to-leaf")],
)
def test_the_plan_gives_their_true_delay_and_it_is_worse_than_the_methods(own, method):
    plan = iw.plan(FOREST, representatives=own, change=1.0)
    option = plan.option("given")
    changed = FOREST.with_coupling(*option.hardest, float(option.look_for == "added"))
    found = iw.simulate_run_lengths(FOREST, changed, runs=100, **option.settings)
    assert found.mean == pytest.approx(option.delay, abs=3.5 * found.standard_error)
    assert option.delay > 1.5 * plan.option(method).delay


def test_the_command_follows_a_plan_and_resumes(tmp_path):
    names = [f"host {node}:cpu" for node in range(9)]
    model = iw.Ising(names, {(names[a], names[b]): value for (a, b), value in FOREST.edges.items()})
    model.save(path := tmp_path / "model.json")
    pairs = [f"{names[node]}:{names[node + 2]}" for node in (0, 3, 6)]
    printed = CliRunner().invoke(app, ["plan", str(path), "--representatives", ",".join(pairs)]).stdout
    flags = shlex.split(printed.split("given: watch with")[1].splitlines()[0])
    np.savetxt(tmp_path / "table.csv", changing(CUT), "%d", ",", header=",".join(names), comments="")
    watch = ["watch", str(tmp_path / "table.csv"), "--model", str(path), "--state", str(tmp_path / "state")]
    alarm = json.loads(CliRunner().invoke(app, [*watch, *flags, "--json"]).stdout.splitlines()[0])
    assert alarm["changes"][0]["path"] == names[3:6]
    assert CliRunner().invoke(app, [*watch, *flags[:-1], ",".join(pairs[::-1])]).exit_code == 0
    assert CliRunner().invoke(app, [*watch, *flags[:-1], pairs[0]]).exit_code != 0


@pytest.mark.parametrize(
    ("own", "settings", "reason"),
    [
        ([], {}, "must list nodes"),
        ([1, (3, 4)], {}, "must list nodes"),
        ([(0, 1, 2)], {}, "must list nodes"),
        (4, {}, "a list of nodes"),
        ([1.5, 4], {}, "not of 1.5"),
        ([1, 99], {}, "names 99"),
        ([1, 4, "1"], {}, "1 more than once"),
        ([0, 2], {}, "two components at least"),
        ([0, 4], {"exact_edges": 2}, "at most 1"),
        ([(0, 4)], {}, "0 and 4 are not"),
        ([(1, 1)], {}, "1 and 1 are not"),
        ([1, 4], {"look_for": "removed"}, "give pairs"),
        ([(0, 2)], {"look_for": "added"}, "give single nodes"),
    ],
)
def test_refusals(own, settings, reason):
    with pytest.raises(iw.InputError, match=reason):
        iw.Monitor(FOREST, representatives=own, **settings)
