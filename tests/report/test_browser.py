"""The page in real browsers. `open_page` fails any test whose page logs an error or makes a request."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.cli.demo import DRIFT, LOOSENING, ROWS
from isingwatch.report.page import write_page
from isingwatch.report.past_story import comparison_story, history_story
from isingwatch.report.summary import moment

expect = pytest.importorskip("playwright.sync_api").expect

ROWS_LISTED = "#table tbody tr"
PHONE = 360
in_both = pytest.mark.parametrize("program", ["chromium", "firefox-esr"])

CLIPPED_OR_COLLIDING_TEXT = """() => [...document.querySelectorAll("svg[viewBox]")].flatMap((picture) => {
  const frame = picture.getBoundingClientRect();
  // Firefox leaves a margin around each text.
  const pad = navigator.userAgent.includes("Firefox") ? 2 : 0;
  const inside = (a) => new DOMRect(a.x + pad, a.y + pad, a.width - 2 * pad, a.height - 2 * pad);
  const texts = [...picture.querySelectorAll("text")]
    .map((text) => [text.textContent, inside(text.getBoundingClientRect())]);
  const meet = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  const clipped = (a) => a.left < frame.left - 1 || a.right > frame.right + 1 || a.bottom > frame.bottom + 1;
  return texts
    .filter(([, a], i) => clipped(a) || texts.slice(0, i).some(([, b]) => meet(a, b)))
    .map(([text]) => text);
})"""


def assert_legible(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(CLIPPED_OR_COLLIDING_TEXT) == []
    assert not any(word in page.inner_text("main") for word in ("NaN", "undefined", "null", "false,"))


def addresses(page):
    """Of all the entries, oldest first."""
    return page.evaluate("data.entries.map((entry) => entry.address)")


def choose(page, index):
    page.evaluate(
        """(address) => new Promise((done) => {
          addEventListener("hashchange", done, { once: true });
          location.hash === address ? done() : (location.hash = address);
        }).then(() => null)""",
        f"#{addresses(page)[index]}",
    )


def cells(page, column):
    return page.locator(f"{ROWS_LISTED}:visible .of-{column}").all_text_contents()


def visit_every_alarm(page, most=8):
    count = len(addresses(page))
    for index in range(0, count, -(-count // most)):
        choose(page, index)
        assert page.locator("#entry .signal svg[viewBox]").count() > 0
        assert_legible(page)


def marked_names(page):
    return set(page.locator("#entry .network text.marked").all_text_contents())


def heading(page):
    return expect(page.locator("#entry h2"))


@in_both
def test_an_alarm_shows_its_signals_and_a_link_its_scatter(open_page, demo_page):
    page = open_page(demo_page)
    choose(page, 0)
    assert page.locator(".suspects button").first.inner_text() == f"1. {DRIFT.nodes[0]}"
    assert page.inner_text(".signal figcaption").startswith(DRIFT.nodes[0])
    assert page.locator(".scatter").count() == 0
    choose(page, 1)
    assert (
        marked_names(page)
        == set(page.locator(".signal figcaption b").all_inner_texts())
        == set(LOOSENING.nodes)
    )
    assert all(side.locator(".dot").count() > 100 for side in page.locator(".scatter figure").all())
    assert [side.locator(".link.changed").count() for side in page.locator(".network figure").all()] == [0, 1]
    assert "rows since, which played no part" in page.inner_text(".later-figure")
    page.locator(".suspects button").first.click()
    assert page.locator(".signal").count() == 1


def test_each_alarm_has_an_address(open_page, demo_page, demo_run):
    page = open_page(demo_page)
    page.locator(ROWS_LISTED, has_text="ended").locator(".of-state").click()
    heading(page).to_contain_text("Incident 1,")
    assert page.url.endswith(f"#alarm-{demo_run[0].row}")
    page.locator("#entry a").click()
    heading(page).to_contain_text("End of incident 1,")
    assert page.evaluate("document.activeElement.tagName") == "H2"
    page.reload()
    heading(page).to_contain_text("End of incident 1,")
    page.go_back()
    heading(page).to_contain_text("Incident 1,")
    heading(open_page(demo_page, address=f"#alarm-{demo_run[0].row}")).to_contain_text("Incident 1,")
    assert page.is_hidden("#absent") and open_page(demo_page, address="#alarm-7").is_visible("#absent")


def rows_spanned(page, shape, rows):
    axis, bar = (
        page.locator(f"#timeline svg[viewBox] {part}").first.bounding_box() for part in (".axis", shape)
    )
    return [(x - axis["x"]) / axis["width"] * rows for x in (bar["x"], bar["x"] + bar["width"])]


def test_the_timeline_shows_a_fault_from_its_start_to_its_end(open_page, demo_page, demo_run, busy_page):
    page, ended = open_page(demo_page), demo_run.incidents[0]
    assert rows_spanned(page, ".ended .fault", ROWS) == pytest.approx(
        [ended.start_row, ended.end_row], abs=10
    )
    bar = page.locator("#timeline .ended .fault").first.bounding_box()
    page.mouse.click(bar["x"] + 5, bar["y"] + 60)
    heading(page).to_contain_text("Incident 1,")
    path, _, incidents = busy_page
    assert rows_spanned(open_page(path), ".open .fault", 4000) == pytest.approx(
        [incidents[-1].start_row, 4000], abs=10
    )


@in_both
def test_the_table_opens_with_what_matters_and_sorts(open_page, busy_page):
    path, _, (*over, still_open) = busy_page
    page = open_page(path, PHONE, height=640)
    worst = sorted(over, key=lambda each: (each.severity != "critical", -each.score))
    assert cells(page, "state") == ["open"] + ["ended"] * 7 and still_open.score < worst[2].score
    assert cells(page, "score")[1:] == [f"{each.score:.1f}" for each in worst[:7]]
    expect(page.locator(ROWS_LISTED).nth(3)).to_be_in_viewport(ratio=1)
    assert_legible(page)
    page.click("#more")
    starts = [moment(each.start_row, each.start_time) for each in (*over, still_open)]
    for order in starts, starts[::-1]:
        page.click("th.of-start")
        assert cells(page, "start") == order
    page.click("th.of-length")
    assert cells(page, "length")[0].endswith("so far") and "1 d 16 h" in cells(page, "length")


@in_both
def test_the_keyboard_moves_through_the_table_and_keeps_the_focus(open_page, busy_page):
    page = open_page(busy_page[0])
    links = page.locator(f"{ROWS_LISTED} a")
    page.focus("#filter")
    for key, place in ("ArrowDown", 0), ("ArrowUp", 0), ("End", 12), ("Home", 0), ("ArrowDown", 1):
        page.keyboard.press(key)
        expect(links.nth(place)).to_be_focused()
    page.keyboard.press("Enter")
    heading(page).to_contain_text(links.nth(1).inner_text())
    heading(page).to_be_focused()
    page.focus("#earlier")
    for _ in range(3):
        page.keyboard.press("Enter")
    heading(page).to_contain_text("Incident 13,")
    expect(page.locator("#earlier")).to_be_focused()


@in_both
def test_the_table_is_filtered(open_page, busy_page, demo_page):
    path, _, incidents = busy_page
    page = open_page(path)
    page.click("#more")
    starts = [moment(each.start_row, each.start_time) for each in incidents]
    # The third fault is in rows 1,300 to 1,339, from 2025-02-24 04:00 to 2025-02-25 19:00.
    for words, found in {
        "1330": [2],
        "row 1,330": [2],
        f"{incidents[2].alarms[-1].row}": [2],
        "1299": [],
        "2025-02-25": [2],
        "2025-02-25 10:00": [2],
        "2025-02-25 23:00": [],
        "2025-02 m4": [2],
        "open": [12],
        "ended": range(12),
        "M1": [12],
        "m12 (": [],
        "nothing": [],
    }.items():
        page.fill("#filter", words)
        assert sorted(cells(page, "start")) == [starts[each] for each in found], words
        assert page.inner_text("#matches").startswith(f"{len(found)} of 13 match")
    page = open_page(demo_page)
    page.fill("#filter", "FAN-SP appeared")
    assert len(cells(page, "start")) == 1


@in_both
def test_on_a_phone_what_is_chosen_comes_into_view_and_back_returns(open_page, busy_page):
    page = open_page(busy_page[0], PHONE, height=640)
    row = page.locator(ROWS_LISTED).nth(6)
    page.evaluate("scrollTo(0, 450)")
    page.mouse.click(100, row.bounding_box()["y"] + 10)
    heading(page).to_be_in_viewport(ratio=1)
    page.evaluate("history.back()")
    expect(row).to_be_in_viewport()
    assert page.evaluate("scrollY") == pytest.approx(450, abs=1)
    for _ in range(2):
        row.click()
        heading(page).to_be_in_viewport(ratio=1)
    page.evaluate("location.hash = 'alarm-7'")
    expect(page.locator("#absent")).to_be_in_viewport(ratio=1)
    assert page.is_hidden("#chosen")


def point_at(page, chart, share):
    """So far along its time axis."""
    chart.scroll_into_view_if_needed()
    axis = chart.locator("line.axis").first.bounding_box()
    page.mouse.move(axis["x"] + share * axis["width"], axis["y"] - 30)


@in_both
def test_a_signal_can_be_read_by_pointer_and_by_keyboard(open_page, busy_page):
    path, columns, incidents = busy_page
    page = open_page(path)
    chart, rows = page.locator(".signal .pointable").first, []
    for act in chart.focus, lambda: page.keyboard.press("ArrowLeft"), lambda: point_at(page, chart, 0.1):
        act()
        said = (
            page.locator(".signal .readout")
            .first.inner_text()
            .replace("\N{MINUS SIGN}", "-")
            .replace(",", "")
        )
        time, row, value, expected = re.fullmatch(r"(.*) \(row (\d+)\): (\S+) expected (\S+)", said).groups()
        rows.append(int(row))
        assert np.datetime64(time) == np.datetime64("2025-01-01T00") + rows[-1]
        assert float(value) == pytest.approx(columns["m1"][rows[-1]], abs=1e-3) and abs(float(expected)) < 0.3
    assert rows[0] == rows[1] + 1 == incidents[-1].row and rows[2] < incidents[-1].start_row


@in_both
def test_choosing_a_stretch_ranks_the_columns_in_it(open_page, busy_page):
    page = open_page(busy_page[0])
    chart, names = page.locator(".scores .pointable"), page.locator(".heat text")
    assert names.first.text_content() == "m13"
    for start, name in (1100, "m3"), (1300, "m4"):
        point_at(page, chart, start / 4000)
        page.mouse.down()
        point_at(page, chart, (start + 60) / 4000)
        page.mouse.up()
        assert page.locator(".ranking b").first.inner_text() == names.first.text_content() == name
    for key in "End", "Shift+PageUp":
        page.keyboard.press(key)
    assert re.match(r"In rows 3,956 to 3,999, from about 2025-06-14 20:00: m1 ", page.inner_text(".ranking"))
    assert_legible(page)


def test_on_paper_there_is_the_table_the_whole_timeline_and_what_is_chosen(open_page, busy_page, tmp_path):
    if shutil.which("pdftotext") is None:
        pytest.skip("there is no pdftotext on PATH")
    page = open_page(busy_page[0], 1900)
    choose(page, 0)
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "page.pdf", "-"], capture_output=True, text=True
    ).stdout
    sheets = [" ".join(sheet.split()) for sheet in text.split("\f") if sheet]
    assert len(re.findall("(OPEN|ended) (critical|warning)", sheets[0])) == 13 and len(sheets) <= 3
    assert "2025-02 2025-03 2025-04 2025-05 2025-06" in sheets[0]
    assert re.findall(r"Incident \d+, from", text) == ["Incident 1, from"]
    # Each caption is on the sheet of the words inside its picture.
    for caption, inside in ("against (what|its) ", "observed less expected"), ("Before rows", "After rows"):
        assert [len(re.findall(caption, sheet)) for sheet in sheets] == [
            sheet.count(inside) for sheet in sheets
        ]
        assert inside in " ".join(sheets)


def test_dates_stand_at_their_own_rows(open_page, demo_page):
    page = open_page(demo_page)
    axis = page.locator("#timeline line.axis").first
    left, right = (float(axis.get_attribute(end)) for end in ("x1", "x2"))
    tick = float(page.locator("#timeline text", has_text="2025-03-05").first.get_attribute("x"))
    assert (tick - left) / (right - left) * ROWS == pytest.approx(2 * 24 * 60, abs=1)


def test_it_fits_a_phone_and_follows_the_window(open_page, demo_page):
    page = open_page(demo_page)
    page.set_viewport_size({"width": PHONE, "height": 700})
    page.wait_for_selector(f"#timeline svg[width='{PHONE - 32}']")
    visit_every_alarm(page)


@in_both
def test_names_stay_text(open_page, awkward_table, tmp_path):
    names = list(awkward_table)
    table = {"when": [f"<b>{row}</b>" for row in range(2000)], **awkward_table}
    iw.watch(table, time="when", arl=1e6).report(tmp_path / "page.html", title=names[2])
    page = open_page(tmp_path / "page.html")
    assert page.title().endswith(names[2])
    assert all(name in page.inner_text("#table") for name in names[:4])
    assert "<b>0</b>" in page.inner_text("#summary")
    page.fill("#filter", names[3])
    assert len(cells(page, "start")) == 1
    for index in range(2):
        choose(page, index)
        assert all(name in page.inner_text("#entry h2") for name in names[2 * index : 2 * index + 2])
        assert set(names) <= set(page.locator("#entry figure title").all_text_contents())
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 2, 0]


def test_long_names_stay_distinct_on_a_phone(open_page, two_changes, tmp_path):
    names = [f"Plant1.Line2.Pump{node:02}.Bearing.Outboard.Vertical.RMS" for node in range(20)]
    iw.watch(pd.DataFrame(two_changes, columns=names), arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", PHONE)
    visit_every_alarm(page)
    labels = page.locator(".network figure").first.locator("text").all_text_contents()
    assert sorted(re.search(r"Pump(\d\d)", label)[1] for label in labels) == [
        f"{node:02}" for node in range(20)
    ]


def test_hundreds_of_nodes_get_a_neighbourhood_and_a_matrix(open_page, chains, tmp_path):
    model = chains(150)
    rows = np.vstack([model.sample(800, 0), model.with_coupling(7, 112, 1.0).sample(500, 1)])
    iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    shown = set(page.locator("#entry .network text").all_text_contents())
    assert {"6", "7", "8", "111", "112", "113"} <= shown and len(shown) <= 24
    assert_legible(page)
    figure = page.locator(".matrices figure").first
    assert {"7", "112"} & set(figure.locator("text.marked").all_text_contents())
    figure.locator("svg").focus()
    named = figure.locator(".readout").inner_text()
    assert re.match(r"(7 with 112|112 with 7): .* in rows .* The figures above", named)
    page.keyboard.press("ArrowDown")
    moved = figure.locator(".readout").inner_text()
    figure.locator("canvas").tap(position={"x": 20, "y": 100})
    assert len({named, moved, figure.locator(".readout").inner_text()}) == 3


def test_choosing_another_change_draws_it_over_time(open_page, chains, tmp_path):
    rows = chains().sample(1500, 0)
    rows[1000:, [12, 17]] = rows[1000:, [2, 7]]
    alarms = iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    choose(page, -1)
    first = page.inner_text(".pair")
    page.locator("button.change").nth(1).click()
    assert page.inner_text(".pair") != first
    assert all(f"node {node}" in page.inner_text(".pair h3") for node in alarms[-1].changes[1].nodes)


@pytest.mark.parametrize(
    ("coupling", "settings"),
    [
        (0.8, {}),
        (0.8, {"look_for": "added", "representatives": "centres"}),
        (0.8, {"look_for": "removed", "representatives": "fewest"}),
        ((0.5, 1.0), {"look_for": "removed", "first": True}),
        (None, {}),
        (0.8, {"budget": 4}),
    ],
)
def test_every_kind_of_monitor(open_page, chains, two_changes, tmp_path, coupling, settings):
    model = chains(coupling=coupling)
    alarms = iw.watch(two_changes, model, arl=1e5, report=tmp_path / "page.html", **settings)
    page = open_page(tmp_path / "page.html")
    assert len(addresses(page)) == len(alarms) > 0
    visit_every_alarm(page)
    assert {str(node) for node in alarms[-1].changes[0].nodes} <= marked_names(page)

    iw.watch(two_changes[:1000], model, arl=1e5, report=tmp_path / "quiet.html", **settings)
    page = open_page(tmp_path / "quiet.html")
    assert page.inner_text("h1") == "No alarm" and page.is_hidden("#listing") and page.is_hidden("#chosen")
    assert "missed" in page.inner_text("#summary")


def test_a_change_in_the_very_first_row(open_page, chains, tmp_path):
    rows = chains().without_edge(6, 7).sample(200, 0)
    iw.watch(rows, chains(), look_for="removed", report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert marked_names(page) == {"6", "7"}
    assert_legible(page)


@pytest.mark.parametrize(
    ("stop", "verdict"), [(1, "Still learning"), (501, "No alarm"), (1200, "1 incident")]
)
def test_a_monitor_can_be_reported_on_at_any_time(open_page, two_changes, tmp_path, stop, verdict):
    monitor = iw.Monitor(arl=1e6, record=True)
    iw.Alarms(monitor.update(two_changes[:stop]), monitor).report(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert page.inner_text("h1").startswith(verdict)
    assert_legible(page)


def test_a_record_that_begins_after_a_change_still_shows_its_alarm(open_page, two_changes, tmp_path):
    earlier = iw.Monitor(arl=1e6)
    earlier.update(two_changes[:2020])
    monitor = iw.Monitor.from_state(earlier.state(), record=True)
    [alarm] = monitor.update(two_changes[2020:])
    assert alarm.change_row < 2020
    iw.Alarms([alarm], monitor).report(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert "980 rows, from row 2,020 on" in page.inner_text("#summary")
    assert page.locator(ROWS_LISTED).count() == 2
    choose(page, -1)
    assert marked_names(page) == {"6", "7"}
    assert_legible(page)


@in_both
def test_a_fleet_has_a_lane_for_each_unit_the_faulty_and_the_silent_first(open_page, tmp_path):
    units = ["north #1", "<b>south</b>", "west", "east"]
    rows = np.random.default_rng(0).standard_normal((800, 4, 4))
    rows[600:700, 0, 1] += 5
    rows[650:, 1, 2] += 5
    table = pd.DataFrame(rows.reshape(-1, 4), columns=list("abcd")).assign(
        unit=units * 800, time=pd.date_range("2025-01-01", periods=800, freq="h").repeat(4)
    )
    table = table[(table["unit"] != "east") | (table["time"] < "2025-01-30")]
    alarms = iw.watch(table, by="unit", arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    lanes = page.locator(".lane")
    assert lanes.locator("title").all_text_contents() == [units[each] for each in (1, 3, 0, 2)]
    assert page.locator("#headlines dd").all_inner_texts() == [
        units[1],
        "east (no row since 2025-01-29 23:00)",
    ]
    assert [lane.locator(".flag").count() for lane in lanes.all()] == [1, 0, 1, 0]
    assert len(addresses(page)) == len(alarms)
    visit_every_alarm(page)
    lanes.nth(3).locator(".target").click()
    expect(page.locator("#timeline .unit")).to_have_text("Unit west: no incident")
    assert page.is_hidden("#chosen")
    lanes.nth(2).locator(".target").click()
    expect(page.locator("#timeline .unit")).to_have_text(f"Unit {units[0]}")
    page.reload()
    heading(page).to_contain_text(units[0])
    page.fill("#filter", "south")
    assert cells(page, "unit") == [units[1]]


@pytest.fixture
def linked_halfway():
    rows = np.random.default_rng(0).standard_normal((1000, 5))
    rows[500:, 1] = 0.7 * (rows[500:, 0] + rows[500:, 1])
    return pd.DataFrame(rows, columns=list("abcde"))


def assert_only_the_second_is_linked(page, regimes):
    for index, links in zip(regimes, ([], ["ab"]), strict=True):
        choose(page, index)
        drawn = page.locator(".network figure .link title").all_text_contents()
        assert ["".join(sorted(title.split(" and "))) for title in drawn] == links
        assert set(page.locator(".matrices figure text").all_text_contents()) == set("abcde")
        assert_legible(page)


def test_a_segmented_table_shows_its_regimes(open_page, linked_halfway, tmp_path):
    write_page(history_story(iw.segment(linked_halfway)), tmp_path / "page.html", None)
    page = open_page(tmp_path / "page.html")
    heading(page).to_contain_text("a link between a and b appeared")
    assert page.locator(".scatter figure").count() == 2
    assert_legible(page)
    band = page.locator("#timeline .regime").last.bounding_box()
    page.mouse.click(band["x"] + band["width"] / 2, band["y"] + 10)
    heading(page).to_contain_text("Regime 2")
    assert_only_the_second_is_linked(page, [0, 2])
    page.fill("#filter", "750")
    assert cells(page, "name") == ["Regime 2"]


def test_a_comparison_shows_its_differences_and_both_sides(open_page, linked_halfway, tmp_path):
    table = linked_halfway.assign(day=pd.date_range("2020-01-01", periods=1000), idle=1).set_index("day")
    found = iw.compare(table[:500], table[500:])
    write_page(comparison_story(found), tmp_path / "page.html", None)
    page = open_page(tmp_path / "page.html", PHONE)
    heading(page).to_contain_text("a link between a and b appeared")
    for words in "before: 2020-01-01 to 2021-05-14", "after: 2021-05-15 to 2022-09-26", "(constant): idle":
        assert words in page.inner_text("#summary")
    assert page.is_hidden("#overview") and page.locator(".scatter figure").count() == 2
    assert_legible(page)
    assert_only_the_second_is_linked(page, [len(found), len(found) + 1])


@pytest.mark.parametrize(
    ("file", "layout", "settings"),
    [
        ("stocks_20/sp500_dataset.csv.gz", {}, {}),
        ("stocks_452/prices.csv.gz", {}, {"first": True}),
        ("water/attacks.csv.gz", {}, {"reference": "water/normal.csv.gz"}),
        ("senate/sen107kh.csv", {"transpose": True}, {"up": [1, 2, 3], "down": [4, 5, 6], "train": 100}),
    ],
)
@pytest.mark.long
def test_real_data(open_page, real_data, tmp_path, file, layout, settings):
    settings = {name: real_data / value if name == "reference" else value for name, value in settings.items()}
    alarms = iw.watch(iw.read(real_data / file, **layout), report=tmp_path / "page.html", **settings)
    assert (tmp_path / "page.html").stat().st_size < 2e6
    for width in 1280, PHONE:
        page = open_page(tmp_path / "page.html", width)
        assert len(addresses(page)) == len(alarms) > 0
        visit_every_alarm(page, 3)
