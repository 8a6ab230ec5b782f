"""The page in real Chromium. `open_page` fails any test whose page logs an error or makes a request."""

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

expect = pytest.importorskip("playwright.sync_api").expect

ALARMS = "#list a"
PHONE = 360

CLIPPED_OR_COLLIDING_TEXT = """() => [...document.querySelectorAll("svg[viewBox]")].flatMap((picture) => {
  const frame = picture.getBoundingClientRect();
  const texts = [...picture.querySelectorAll("text")].map((t) => [t.textContent, t.getBoundingClientRect()]);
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


def choose(page, index):
    link = page.locator(ALARMS).nth(index)
    link.dispatch_event("click")
    expect(link).to_have_attribute("aria-current", "true")


def visit_every_alarm(page, most=8):
    count = page.locator(ALARMS).count()
    for index in range(0, count, -(-count // most)):
        choose(page, index)
        assert page.locator("#entry .signal svg[viewBox]").count() > 0
        assert_legible(page)


def marked_names(page):
    return set(page.locator("#entry .network text.marked").all_text_contents())


def heading(page):
    return expect(page.locator("#entry h2"))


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
    page.locator("#summary a").first.click()
    heading(page).to_contain_text("Alarm 1,")
    assert page.url.endswith(f"#alarm-{demo_run[0].row}")
    page.locator("#entry a").click()
    heading(page).to_contain_text("End of alarm 1,")
    assert page.evaluate("document.activeElement.tagName") == "H2"
    page.reload()
    heading(page).to_contain_text("End of alarm 1,")
    page.go_back()
    heading(page).to_contain_text("Alarm 1,")
    heading(open_page(demo_page, address=f"#alarm-{demo_run[0].row}")).to_contain_text("Alarm 1,")
    assert page.is_hidden("#absent") and open_page(demo_page, address="#alarm-7").is_visible("#absent")


def test_the_timeline_shows_a_fault_until_its_end(open_page, demo_page, demo_run):
    page = open_page(demo_page)
    axis, bar = (
        page.locator(f"#timeline svg[viewBox] {part}").first.bounding_box() for part in (".axis", ".fault")
    )
    rows = [(x - axis["x"]) / axis["width"] * ROWS for x in (bar["x"], bar["x"] + bar["width"])]
    assert rows == pytest.approx([demo_run[0].row, demo_run[2].row], abs=10)
    page.mouse.click(bar["x"], bar["y"] + 60)
    heading(page).to_contain_text("Alarm 1,")


def test_the_keyboard_moves_through_the_list_and_keeps_the_focus(open_page, demo_page):
    page = open_page(demo_page)
    page.focus("#filter")
    page.keyboard.press("Tab")
    for key, name in (
        ("ArrowUp", "Alarm 1,"),
        ("ArrowUp", "Alarm 1,"),
        ("End", "End of"),
        ("ArrowUp", "Alarm 2,"),
    ):
        page.keyboard.press(key)
        heading(page).to_contain_text(name)
        assert page.evaluate("document.activeElement.textContent").startswith(name)
    page.focus("#earlier")
    for _ in range(3):
        page.keyboard.press("Enter")
    heading(page).to_contain_text("Alarm 1,")
    expect(page.locator("#earlier")).to_be_focused()


@pytest.mark.parametrize(("words", "found"), [("FAN-SPEED appeared", 1), ("2025-03-05", 1), ("nothing", 0)])
def test_the_list_is_filtered(open_page, demo_page, words, found):
    page = open_page(demo_page)
    page.fill("#filter", words)
    assert page.locator(f"{ALARMS}:visible").count() == found
    assert page.inner_text("#matches") == f"{found} of 3 match."


def test_choosing_an_alarm_brings_it_into_view_on_a_phone(open_page, demo_page):
    page = open_page(demo_page, PHONE)
    for link in page.locator("#summary a").first, page.locator(ALARMS).nth(1), page.locator(ALARMS).nth(1):
        page.evaluate("scrollTo(0, 0)")
        link.dispatch_event("click")
        heading(page).to_be_in_viewport(ratio=1)


def test_on_paper_there_is_the_whole_timeline_and_every_alarm(open_page, demo_page, tmp_path):
    if shutil.which("pdftotext") is None:
        pytest.skip("there is no pdftotext on PATH")
    page = open_page(demo_page, 1900)
    page.fill("#filter", "nothing")
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "page.pdf", "-"], capture_output=True, text=True
    ).stdout
    sheets = [" ".join(sheet.split()) for sheet in text.split("\f")]
    assert "2025-03-04 2025-03-05 2025-03-06" in sheets[0]
    assert sum(len(re.findall(r"(It began|The change ended) at about", sheet)) for sheet in sheets) == 3
    # Each caption is on the sheet of the words inside its picture.
    for caption, inside, count in (
        ("against (what|its) ", "observed less expected", 3),
        ("Before rows", "After rows", 2),
    ):
        assert [len(re.findall(caption, sheet)) for sheet in sheets] == [
            sheet.count(inside) for sheet in sheets
        ]
        assert sum(sheet.count(inside) for sheet in sheets) == count


def test_dates_stand_at_their_own_rows(open_page, demo_page):
    page = open_page(demo_page)
    axis = page.locator("#timeline line.axis").first
    left, right = (float(axis.get_attribute(end)) for end in ("x1", "x2"))
    tick = float(page.locator("#timeline text", has_text="2025-03-05").get_attribute("x"))
    assert (tick - left) / (right - left) * ROWS == pytest.approx(2 * 24 * 60, abs=1)


def test_it_fits_a_phone_and_follows_the_window(open_page, demo_page):
    page = open_page(demo_page)
    page.set_viewport_size({"width": PHONE, "height": 700})
    page.wait_for_selector(f"#timeline svg[width='{PHONE - 32}']")
    visit_every_alarm(page)


def test_names_stay_text(open_page, awkward_table, tmp_path):
    names = list(awkward_table)
    table = {"when": [f"<b>{row}</b>" for row in range(2000)], **awkward_table}
    iw.watch(table, time="when", arl=1e6).report(tmp_path / "page.html", title=names[2])
    page = open_page(tmp_path / "page.html")
    assert page.title().endswith(names[2])
    assert all(name in page.inner_text("#summary") for name in [*names[:4], "<b>0</b>"])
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
    assert page.locator(ALARMS).count() == len(alarms) > 0
    visit_every_alarm(page)
    assert {str(node) for node in alarms[-1].changes[0].nodes} <= marked_names(page)

    iw.watch(two_changes[:1000], model, arl=1e5, report=tmp_path / "quiet.html", **settings)
    page = open_page(tmp_path / "quiet.html")
    assert page.inner_text("h1") == "No alarm" and page.is_hidden("#entries")
    assert "missed" in page.inner_text("#summary")


def test_a_change_in_the_very_first_row(open_page, chains, tmp_path):
    rows = chains().without_edge(6, 7).sample(200, 0)
    iw.watch(rows, chains(), look_for="removed", report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert marked_names(page) == {"6", "7"}
    assert_legible(page)


@pytest.mark.parametrize(("stop", "verdict"), [(1, "Still learning"), (501, "No alarm"), (1200, "1 alarm")])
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
    assert marked_names(page) == {"6", "7"}
    assert_legible(page)


def test_a_fleet_has_a_lane_for_each_unit(open_page, tmp_path):
    units = ["north #1", "<b>south</b>", "west"]
    rows = np.random.default_rng(0).standard_normal((800, 3, 4))
    rows[600:700, 0, 1] += 5
    rows[650:, 1, 2] += 5
    table = pd.DataFrame(rows.reshape(-1, 4), columns=list("abcd")).assign(
        unit=units * 800, time=pd.date_range("2025-01-01", periods=800, freq="h").repeat(3)
    )
    alarms = iw.watch(table, by="unit", arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    lanes = page.locator(".lane")
    assert lanes.locator("title").all_text_contents() == units
    assert [lane.locator(".flag").count() for lane in lanes.all()] == [1, 1, 0]
    assert page.locator(ALARMS).count() == len(alarms)
    visit_every_alarm(page)
    for lane, title in (2, units[2]), (0, units[0]):
        lanes.nth(lane).locator(".target").click()
        expect(page.locator("#timeline h3")).to_have_text(title)
    page.reload()
    heading(page).to_contain_text(units[0])
    page.fill("#filter", "south")
    assert page.locator(f"{ALARMS}:visible").count() == 1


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


def test_a_comparison_shows_its_differences_and_both_sides(open_page, linked_halfway, tmp_path):
    found = iw.compare(linked_halfway[:500], linked_halfway[500:])
    write_page(comparison_story(found), tmp_path / "page.html", None)
    page = open_page(tmp_path / "page.html", PHONE)
    heading(page).to_contain_text("a link between a and b appeared")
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
def test_real_data(open_page, real_data, tmp_path, file, layout, settings):
    settings = {name: real_data / value if name == "reference" else value for name, value in settings.items()}
    alarms = iw.watch(iw.read(real_data / file, **layout), report=tmp_path / "page.html", **settings)
    assert (tmp_path / "page.html").stat().st_size < 2e6
    for width in 1280, PHONE:
        page = open_page(tmp_path / "page.html", width)
        assert page.locator(ALARMS).count() == len(alarms) > 0
        visit_every_alarm(page, 3)
