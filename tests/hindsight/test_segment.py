import json
import pickle

import annotated
import hindsight_cases as cases
import numeric_scenarios as laws
import numpy as np
import pandas as pd
import pytest
from steady_laws import remembered

import isingwatch as iw


@pytest.fixture(scope="module")
def history(table):
    return iw.segment(table)


def test_each_change_has_its_date_its_story_and_its_chance(history, table):
    link, level = history.changes
    assert (link.scope, link.changes[0].nodes, link.changes[0].kind) == ("edge", ("b", "e"), "added")
    assert link.change_interval[0] <= 400 <= link.change_interval[1] < link.change_interval[0] + 60
    assert (level.change_row, level.suspects, level.changes[0].kind) == (800, ("a",), "shifted")
    assert level.changes[0].after - level.changes[0].before == pytest.approx(3, abs=0.3)
    assert level.change_time == table["time"][800].isoformat()
    assert 0 < level.p_value < link.p_value < 0.05
    assert json.loads(json.dumps(link.to_dict()))["changes"][0]["nodes"] == ["b", "e"]


def test_regimes_have_their_correlations_and_direct_links(history, table):
    assert [regime.start for regime in history.regimes] == [0, *history.change_rows]
    assert [regime.stop for regime in history.regimes] == [*history.change_rows, len(table)]
    first, second, _ = history.regimes
    pd.testing.assert_frame_equal(second.correlation, table.iloc[second.start : second.stop, 1:].corr())
    assert sorted(first.network.edges) == [("a", "b"), ("b", "c")]
    assert sorted(second.network.edges) == [("a", "b"), ("b", "c"), ("b", "e")]
    assert second.to_frame().iloc[0].tolist()[:2] == ["b", "e"]
    assert (first.start_time, second.stop_time) == ("2024-01-01", table["time"][799].isoformat())


def test_a_history_shows_itself(table, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    history = iw.segment(table.rename(columns={"e": "<i>$e_"}), report=tmp_path / "page.html")
    assert history.to_frame()["kind"].tolist() == ["added", "shifted"]
    assert "&lt;i&gt;$e_" in history._repr_html_()
    assert "2 changes" in (tmp_path / "page.html").read_text()
    figure = history.plot()
    figure.savefig(tmp_path / "figure.png")
    assert "<i>$e_" in [label.get_text() for label in figure.axes[0].get_yticklabels()]
    pyplot.close(figure)
    assert pickle.loads(pickle.dumps(history)) == history


def test_four_changes_are_dated_and_named_in_either_direction_of_time():
    errors = []
    for seed in range(3):
        table, rows = laws.four_changes(np.random.default_rng(seed))
        history, backwards = iw.segment(table), iw.segment(table[:6:-1])
        assert [change.changes[0].nodes for change in history.changes] == [(7, 14), (3, 4), (7, 14), (1, 19)]
        np.testing.assert_allclose(3000 - np.array(backwards.change_rows[::-1]), history.change_rows, atol=20)
        errors += list(np.abs(np.subtract(history.change_rows, rows)))
    assert np.median(errors) <= 12


@pytest.mark.usefixtures("no_near_misses")
def test_steady_laws_have_no_change():
    tables = [
        law(np.random.default_rng(1), 2100)[:, :10] for name, law in laws.STEADY.items() if name != "modes"
    ]
    # Of 16 runs at 5%, four or more would report something once in a hundred times.
    assert sum(bool(iw.segment(table).changes) for table in tables) <= 3


@pytest.mark.parametrize("name", ["loosened", "slow", "hidden", "offset", "lagged", "curved", "market"])
def test_each_kind_of_change_is_found_and_named(name):
    law, nodes = laws.CHANGES[name]
    (change,) = iw.segment(laws.table(law, np.random.default_rng(0), 800, 1600)).changes
    assert abs(change.change_row - 800) < 60
    assert set(change.changes[0].nodes) == nodes if nodes else change.network.kind == "tightened"
    assert change.changes[0].lag == 2 * (name == "lagged")


@pytest.mark.parametrize(
    "case",
    [
        cases.close_together,
        cases.episode,
        cases.levels,
        cases.short_fault,
        cases.staircase,
        cases.with_gaps,
        cases.with_cycle,
        cases.with_load,
        cases.mixed,
    ],
)
def test_hard_cases(case):
    table, rows, options = case(np.random.default_rng(0))
    np.testing.assert_allclose(iw.segment(table, **options).change_rows, rows, atol=60)


@pytest.mark.parametrize(
    ("case", "states"),
    [
        (cases.eight_steps, [0, 1] * 4 + [0]),
        (cases.two_modes, [0, 1] * 20 + [0]),
        (cases.loud_and_quiet, [0, 1] * 7 + [0]),
        (cases.long_staircase, list(range(31))),
        (cases.staircase, [0, 1, 2, 3, 1, 0, 4, 2]),
        (cases.small_beside_huge, [0, 1, 2]),
        (cases.tiny_series, [0, 1]),
    ],
)
def test_clear_changes_are_told_however_often_they_recur(case, states):
    table, rows, _ = case(np.random.default_rng(1))
    history = iw.segment(table)
    np.testing.assert_allclose(history.change_rows, rows, atol=12)
    assert history.states == states
    assert history.to_frame()["state"].tolist() == states[1:]


def test_steps_with_no_noise_at_all():
    assert iw.segment(20.0 * (np.arange(540)[:, None] // 60 % 2)).change_rows == list(range(60, 540, 60))


@pytest.mark.parametrize(
    ("case", "slopes"),
    [
        (cases.starts_to_climb, [0, 0.01]),
        (cases.ramp, [0, 0.03, 0]),
        (cases.zigzag, [0.05, -0.03, 0.0417, -0.004]),
    ],
)
def test_a_change_of_trend_is_one_change(case, slopes):
    table, rows, _ = case(np.random.default_rng(0))
    history = iw.segment(table)
    np.testing.assert_allclose(history.change_rows, rows, atol=40)
    told = [change.changes[0] for change in history.changes]
    assert {change.measure for change in told} == {"increase"}
    np.testing.assert_allclose([told[0].before, *(change.after for change in told)], slopes, atol=0.002)
    assert len(set(history.states)) == len(slopes)


def test_a_price_that_starts_to_grow_is_told_by_its_relative_steps():
    steps = np.random.default_rng(0).normal(np.repeat([0, 0.006], 500), 0.01)
    history = iw.segment(pd.DataFrame({"price": np.exp(steps.cumsum())}))
    (change,) = history.changes
    row, told = change.change_row, change.changes[0]
    assert (told.measure, abs(row - 500) < 50) == ("increase", True)
    assert (told.before, told.after) == pytest.approx((steps[1:row].mean(), steps[row:].mean()), abs=1e-5)
    assert history.notes == ["Read by relative steps, as prices are (0.01 is 1%): price."]


def test_a_steady_slope_is_no_change_and_a_step_on_it_is_one():
    table, _, _ = cases.step_on_a_slope(np.random.default_rng(0))
    (change,) = iw.segment(table).changes
    assert change.change_row == 600
    assert (change.changes[0].before, change.changes[0].after) == pytest.approx((12, 16), abs=0.4)
    history = iw.segment(table[:600])
    assert (history.changes, history.notes[-1]) == ([], "On a steady slope, which is no change: 0.")


@pytest.mark.usefixtures("no_near_misses")
@pytest.mark.parametrize("rows", [15, 50])
def test_short_walks_have_no_change_and_a_plain_step_is_found(rows):
    random = np.random.default_rng(rows)
    walks = random.normal(size=(60, rows, 1)).cumsum(axis=1)
    # Of 60 runs at 5%, eight or more would report something once in a hundred times.
    assert sum(bool(iw.segment(walk).changes) for walk in walks) <= 7
    steps = random.normal(size=(10, rows, 1)) + 10 * (np.arange(rows) >= rows // 2)[:, None]
    assert sum(iw.segment(step).change_rows == [rows // 2] for step in steps) >= 9


def test_the_strongest_few_are_given_whether_or_not_they_pass(table, history):
    assert iw.segment(table, changes=1).change_rows == [800]
    more = iw.segment(table, changes=4)
    passed = [change for change in more.changes if change.p_value <= 0.05]
    assert [change.p_value for change in passed] == [change.p_value for change in history.changes]
    assert (len(more.changes), len(more.regimes)) == (4, 5)
    assert "4 candidates, of which 2 passed" in more._repr_html_()
    crowded = iw.segment(table[:20], changes=9)
    assert f"room for only {len(crowded.changes)} of the 9" in crowded.notes[-1]


def test_no_change_says_what_would_have_been_found(request):
    tables = np.random.default_rng(0).normal(size=(30, 400, 2))
    history = iw.segment(tables[0])
    assert (history.changes, history.candidate.reason) == ([], "chance")
    assert "four times in five" in history.notes[0]
    assert "strongest candidate" in history.notes[1]
    tables[:, 200:, 0] += history.sensitivity.level
    # Four in five of 30 is 24, with a standard error of 2.2.
    request.getfixturevalue("no_near_misses")
    assert 18 <= sum(bool(iw.segment(table).changes) for table in tables) < 30


def test_no_change_says_why_its_strongest_candidate_is_none():
    random = np.random.default_rng(0)
    step = random.normal(size=(2000, 1)) + (np.arange(2000) >= 900)[:, None]
    change, reason = iw.segment(step, min_change=0.5).candidate
    assert (reason, abs(change.change_row - 900) < 20) == ("small", True)
    assert (
        iw.segment(remembered(random, 2000, 0.99, 1) + random.normal(size=(2000, 1))).sensitivity.level > 0.5
    )


def test_series_that_people_have_marked(real_data):
    scores = annotated.scores(real_data / "annotated")
    assert scores.mean() >= 0.75
    assert scores[["run_log", "well_log"]].min() >= 0.85


@pytest.mark.parametrize(("run", "row"), [("other/4", 663), ("valve1/6", 634)], ids=["wanders", "skewed"])
def test_a_pumps_flow_falls(real_data, run, row):
    """The first needs the laws of a walk. In the second, a missed step skews what the other leaves."""
    history = iw.segment(real_data / "pump" / f"{run}.csv", ignore=["anomaly", "changepoint"])
    assert any(abs(found - row) <= 5 for found in history.change_rows)


def test_rows_count_as_the_users_do_across_a_gap_in_time(table):
    history = iw.segment(table.drop(index=range(100, 300)))
    assert history.changes[1].change_row == history.regimes[2].start == 600
    assert history.changes[1].change_time == table["time"][800].isoformat()


def test_units_share_alpha_and_a_short_one_gets_a_note(table, history):
    fleet = pd.concat([table.assign(unit="x"), table[:350].assign(unit="y"), table[:12].assign(unit="z")])
    found = iw.segment(fleet, by="unit")
    assert [change.unit for change in found.changes] == found.to_frame()["unit"].tolist() == ["x", "x"]
    assert found.changes[0].p_value == pytest.approx(3 * history.changes[0].p_value)
    assert [(regime.start, regime.stop) for regime in found.of("y").regimes] == [(0, 350)]
    assert any(note.startswith("Not examined") and note.endswith("z.") for note in found.notes)


def test_what_is_no_change(table):
    assert [change.scope for change in iw.segment(table, shifts=False).changes] == ["edge"]
    assert [change.scope for change in iw.segment(table, given=["e"]).changes if "e" in change.suspects] == []
    assert iw.segment(table[:400].assign(still=1.0)).notes[-1] == "Left out (constant): still."


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.eye(14), {}, "at least 15 rows"),
        (np.eye(50), {"changes": 0}, "from 1 up"),
        (np.ones((50, 3)), {}, "constant"),
        (np.ones((5, 50, 3)), {}, "3-D"),
        (np.eye(50), {"alpha": 5}, "between 0 and 1"),
        (np.eye(50), {"period": 40}, "twice as many"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(iw.InputError, match=message):
        iw.segment(table, **options)


def test_the_crises_of_2008_and_2020(real_data):
    history = iw.segment(real_data / "stocks_20" / "sp500_dataset.csv.gz")
    months = {change.change_time[:7] for change in history.changes}
    assert "2008-09" in months
    assert months & {"2020-02", "2020-03"}
