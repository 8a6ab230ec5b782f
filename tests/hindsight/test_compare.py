from itertools import combinations

import numeric_scenarios as laws
import numpy as np
import pandas as pd
import pytest

import isingwatch as iw

LINK = [(("b", "e"), "added")]


def told(comparison):
    return [(change.nodes, change.kind) for change in comparison]


def test_what_differs_is_ranked_and_has_no_echoes(table):
    found = iw.compare(table[:400], table[800:])
    assert told(found) == [(("a",), "shifted"), *LINK]
    assert 0 < found[0].p_value < found[1].p_value < 0.05
    assert found[1].after == pytest.approx(table["b"][800:].corr(table["e"][800:]), abs=0.01)
    assert found.after.network.has_edge("b", "e")
    assert not found.before.network.has_edge("b", "e")
    assert found.to_frame()["nodes"].tolist() == [("a",), ("b", "e")]


def test_a_comparison_shows_itself(table, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    found = iw.compare(table[:800].rename(columns={"e": "<i>$e_"}), at=400, report=tmp_path / "page.html")
    assert "&lt;i&gt;$e_" in found._repr_html_()
    assert "1 difference" in (tmp_path / "page.html").read_text()
    figure = found.plot()
    figure.savefig(tmp_path / "figure.png")
    assert [axes.get_title() for axes in figure.axes[:3]] == ["before", "after", "difference"]
    pyplot.close(figure)


@pytest.mark.parametrize(
    "parts",
    [
        {"ranges": [(None, 400), slice(400, 800)]},
        {
            "ranges": [
                ("2024-01-01", "2024-01-17 16:00"),
                (pd.Timestamp("2024-01-17 16:00"), "3 Feb 2024 08:00"),
            ]
        },
        {"condition": ("state", "Rest", "task")},
    ],
)
def test_ways_to_part_one_table(table, parts):
    states = {"state": np.repeat(["rest", "task", "other"], 400)} if "condition" in parts else {}
    found = iw.compare(table.assign(**states), **parts)
    assert told(found) == LINK
    assert [regime.stop - regime.start for regime in found.regimes] == [400, 400]
    assert found.after.start_time == "2024-01-17T16:00:00"


def test_columns_and_categories_are_matched_by_name(table):
    status = np.random.default_rng(1).choice(["idle", "run", "boost"], 400)
    before = table[:400].assign(status=status, extra=status == "run")
    after = table[400:800].assign(status=np.append("fault", np.roll(status, 1)[1:])).iloc[:, ::-1]
    found = iw.compare(before, after)
    assert told(found) == LINK
    assert "Left out (on one side only): extra." in found.notes


def test_a_second_table_may_start_anywhere_in_the_cycle():
    rows = np.arange(1500)[:, None]
    table = np.random.default_rng(2).normal(size=(1500, 4)) + 4 * np.sin(2 * np.pi * rows / 48 + np.arange(4))
    table[700:, 2] += 1
    assert told(iw.compare(table[:700], table[719:], period=48)) == [((2,), "shifted")]


@pytest.mark.usefixtures("no_near_misses")
def test_steady_laws_do_not_differ():
    tables = [law(np.random.default_rng(2), 2400)[:, :10] for law in laws.STEADY.values()]
    # Of 17 runs at 5%, four or more would report something once in a hundred times.
    assert sum(bool(iw.compare(table[:1200], table[1200:])) for table in tables) <= 3


@pytest.mark.parametrize("rise", [1, 200])
def test_a_side_with_a_change_of_its_own_still_differs(rise):
    """It comes at once, or slowly and then rings."""
    before, after = np.random.default_rng(0).normal(size=(2, 960, 6))
    later = np.arange(-160, 800)
    after[:, 3] += 7 * np.clip(later / rise, 0, 1) * (1 + 0.3 * (rise > 1) * np.sin(later / 25))
    assert told(iw.compare(before, after)) == [((3,), "shifted")]


def test_both_sides_may_have_a_change_of_their_own():
    before, after = np.random.default_rng(0).normal(size=(2, 600, 3))
    before[400:, 0] += 5
    after[150:, 0] += 5
    assert told(iw.compare(before, after)) == [((0,), "shifted")]


def test_every_feature_has_its_effect_and_its_chances(table):
    frame = iw.compare(table[:400], table[800:]).tested()
    assert frame[["feature", "nodes"]].iloc[0].tolist() == ["level", ("a",)]
    assert frame["effect"][0] == pytest.approx(table["a"][800:].mean() - table["a"][:400].mean())
    assert frame["low"][0] < 3 < frame["high"][0]
    links = frame[(frame["feature"] == "link") & (frame["lag"] == 0)]
    assert sorted(set(links["nodes"])) == list(combinations("abcde", 2))
    assert (links["nodes"].iloc[0], links["q_value"].iloc[0] < 0.001) == (("b", "e"), True)
    assert not frame.duplicated(["feature", "nodes", "lag", "view"]).any()
    assert (frame["q_value"] >= frame["p_value"]).all()
    assert (frame["p_value"][frame["low"] * frame["high"] > 0] < 0.0501).all()


@pytest.mark.parametrize("most", [500, 10])
def test_features_that_do_not_differ_have_even_chances(most, monkeypatch):
    monkeypatch.setattr("isingwatch.hindsight.comparing.MOST_WEIGHED", most)
    found = iw.compare(*np.random.default_rng(0).normal(size=(2, 500, 10)))
    frame = found.tested()
    assert 0.01 < (frame["p_value"] < 0.05).mean() < 0.05 + 3 * (0.05 / len(frame)) ** 0.5
    assert frame["q_value"].min() > 0.05
    assert (found, found.candidate.reason, found.after.state) == ([], "chance", 0)
    assert 0.2 < found.sensitivity.link < 0.4


def test_a_swing_is_named_as_one():
    found = iw.compare(np.random.default_rng(1).normal(size=(2000, 1)).cumsum(axis=0), at=1000)
    assert (found, found.sensitivity.link) == ([], None)
    assert "four times in five" in found.notes[0]


def test_real_periods_that_differ(real_data):
    for fault, column in (("fault04", "XMV10"), ("fault07", "XMV4")):
        found = iw.compare(*(real_data / "plant" / f"{name}.csv.gz" for name in ("normal", fault)))
        assert ((column,), "shifted") in told(found)
    # This needs the ranks of the network's features: a few wild days would otherwise hide the rest.
    years = [("2019-01-01", "2020-01-01"), ("2020-01-01", "2021-01-01")]
    found = iw.compare(real_data / "stocks_20" / "sp500_dataset.csv.gz", ranges=years)
    assert ((), "strengthened") in told(found)


def test_a_wide_market_tightens_in_its_last_hundred_days(real_data):
    found = iw.compare(real_data / "stocks_452" / "prices.csv.gz", at=1158)
    assert told(found) == [(("ETFC",), "noisier"), ((), "strengthened")]


def test_the_whole_network_is_one_difference():
    table = laws.table(laws.market, np.random.default_rng(0), 1000, 2000)
    (change,) = iw.compare(table[:1000], table[1000:])
    assert (change.nodes, change.kind) == ((), "strengthened")
    assert (change.before, change.after) == pytest.approx((0.2, 0.5), abs=0.07)


def trials(random, count, link):
    """Each has levels, a gain and a link of its own, so that its rows are far from independent."""
    values = random.normal(size=(count, 60, 5))
    values[..., 1] += random.normal(link, 0.3, (count, 1)) * values[..., 0]
    return values * random.lognormal(0, 0.2, (count, 1, 5)) + random.normal(size=(count, 1, 5))


@pytest.mark.usefixtures("no_near_misses")
def test_trials_are_the_independent_units():
    random = np.random.default_rng(3)
    # Of 20 runs at 5%, five or more would report something three times in a thousand.
    assert sum(bool(iw.compare(trials(random, 15, 0), trials(random, 15, 0))) for _ in range(20)) <= 4
    before, after = trials(random, 25, 0), trials(random, 25, 1)
    found = iw.compare(before, after)
    assert found[0].nodes == (0, 1)

    frame = pd.DataFrame(np.vstack([before, after]).reshape(-1, 5))
    frame = frame.assign(trial=np.arange(3000) // 60, task=np.arange(3000) >= 1500)
    assert iw.compare(frame, condition=("task", False, True), trial="trial") == found
    both = pd.concat([frame.assign(person=name) for name in "pq"])
    each = iw.compare(both, condition="task", trial="trial", by="person").of("q")
    assert each[0].p_value == pytest.approx(2 * found[0].p_value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a second table"),
        ({"at": 5}, "the first has 5"),
        ({"at": "soon"}, "such as 2024-01-01"),
        ({"ranges": [(0, 500), (400, None)]}, "overlap"),
        ({"ranges": (0, 500)}, "two pairs"),
        ({"condition": ("half", 0, 7)}, "which has 0, 1"),
        ({"condition": "half", "trial": "third"}, "at least 3 trials"),
        ({"after": np.ones((4, 50, 5))}, "trials on both sides"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(iw.InputError, match=message):
        iw.compare(table.assign(half=np.arange(1200) // 600, third=np.arange(1200) // 400), **options)
