"""What the page says, checked against the table itself."""

import base64
import re

import numpy as np
import pytest

import isingwatch as iw
from isingwatch.report import page
from isingwatch.report.sensitivity import reaches


def test_the_network_drawn_is_the_true_one(chains, two_changes, tmp_path, page_data):
    iw.watch(two_changes, arl=1e6, report=tmp_path / "page.html")
    network = page_data(tmp_path / "page.html")["alarms"][0]["pictures"]["network"]
    pairs = {"changed": set(), "context": set(), "rival": set()}
    for link in network["links"]:
        pairs[link["role"]].add(tuple(sorted(int(network["names"][end]) for end in link["ends"])))
    assert pairs["changed"] == {(2, 12)}
    assert pairs["context"] == set(chains().edges)


def test_agreement_is_that_of_the_table(two_changes, tmp_path, page_data):
    rows = np.where(np.random.default_rng(0).random(two_changes.shape) < 0.1, np.nan, two_changes)
    alarm = iw.watch(rows, arl=1e6, report=tmp_path / "page.html")[0]
    pictures = page_data(tmp_path / "page.html")["alarms"][0]["pictures"]
    trace = pictures["changes"][0]["trace"]
    edges = [pictures["start"], alarm.change_row, alarm.row + 1, pictures["stop"]]
    agree = (rows[:, 2] * rows[:, 12] + 1) / 2
    assert trace["levels"] == pytest.approx(
        [np.nanmean(part) for part in np.split(agree, edges)[1:4]], abs=1e-3
    )
    later = rows[edges[2] : edges[3], [2, 12]]
    assert trace["later"] == pytest.approx(
        np.corrcoef(later[~np.isnan(later).any(axis=1)].T)[0, 1], abs=0.006
    )


def test_the_matrix_holds_the_correlations_in_clusters(chains, tmp_path, page_data):
    model, shuffle = chains(40), np.random.default_rng(0).permutation(40)
    rows = np.vstack([model.sample(1000, 0), model.with_coupling(2, 12, 0.6).sample(600, 1)])[:, shuffle]
    [alarm] = iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    data = page_data(tmp_path / "page.html")
    pictures = data["alarms"][0]["pictures"]
    order = [int(data["names"][name]) for name in pictures["matrix"]["order"]]
    cells = np.frombuffer(base64.b64decode(pictures["matrix"]["cells"]), np.int8).reshape(40, 40) / 100
    _, before, after, _ = np.split(rows[:, order], [pictures["start"], alarm.change_row, pictures["stop"]])
    assert np.triu(cells, 1) == pytest.approx(np.triu(np.corrcoef(before.T), 1), abs=0.006)
    assert np.tril(cells, -1) == pytest.approx(np.tril(np.corrcoef(after.T), -1), abs=0.006)
    assert {order[cell] for cell in pictures["matrix"]["marks"][0]} == set(alarm.changes[0].nodes)
    # Eight chains, of which the two that join may interleave.
    assert np.count_nonzero(np.diff(shuffle[order] // 5)) <= 9


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"arl": 2000}, "500 watched rows would give on average at most 0.25 false alarms"),
        ({"threshold": 30}, "no promise on false alarms"),
    ],
)
def test_it_says_how_many_false_alarms_to_expect(two_changes, tmp_path, settings, words):
    assert iw.watch(two_changes[:1000], report=tmp_path / "page.html", **settings) == []
    assert words in (tmp_path / "page.html").read_text()


def linked_rows(random, rate, correlation, rows):
    values = random.random((rows, 6)) < rate
    values[:, 1] = np.where(random.random(rows) < correlation, values[:, 0], values[:, 1])
    return values.astype(float)


@pytest.mark.parametrize(
    ("rate", "missing", "settings"),
    [(0.5, 0, {}), (0.5, 0.3, {}), (0.05, 0, {}), (0.5, 0, {"shifts": False})],
)
def test_the_change_that_it_says_would_be_caught_is_caught(tmp_path, rate, missing, settings):
    random, runs = np.random.default_rng(0), 30

    def watch(correlation, rows, **more):
        table = np.vstack([linked_rows(random, rate, 0, 1500), linked_rows(random, rate, correlation, rows)])
        table[random.random(table.shape) < missing] = np.nan
        return iw.watch(table, arl=1e6, **settings, **more)

    quiet = watch(0, 1000, report=tmp_path / "page.html")
    reach = reaches(quiet.monitor, 500, quiet.monitor.evidence()[1])[-1]
    assert (
        f"within 1,000 rows at a correlation of {reach.correlation:.2f}"
        in (tmp_path / "page.html").read_text()
    )
    caught, half_caught = (
        np.mean([bool(watch(size, reach.rows)) for _ in range(runs)])
        for size in (reach.correlation, reach.correlation / 2)
    )
    assert caught >= 0.9 - 3 * np.sqrt(0.9 * 0.1 / runs)
    assert half_caught < 0.5


def test_with_a_model_the_delay_is_the_calibrated_one(chains, two_changes, tmp_path):
    iw.watch(two_changes[:1000], chains(), look_for="removed", arl=1e6, report=tmp_path / "page.html")
    delay = iw.calibrate(chains(), look_for="removed", arl=1e6).delay
    assert f"about {delay:.0f} rows when the slowest edge" in (tmp_path / "page.html").read_text()


def test_a_million_rows_with_hundreds_of_alarms_stay_small(tmp_path, page_data):
    rows = np.random.default_rng(0).choice(np.int8([-1, 1]), (1_000_000, 3))
    rows[:, 1] = rows[:, 0] * np.where(np.arange(len(rows)) // 4000 % 2, 1, -1)
    table = {
        "time": np.datetime64("2024-01-01T00:00:00") + np.arange(len(rows)),
        **dict(zip("abc", rows.T, strict=True)),
    }
    alarms = iw.watch(table, arl=1e8, report=tmp_path / "page.html")
    listed = page_data(tmp_path / "page.html")["alarms"]
    assert len(listed) == len(alarms) > 200
    assert ["pictures" in entry for entry in listed] == [False] * (len(listed) - 200) + [True] * 200
    assert (tmp_path / "page.html").stat().st_size < 10e6


def test_the_oldest_alarms_give_way_when_the_page_is_full(two_changes, tmp_path, page_data, monkeypatch):
    alarms, path = iw.watch(two_changes, arl=1e6, record=True), tmp_path / "page.html"
    alarms.report(path)
    latest = page_data(path)["alarms"][-1]
    monkeypatch.setattr(page, "_BYTES_FOR_PICTURES", 1.3 * len(page._json(latest["pictures"])))
    alarms.report(path)
    assert ["pictures" in entry for entry in page_data(path)["alarms"]] == [False, True]
    monkeypatch.setattr(page, "MOST_LISTED", 1)
    alarms.report(path)
    assert page_data(path)["alarms"] == [latest] and page_data(path)["total"] == 2


def test_notes_are_listed(two_changes, tmp_path):
    rows = two_changes[:1000].astype(float)
    rows[600:, 19] = np.nan
    iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    assert re.search(r"<li>Row \d+: 19: went silent", (tmp_path / "page.html").read_text())
