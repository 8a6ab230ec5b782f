import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import isingwatch as iw
from isingwatch.cli.main import app

MODEL = iw.Ising(["a", "b", "c", "d"], {("a", "b"): 0.8})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("model.json")


def run(line, *more):
    result = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_refused(line, reason):
    result = CliRunner().invoke(app, line.split())
    assert (result.exit_code, reason in result.output) == (2, True), result.output


def test_simulate_changes_the_law_at_the_rows_given():
    iw.Ising(["d", "c", "b", "a"], {("a", "d"): -30}).save("other.json")
    changes = "--change 300:other.json --change 100:c,d=30 --change 200:c=-30 --change 200:b,a=0"
    table = pd.read_csv(io.StringIO(run(f"simulate model.json --rows 400 {changes}")))
    assert table.shape == (400, 4)
    assert set(np.unique(table)) == {-1, 1}
    stretches = [table[start : start + 100] for start in range(0, 400, 100)]
    assert [(rows.c == rows.d).all() for rows in stretches] == [False, True, True, False]
    assert [(rows.c == -1).all() for rows in stretches] == [False, False, True, False]
    assert [(rows.a == -rows.d).all() for rows in stretches] == [False, False, False, True]
    assert [(rows.a == rows.b).mean() > 0.67 for rows in stretches] == [True, True, False, False]


def test_simulate_is_seeded_and_agrees_with_sample():
    run("simulate model.json --rows 50 --seed 7 -o table.csv.gz")
    assert np.array_equal(pd.read_csv("table.csv.gz"), MODEL.sample(50, 7))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--change a,b=1", "ROW:A,B"),
        ("--change 2000:a,b=1", "after the last"),
        ("--change 5:a,z=1", "no node 'z'"),
        ("--change 5:a,c=0", "no edge"),
        ("--change 5:a,b=big", "end in a number"),
        ("--change 5:a,b,c=1", "one node or two"),
        ("--change 5:absent.json", "cannot read"),
        ("--rows 0", "at least 1"),
        ("-o table.xlsx", "written as CSV"),
    ],
)
def test_simulate_refuses_before_it_writes(options, reason, tmp_path):
    assert_refused(f"simulate model.json -o table.csv {options}", reason)
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize("nodes", [[0, 1, 2], ["=1+1", "x,y", "é"]])
def test_a_simulated_table_is_watched_on_a_budget_whatever_its_names(nodes):
    iw.Ising(nodes).save("named.json")
    change = f'500:"{nodes[0]}","{nodes[1]}"=1'
    assert not run("simulate named.json").startswith("=")
    run("simulate named.json -o table.csv --change", change)
    [line] = run("watch table.csv --model named.json --budget 2 --arl 1e6 --json").splitlines()
    assert json.loads(line)["changes"][0]["nodes"] == nodes[:2]


@pytest.mark.parametrize("structure", ["forest", "loopy"])
def test_fit_then_watch(structure):
    run("simulate model.json -o old.csv")
    run("simulate model.json -o new.csv --seed 1 --rows 500 --change 100:a,b=0")
    run(f"fit old.csv --structure {structure} -o fitted.json")
    fitted = iw.Ising.load("fitted.json")
    assert fitted == iw.Ising.from_dict(json.loads(run(f"fit old.csv --structure {structure}")))
    assert list(fitted.couplings) == [("a", "b")]
    [line] = run("watch new.csv --model fitted.json --json").splitlines()
    assert json.loads(line)["changes"][0]["nodes"] == ["a", "b"]
    assert_refused("fit old.csv -o old.csv", "overwrite")


def test_plan_prints_a_table_or_json():
    assert "nodes: a, c, d" in run("plan model.json")
    options = json.loads(run("plan model.json --look-for added --budget 2 --json"))["options"]
    assert [option["observation"] for option in options] == ["fixed", "active", "full"]
