"""The page in real Chromium. `open_page` fails any test whose page logs an error or makes a request."""

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.cli.demo import ARL, EVENTS, TRAIN, simulated_plant

ALARMS = "#alarm-list button"
PHONE = 360

CLIPPED_OR_COLLIDING_TEXT = """() => [...document.querySelectorAll("svg[role=img]")].flatMap((picture) => {
  const frame = picture.getBoundingClientRect();
  const texts = [...picture.querySelectorAll("text")].map((t) => [t.textContent, t.getBoundingClientRect()]);
  const meet = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  const clipped = (a) => a.left < frame.left - 1 || a.right > frame.right + 1;
  return texts
    .filter(([, a], i) => clipped(a) || texts.slice(0, i).some(([, b]) => meet(a, b)))
    .map(([text]) => text);
})"""


def assert_legible(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(CLIPPED_OR_COLLIDING_TEXT) == []
    assert not any(word in page.inner_text("main") for word in ("NaN", "undefined", "null", "false,"))


def visit_every_alarm(page):
    for button in page.locator(ALARMS).all():
        button.dispatch_event("click")
        assert page.locator("#alarm figure svg").count() == 2
        assert_legible(page)


def marked_names(page):
    return set(page.locator("#alarm figure text.marked").all_text_contents())


@pytest.fixture(scope="module")
def demo_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "demo.html"
    iw.watch(simulated_plant(0), train=TRAIN, arl=ARL, report=path)
    return path


def test_choosing_an_alarm_changes_the_view(open_page, demo_page):
    page = open_page(demo_page)
    assert page.locator(ALARMS).count() == len(EVENTS)
    for index, event in enumerate(EVENTS):
        page.locator(ALARMS).nth(index).click()
        assert marked_names(page) == set(event.nodes)
        assert all(node in page.inner_text("#trace h3") for node in event.nodes)
        before, after = page.locator("#alarm figure").all()
        drawn = [side.locator(".link.changed").count() for side in (before, after)]
        assert drawn == ([0, 1] if event.coupling else [1, 0])
        seats = [
            side.locator("g").evaluate_all("all => all.map((g) => g.outerHTML)") for side in (before, after)
        ]
        assert seats[0] == seats[1]


def test_the_timeline_and_the_keyboard_choose_alarms_too(open_page, demo_page):
    page = open_page(demo_page)
    flag = page.locator("#timeline path.flag").nth(1).bounding_box()
    page.mouse.click(flag["x"], flag["y"] + 60)
    assert marked_names(page) == set(EVENTS[1].nodes)
    page.focus("#earlier")
    page.keyboard.press("Enter")
    assert page.inner_text("#alarm h2").startswith("Alarm 1,")
    assert page.is_disabled("#earlier")


def test_dates_stand_at_their_own_rows(open_page, demo_page):
    page = open_page(demo_page)
    axis = page.locator("#timeline line.axis").first
    left, right = (float(axis.get_attribute(end)) for end in ("x1", "x2"))
    tick = float(page.locator("#timeline text", has_text="2025-03-05").get_attribute("x"))
    assert (tick - left) / (right - left) * 6000 == pytest.approx(2 * 24 * 60, abs=1)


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
        page.locator(ALARMS).nth(index).click()
        assert all(name in page.inner_text("#alarm h2") for name in names[2 * index : 2 * index + 2])
        assert set(names) <= set(page.locator("#alarm figure title").all_text_contents())
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 2, 0]


def test_long_names_fit_a_phone(open_page, two_changes, tmp_path):
    names = [f"datacentre_seven_rack_twelve_power_supply_outlet_temperature_{node}" for node in range(20)]
    iw.watch(pd.DataFrame(two_changes, columns=names), arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", PHONE)
    visit_every_alarm(page)
    assert {name[-2:] for name in marked_names(page)} == {"_6", "_7"}


def test_hundreds_of_nodes_get_a_neighbourhood_and_a_matrix(open_page, chains, tmp_path):
    model = chains(150)
    rows = np.vstack([model.sample(800, 0), model.with_coupling(7, 112, 1.0).sample(500, 1)])
    iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    shown = set(page.locator("#alarm figure text").all_text_contents())
    assert {"6", "7", "8", "111", "112", "113"} <= shown and len(shown) <= 24
    assert page.locator("canvas").count() == 3
    page.locator("canvas").first.hover(position={"x": 20, "y": 100})
    assert " before, " in page.inner_text("#cell")


def test_choosing_another_change_draws_it_over_time(open_page, chains, tmp_path):
    rows = chains().sample(1500, 0)
    rows[1000:, [12, 17]] = rows[1000:, [2, 7]]
    alarms = iw.watch(rows, arl=1e6, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    first = page.inner_text("#trace")
    page.locator("button.change").nth(1).click()
    assert page.inner_text("#trace") != first
    assert all(f"node {node}" in page.inner_text("#trace h3") for node in alarms[-1].changes[1].nodes)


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
    assert page.inner_text("h1") == "No alarm" and page.is_hidden("#alarms")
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


def test_a_resumed_run_shows_a_change_that_began_before_it(open_page, two_changes, tmp_path):
    earlier = iw.Monitor(arl=1e6)
    earlier.update(two_changes[:2020])
    monitor = iw.Monitor.from_state(earlier.state(), record=True)
    [alarm] = monitor.update(two_changes[2020:])
    assert alarm.change_row < 2020
    iw.Alarms([alarm], monitor).report(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert "980 rows. This run resumed at row 2,020" in page.inner_text("#summary")
    assert marked_names(page) == {"6", "7"}
    assert_legible(page)


@pytest.mark.parametrize(
    ("file", "layout", "settings"),
    [
        ("stocks_20/sp500_dataset.csv.gz", {}, {}),
        ("stocks_452/prices.csv.gz", {}, {}),
        ("senate/sen107kh.csv", {"transpose": True}, {"up": [1, 2, 3], "down": [4, 5, 6], "train": 100}),
    ],
)
def test_real_data(open_page, real_data, tmp_path, file, layout, settings):
    alarms = iw.watch(iw.read(real_data / file, **layout), report=tmp_path / "page.html", **settings)
    assert (tmp_path / "page.html").stat().st_size < 1e6
    for width in 1280, PHONE:
        page = open_page(tmp_path / "page.html", width)
        assert page.locator(ALARMS).count() == len(alarms) > 0
        visit_every_alarm(page)
