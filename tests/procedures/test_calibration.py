"""Thresholds keep their promise. The long simulations are in benchmarks/procedure_false_alarms.py."""

import json
import math

import numpy as np
import pytest
from procedure_cases import BOUNDED, CASES, FOREST, chains, with_every_coupling
from typer.testing import CliRunner

import isingwatch as iw
from isingwatch.cli.main import app


@pytest.mark.parametrize(
    "name",
    [
        "Beta mixture, 20 unlinked nodes",
        "Beta mixture, two chains of 10 at 2.5",
        "Any change, loops and fields",
        "Up to 2 edges",
        "Known change of two parameters",
        "Removed, fewest pairs",
        "Mei, weakest weights",
    ],
)
@pytest.mark.long
def test_reported_arl_is_what_plain_simulation_finds(name):
    case = CASES[name]
    result = iw.calibrate(case.model, arl=1000, **case.settings)
    found = iw.simulate_run_lengths(case.model, law=case.law, runs=150, arl=1000, **case.settings)
    assert result.guaranteed_arl < 1000 <= result.arl
    assert abs(found.mean - result.arl) < 3 * math.hypot(found.standard_error, result.standard_error)
    assert result.lower_bound == (case.law is not None)


def test_the_monitor_uses_the_calibrated_threshold():
    monitor = iw.Monitor(FOREST, look_for="removed", arl=1e9)
    monitor.update(FOREST.sample(1, 0))
    assert monitor.evidence()[1] == iw.calibrate(FOREST, look_for="removed", arl=1e9).threshold


def test_the_arl_of_the_glr_jumps_where_a_run_of_19_stops_alarming():
    below, above = (
        iw.calibrate(iw.Ising(20), look_for="added", rule="glr", threshold=19 * math.log(2) + shift).arl
        for shift in (-0.001, 0.001)
    )
    assert [below, above] == pytest.approx([1721, 2575], rel=0.1)


def test_strong_couplings_lower_the_threshold_only_if_they_are_known():
    strong = chains(2, 10, 2.5)
    known, unknown = (
        iw.calibrate(model, look_for="added", arl=1000)
        for model in (strong, with_every_coupling(strong, None))
    )
    assert known.threshold < unknown.threshold - 2
    assert (known.lower_bound, unknown.lower_bound) == (False, True)


def test_missing_cells_do_not_break_the_promise_of_strong_couplings():
    strong = chains(2, 10, 2.5)

    def gappy(rng, rows):
        return np.where(rng.random((rows, 20)) < 0.1, np.nan, strong.sample(rows, rng))

    found = iw.simulate_run_lengths(strong, law=gappy, look_for="added", arl=1000, runs=30)
    assert found.mean - 2 * found.standard_error > 900


def test_stronger_weights_than_the_bound_only_lengthen_the_arl():
    found = iw.simulate_run_lengths(BOUNDED, law=FOREST, look_for="removed", arl=300, runs=40)
    assert found.mean - 2 * found.standard_error > 300


def test_expected_delay_is_what_simulation_finds():
    model = iw.Ising(6)
    result = iw.calibrate(model, look_for="added", arl=1e5, change=-0.4)
    found = iw.simulate_run_lengths(
        model, model.with_coupling(1, 4, -0.4), look_for="added", arl=1e5, runs=200
    )
    assert abs(found.mean - result.delay) < 3.5 * found.standard_error
    assert iw.calibrate(model, change=0.001).delay == math.inf


def test_simulation_depends_on_the_seed_alone_and_counts_cut_runs():
    options = {"look_for": "added", "arl": 600, "runs": 30, "longest": 500}
    one, two = (iw.simulate_run_lengths(iw.Ising(4), threads=threads, **options) for threads in (1, 2))
    assert np.array_equal(one.lengths, two.lengths)
    assert 0 < one.censored < 30
    assert one.mean == one.lengths.sum() / (30 - one.censored)


def test_simulation_takes_a_monitor_with_no_model(capsys):
    def tied(rng, rows):
        return np.repeat(rng.normal(size=(rows, 2)), 2, axis=1)

    found = iw.simulate_run_lengths(
        None, tied, law=lambda rng, rows: rng.normal(size=(rows, 4)), train=200, runs=5, progress=True
    )
    assert 5 < found.mean < 60
    assert "Simulating" in capsys.readouterr().err


def test_command(tmp_path):
    BOUNDED.save(tmp_path / "model.json")
    arguments = ["calibrate", str(tmp_path / "model.json"), "--look-for", "removed", "--arl", "1000"]
    printed = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert printed == iw.calibrate(BOUNDED, look_for="removed", arl=1000).to_dict()
    assert "a lower bound" in CliRunner().invoke(app, arguments).stdout
