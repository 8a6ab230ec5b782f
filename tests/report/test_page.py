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
from isingwatch.report import page, run_story, signals
from isingwatch.report.names import short_names
from isingwatch.report.trials import TRIES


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
    if signal["kept"] is None:
        return int(signal["first"]) + signal["step"] * np.arange(len(values))
    counts = np.frombuffer(base64.b64decode(signal["kept"]["series"][0]), "<u2")
    return np.rint(signal["first"] + signal["kept"]["low"] + signal["kept"]["unit"] * counts).astype(int)


def test_a_sensor_is_drawn_beside_what_it_would_have_read(
    demo_run, tmp_path, page_data, unpacked, monkeypatch
):
    # The extremes that a thinned chart keeps would overstate the noise.
    monkeypatch.setattr(signals, "_MOST_POINTS", demo.ROWS)
    demo_run.report(demo_page := tmp_path / "page.html")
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


def promised(path, words):
    """The size that the page gives after these words, and within how many rows."""
    caught = re.search(r"All were caught within (\d+) rows at these sizes: (.*?)\. [NW]", path.read_text())
    return float(re.search(words + r" ([\d.]+)", caught[2])[1]), int(caught[1])


def assert_is_the_least_caught(is_caught, size, runs):
    """The hardest of n tries is harder than a share of all changes that has the law Beta(n, 1)."""
    share = TRIES / (TRIES + 1)
    error = np.sqrt(share * (1 - share) * (1 / runs + 1 / (TRIES + 2)))
    caught, half_caught = (np.mean([is_caught(each) for _ in range(runs)]) for each in (size, size / 2))
    assert caught >= share - 2 * error
    assert half_caught < 0.5


def linked_rows(random, rate, correlation, rows):
    values = random.random((rows, 6)) < rate
    values[:, 1] = np.where(random.random(rows) < correlation, values[:, 0], values[:, 1])
    return values.astype(float)


@pytest.mark.parametrize(
    ("rate", "missing", "settings"),
    [
        (0.5, 0, {}),
        (0.5, 0.3, {}),
        (0.05, 0, {}),
        (0.5, 0, {"shifts": False}),
        (0.5, 0, {"look_for": "removed"}),
    ],
)
def test_the_change_that_it_says_would_be_caught_is_caught(tmp_path, rate, missing, settings):
    random = np.random.default_rng(0)

    def watch(correlation, rows, **more):
        before, after = (correlation, 0) if "look_for" in settings else (0, correlation)
        table = np.vstack([linked_rows(random, rate, before, 2000), linked_rows(random, rate, after, rows)])
        table[random.random(table.shape) < missing] = np.nan
        return iw.watch(table, arl=1e6, **settings, **more)

    assert watch(0, 500, report=tmp_path / "page.html") == []
    size, rows = promised(tmp_path / "page.html", "correlation")
    assert_is_the_least_caught(lambda each: bool(watch(each, rows)), size, 30)


LAWS = {
    "normal": lambda shocks, _: shocks,
    "heavy tails": lambda shocks, random: shocks / np.sqrt(random.chisquare(3, (len(shocks), 1)) / 3),
    "memory": lambda shocks, _: lfilter([1], [1, -0.9], shocks, axis=0),
    "noisy sensors": lambda shocks, random: (
        lfilter([1], [1, -0.95], shocks, axis=0) + random.normal(0, 0.5, shocks.shape)
    ),
}


@pytest.mark.parametrize(
    ("law", "words", "settings"),
    [
        ("normal", "correlation", {"encode": "median"}),
        ("heavy tails", "correlation", {}),
        ("memory", "correlation", {}),
        ("noisy sensors", "correlation", {}),
        ("normal", "level of", {}),
        ("memory", "grew", {}),
    ],
)
@pytest.mark.long
def test_for_numbers_it_holds_of_a_link_a_level_and_a_spread(tmp_path, law, words, settings):
    """The changes here are made in what drives the signals, which the page's own trials cannot see."""
    random = np.random.default_rng(0)

    def watch(size, rows, **more):
        shocks = random.standard_normal((1300 + rows, 4))
        first, second = shocks[1300:, :2].T
        if words == "correlation":
            second[:] = size * first + (1 - size**2) ** 0.5 * second
        else:
            second[:] = second + size if words == "level of" else second * (1 + size)
        return iw.watch(LAWS[law](shocks, random), arl=1e5, **settings, **more)

    assert watch(0, 500, report=tmp_path / "page.html") == []
    size, rows = promised(tmp_path / "page.html", words)
    assert_is_the_least_caught(lambda each: bool(watch(each, rows)), size - (words == "grew"), 16)


def test_it_owns_up_to_a_link_that_the_sensors_noise_hides(tmp_path):
    random = np.random.default_rng(0)
    rows = lfilter([0.2], [1, -0.95], random.standard_normal((2000, 10)), axis=0)
    assert iw.watch(rows + random.normal(0, 0.5, rows.shape), arl=1e6, report=tmp_path / "page.html") == []
    assert "even at: a link of correlation 0.95" in summary_of(tmp_path / "page.html")


def test_a_thinned_chart_keeps_its_peaks(tmp_path, page_data, unpacked):
    rows = np.random.default_rng(0).standard_normal((3000, 3))
    rows[1500:2300, 0] += 3
    iw.watch(rows, train=1200, arl=1e6, report=tmp_path / "page.html")
    pictures = page_data(tmp_path / "page.html")["entries"][-1]["pictures"]
    (start, stop), signal = pictures["window"], pictures["signals"][0]
    values, _ = unpacked(signal["values"])
    kept = rows_of(signal, values)
    assert values == pytest.approx(rows[kept, 0], abs=1e-3) and len(kept) <= 480 < stop - start
    width = int(re.search(r"highest of each (\d+) rows", signal["shown"])[1])
    for first in range(start, stop, width):
        own = rows[first : min(first + width, stop), 0]
        assert {first + own.argmin(), first + own.argmax()} <= set(kept)


def test_an_incident_ends_at_its_estimated_end_and_lasts_a_time(busy_page, page_data):
    path, _, incidents = busy_page
    detail = page_data(path)["entries"][0]["detail"]
    assert incidents[0].end_row == 940 < incidents[0].alarms[-1].row
    assert [line[1] or line[0] for line in detail[1:]] == [
        "Back to normal at about 2025-02-09 04:00",
        "The incident lasted about 1 d 16 h.",
    ]


def test_a_withdrawn_incident_does_not_look_open(tmp_path, page_data):
    rows = np.random.default_rng(0).standard_normal((1000, 3))
    rows[800:, 0] += 5
    table, monitor = dict(zip("abc", rows.T, strict=True)), iw.Monitor(arl=1e6, record=True)
    monitor.update({name: column[:900] for name, column in table.items()})
    monitor = iw.Monitor.from_state(monitor.state(), ignore=["a"])
    alarms = monitor.update({name: column[900:] for name, column in table.items()})
    iw.Alarms(alarms, monitor).report(tmp_path / "page.html")
    assert "<h1>1 incident: none open, 1 withdrawn" in (tmp_path / "page.html").read_text()
    data = page_data(tmp_path / "page.html")
    assert data["table"][0]["state"] == "withdrawn" and "withdrawn" in data["entries"][0]["name"]


def test_the_worst_are_named_when_open_incidents_fill_the_first_rows(tmp_path):
    rows = np.random.default_rng(0).standard_normal((1000, 6, 3))
    rows[700:760, 0, 1] += 30
    rows[900:, 1:, 2] += 2
    table = dict(zip("abc", rows.reshape(-1, 3).T, strict=True)) | {"unit": np.tile(np.arange(6), 1000)}
    iw.watch(table, by="unit", arl=1e6, report=tmp_path / "page.html")
    assert re.search(
        r"The worst</dt><dd><p><a [^>]*>Unit 0: b\b.* from row 700", (tmp_path / "page.html").read_text()
    )


def test_the_scores_drawn_follow_those_of_score(busy_page, page_data, unpacked):
    path, columns, _ = busy_page
    drawn, scores = page_data(path)["lanes"][0]["scores"], iw.score(columns, arl=1e6)
    [total], highest = unpacked(drawn["total"]), scores.total.reshape(-1, drawn["step"]).max(axis=1)
    assert np.array_equal(np.isnan(total), np.isnan(highest))
    assert np.nanmax(total) == pytest.approx(np.nanmax(highest), rel=0.15)
    assert np.corrcoef(total[total == total], highest[total == total])[0, 1] > 0.95


def test_what_was_excluded_or_ignored_is_told_and_drawn(tmp_path, page_data):
    rows = np.random.default_rng(0).standard_normal((1200, 4))
    rows[1000:, 0] += 5
    spans = [(700, 750), (930, 960, "a"), (970, 980, "b")]
    table = dict(zip("abcd", rows.T, strict=True))
    iw.watch(table, arl=1e6, exclude=spans, ignore="d", report=tmp_path / "page.html")
    summary, data = summary_of(tmp_path / "page.html"), page_data(tmp_path / "page.html")
    for words in "all signals in 50 rows: rows 700 to 749", "a in 30 rows", "(ignored)", "650 watched rows":
        assert words in summary
    bands = data["lanes"][0]["bands"]
    assert (bands["excluded"], bands["partial"], bands["blind"]) == (
        [[700, 750]],
        [[930, 960], [970, 980]],
        [],
    )
    assert data["entries"][0]["pictures"]["signals"][0]["excluded"] == [[930, 960]]


def test_with_a_model_the_delay_is_the_calibrated_one(chains, two_changes, tmp_path):
    iw.watch(two_changes[:1000], chains(), look_for="removed", arl=1e6, report=tmp_path / "page.html")
    delay = iw.calibrate(chains(), look_for="removed", arl=1e6).delay
    assert f"about {delay:.0f} rows when the slowest edge" in (tmp_path / "page.html").read_text()


def test_of_many_alarms_the_latest_and_the_worst_have_pictures(tmp_path, page_data, monkeypatch):
    monkeypatch.setattr(record_log, "MOST_EXCERPTS", 5)
    monkeypatch.setattr(run_story, "MOST_ALARMS", 4)
    rows = np.random.default_rng(0).standard_normal((4000, 3))
    for turn, start in enumerate(range(900, 3600, 450)):
        rows[start : start + 40, turn % 3] += 5 if turn else 50
    alarms = iw.watch(rows, arl=1e8, report=tmp_path / "page.html")
    assert [row for _, row in alarms.monitor.log.excerpts] == [each.row for each in alarms[:1] + alarms[-4:]]
    data = page_data(tmp_path / "page.html")
    assert len(data["table"]) == 4 and data["unlisted"] == len(alarms.incidents) - 4 > 0
    assert data["first"] == data["entries"][0]["address"] and "pictures" in data["entries"][0]


def test_the_foot_of_the_table_gives_way_when_the_page_is_full(two_changes, tmp_path, page_data, monkeypatch):
    alarms, path = iw.watch(two_changes, arl=1e6, record=True), tmp_path / "page.html"
    alarms.report(path)
    data = page_data(path)
    [top] = [entry for entry in data["entries"] if entry["address"] == data["table"][0]["address"]]
    monkeypatch.setattr(page, "_BYTES_FOR_PICTURES", 1.5 * len(page._json(top["pictures"])))
    alarms.report(path)
    assert len(page_data(path)["entries"]) == 2
    assert [entry for entry in page_data(path)["entries"] if "pictures" in entry] == [top]
    monkeypatch.setattr(page, "_BYTES_FOR_WORDS", 3 * len(page._json(top | {"pictures": None})))
    alarms.report(path)
    assert page_data(path)["entries"] == [top] and page_data(path)["unlisted"] == 1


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
