"""What the page says, checked against the table itself."""

import base64
import re
from itertools import product

import numpy as np
import pytest
from scipy.signal import lfilter

import isingwatch as iw
from isingwatch.cli import demo
from isingwatch.monitor import record_log
from isingwatch.report import page
from isingwatch.report.names import short_names
from isingwatch.report.sensitivity import reaches


def test_the_network_drawn_is_the_true_one(chains, two_changes, tmp_path, page_data):
    iw.watch(two_changes, arl=1e6, report=tmp_path / "page.html")
    data = page_data(tmp_path / "page.html")
    network = data["entries"][0]["pictures"]["network"]
    pairs = {"changed": set(), "context": set(), "rival": set()}
    for link in network["links"]:
        pairs[link["role"]].add(
            tuple(sorted(int(data["names"][network["names"][end]][0]) for end in link["ends"]))
        )
    assert pairs["changed"] == {(2, 12)}
    assert pairs["context"] == set(chains().edges)


def rows_of(signal, values):
    return signal["first"] + signal["step"] * np.arange(len(values))


def test_a_sensor_is_drawn_beside_what_it_would_have_read(demo_page, page_data, unpacked):
    table, name = demo.simulated_plant(0), demo.DRIFT.nodes[0]
    noise = demo.SENSORS[name][2]
    drift, _, repair = (entry["pictures"]["signals"][0] for entry in page_data(demo_page)["entries"])
    for signal in drift, repair:
        observed, expected = unpacked(signal["values"])
        rows = rows_of(signal, observed)
        assert (signal["name"], signal["rank"], signal["basis"]) == (
            name,
            1,
            "what the other signals predict",
        )
        assert observed == pytest.approx(table[name][rows], abs=1e-3)
        offset = 4 * noise * np.clip((rows - demo.DRIFT.row) / 400, 0, 1) * (rows < demo.REPAIR.row)
        left = observed - expected - offset
        assert abs(np.nanmean(left)) < 0.3 * noise and np.nanstd(left) < 1.2 * noise
        assert signal["spread"] == pytest.approx(noise, rel=0.2)


def test_a_cycle_is_expected_across_a_gap_in_time(tmp_path, page_data, unpacked):
    hours = np.delete(np.arange(1400), np.r_[900:905, 950:1040])
    rows = 10 * np.sin(2 * np.pi * hours / 24)[:, None] + np.random.default_rng(0).standard_normal(
        (len(hours), 3)
    )
    rows[1000:, 0] += 6
    table = {"time": np.datetime64("2025-01-01T00") + hours, **dict(zip("abc", rows.T, strict=True))}
    iw.watch(table, period="1d", arl=1e6, report=tmp_path / "page.html")
    [entry] = page_data(tmp_path / "page.html")["entries"]
    signal = entry["pictures"]["signals"][0]
    _, expected = unpacked(signal["values"])
    assert expected == pytest.approx(10 * np.sin(2 * np.pi * hours[rows_of(signal, expected)] / 24), abs=1)
    assert (
        "No rows came between 2025-02-09 13:00 and 2025-02-13 08:00" in (tmp_path / "page.html").read_text()
    )


@pytest.mark.parametrize("lag", [0, 2])
def test_a_link_is_drawn_from_the_rows_that_its_figures_are_of(tmp_path, page_data, unpacked, lag):
    rows = np.random.default_rng(0).standard_normal((1400, 5))
    rows[900:, 1] = 0.7 * np.roll(rows[:, 0], lag)[900:] + 0.7 * rows[900:, 1]
    [alarm] = iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    pair = page_data(tmp_path / "page.html")["entries"][0]["pictures"]["changes"][0]["pair"]
    _, start, stop, end = pair["edges"]
    assert (start, stop) == (alarm.change_row, alarm.row + 1)
    dots = [unpacked(each)[1] for each in pair["dots"]]
    assert dots == pytest.approx(np.array([rows[start - lag : stop - lag, 0], rows[start:stop, 1]]), abs=1e-3)
    later = np.corrcoef(rows[stop - lag : end - lag, 0], rows[stop:end, 1])[0, 1]
    assert pair["trace"]["levels"][1:] == pytest.approx(
        [alarm.changes[0].after, later], abs=0.011 * (1 + lag)
    )


def test_a_whole_network_alarm_ranks_the_nodes_by_their_own_change(tmp_path, page_data):
    random = np.random.default_rng(0)
    loads = np.r_[np.full(4, 0.95), np.full(12, 0.45)] * (np.arange(1300) >= 1000)[:, None]
    rows = loads * random.standard_normal((1300, 1)) + (1 - loads**2) ** 0.5 * random.standard_normal(
        (1300, 16)
    )
    iw.watch(np.sign(rows), arl=1e6, train=900, first=True, report=tmp_path / "page.html")
    [entry] = page_data(tmp_path / "page.html")["entries"]
    assert (
        "tightened" in entry["what"]
        and entry["what"] in (tmp_path / "page.html").read_text().split("<script")[0]
    )
    assert len({0, 1, 2, 3} & set(map(int, re.findall(r"node (\d+)", entry["what"])))) >= 3


def test_the_matrix_holds_the_correlations_in_clusters(chains, tmp_path, page_data):
    model, shuffle = chains(40), np.random.default_rng(0).permutation(40)
    rows = np.vstack([model.sample(1000, 0), model.with_coupling(2, 12, 0.6).sample(600, 1)])[:, shuffle]
    [alarm] = iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    data = page_data(tmp_path / "page.html")
    pictures = data["entries"][0]["pictures"]
    order = [int(data["names"][name][0]) for name in pictures["matrix"]["order"]]
    cells = np.frombuffer(base64.b64decode(pictures["matrix"]["cells"]), np.int8).reshape(40, 40) / 100
    _, before, after, _ = np.split(rows[:, order], [pictures["sides"][0][1], *pictures["sides"][1][1:]])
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
    reach = reaches(quiet.monitor, quiet.monitor.tracks[None])[-1]
    assert (
        f"within {reach.rows:,} rows at a correlation of {reach.correlation:.2f}"
        in (tmp_path / "page.html").read_text()
    )
    caught, half_caught = (
        np.mean([bool(watch(size, reach.rows)) for _ in range(runs)])
        for size in (reach.correlation, reach.correlation / 2)
    )
    assert caught >= 0.9 - 3 * np.sqrt(0.9 * 0.1 / runs)
    assert half_caught < 0.5


LAWS = {
    "normal": lambda random: random.standard_normal((1500, 4)),
    "heavy tails": lambda random: random.standard_t(3, (1500, 4)),
    "memory": lambda random: lfilter([1], [1, -0.9], random.standard_normal((1500, 4)), axis=0),
}


@pytest.mark.parametrize(
    ("law", "settings"), [("normal", {"encode": "median"}), ("heavy tails", {}), ("memory", {})]
)
def test_for_numbers_that_change_is_an_ordinary_correlation(tmp_path, law, settings):
    random, runs = np.random.default_rng(0), 16

    def watch(correlation, rows, **more):
        table = LAWS[law](random)[: 1000 + rows]
        table[1000:, 1] = correlation * table[1000:, 0] + (1 - correlation**2) ** 0.5 * table[1000:, 1]
        return iw.watch(table, **settings, **more)

    assert watch(0, 500, report=tmp_path / "page.html") == []
    text = (tmp_path / "page.html").read_text()
    size = float(re.search(r"within 100 rows at a correlation of (0\.\d\d)", text)[1])
    caught, half_caught = (
        np.mean([bool(watch(each, 100)) for _ in range(runs)]) for each in (size, size / 2)
    )
    assert caught >= 0.9 - 2 * np.sqrt(0.9 * 0.1 / runs)
    assert half_caught < 0.5


def test_with_a_model_the_delay_is_the_calibrated_one(chains, two_changes, tmp_path):
    iw.watch(two_changes[:1000], chains(), look_for="removed", arl=1e6, report=tmp_path / "page.html")
    delay = iw.calibrate(chains(), look_for="removed", arl=1e6).delay
    assert f"about {delay:.0f} rows when the slowest edge" in (tmp_path / "page.html").read_text()


def test_of_many_alarms_the_latest_have_pictures(tmp_path, page_data, monkeypatch):
    monkeypatch.setattr(record_log, "MOST_EXCERPTS", 5)
    monkeypatch.setattr(record_log, "MOST_ALARMS", 8)
    rows = np.random.default_rng(0).choice(np.int8([-1, 1]), (50_000, 3))
    rows[:, 1] = rows[:, 0] * np.where(np.arange(len(rows)) // 4000 % 2, 1, -1)
    alarms = iw.watch(rows, arl=1e8, report=tmp_path / "page.html")
    data = page_data(tmp_path / "page.html")
    assert ["pictures" in entry for entry in data["entries"]] == [False] * 3 + [True] * 5
    assert data["unlisted"] == len(alarms) - 8 > 0
    assert data["entries"][-2]["name"] == f"Alarm {sum(alarm.resolves is None for alarm in alarms)}"


def test_the_oldest_alarms_give_way_when_the_page_is_full(two_changes, tmp_path, page_data, monkeypatch):
    alarms, path = iw.watch(two_changes, arl=1e6, record=True), tmp_path / "page.html"
    alarms.report(path)
    latest = page_data(path)["entries"][-1]
    monkeypatch.setattr(page, "_BYTES_FOR_PICTURES", 1.5 * len(page._json(latest["pictures"])))
    alarms.report(path)
    assert ["pictures" in entry for entry in page_data(path)["entries"]] == [False, True]
    monkeypatch.setattr(page, "_BYTES_FOR_WORDS", 1.5 * len(page._json(latest | {"pictures": None})))
    alarms.report(path)
    assert page_data(path)["entries"] == [latest] and page_data(path)["unlisted"] == 1


def summary_of(path):
    return re.search('<dl id="summary">(.*?)</dl>', path.read_text())[1]


def test_blank_rows_do_not_count_as_watched(tmp_path, page_data):
    rows = np.random.default_rng(0).standard_normal((3000, 4))
    rows[1200:] = np.nan
    assert iw.watch(rows, arl=1e6, report=tmp_path / "page.html") == []
    assert "700 watched rows" in summary_of(tmp_path / "page.html")
    assert "Nothing could be watched in 1,800 rows: rows 1,200 to 2,999" in summary_of(tmp_path / "page.html")
    assert "<h1>No alarm, but nothing is being watched now" in (tmp_path / "page.html").read_text()
    bands = page_data(tmp_path / "page.html")["lanes"][0]["bands"]
    assert (bands["training"], bands["blind"]) == ([[0, 500]], [[1200, 3000]])


def test_the_summary_names_dead_columns(tmp_path):
    rows = np.random.default_rng(0).standard_normal((1200, 4))
    rows[700:, 0], rows[600:800, 1], rows[900:, 2] = np.nan, np.nan, 0.1
    iw.watch(dict(zip("abcd", rows.T, strict=True)), arl=1e6, report=tmp_path / "page.html")
    for words in "No values from row 700 on: a.", "No values in rows 600 to 799: b.", "c: stuck at one value":
        assert words in summary_of(tmp_path / "page.html")
    assert re.search(r"<li>Row \d+: a: went silent", (tmp_path / "page.html").read_text())


@pytest.mark.parametrize("most", [13, 20])
def test_shortened_names_keep_what_tells_them_apart(most):
    names = [f"Plant1.Line{line}.Pump{pump:02}.Bearing.RMS" for line in (1, 2) for pump in range(1, 13)]
    shortened = short_names(names, most)
    assert len(set(shortened)) == len(names) and max(map(len, shortened)) <= most
    assert all(
        f"{name[11]}" in short and name[17:19] in short for name, short in zip(names, shortened, strict=True)
    )
    tangled = ["".join(letters) + "x" * 9 for letters in product(["a----", "b----"], repeat=8)]
    assert len(set(short_names(tangled, most))) == len(tangled)
