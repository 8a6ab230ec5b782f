import base64
import json
import re
import shutil
from contextlib import ExitStack, closing
from functools import cache

import numpy as np
import pytest

import isingwatch as iw
from isingwatch.cli import demo

AWKWARD_NAMES = [
    "<script>window.ran=1</script>",
    "=1+1",
    "</script><img src=x onerror='window.ran=1'>",
    r"$\frac{a$ ${title} <!--",
    "__proto__",
    "温度 🌡",
]


def chains(nodes=20, coupling=0.8):
    return iw.Ising(nodes, {(node, node + 1): coupling for node in range(nodes - 1) if node % 5 != 4})


@pytest.fixture(name="chains")
def chains_fixture():
    return chains


@pytest.fixture(scope="session")
def two_changes():
    """Nodes 2 and 12 join at row 1000, and 6 and 7 part at row 2000."""
    joined = chains().with_coupling(2, 12, 0.9)
    rows = np.vstack(
        [model.sample(1000, seed) for seed, model in enumerate([chains(), joined, joined.without_edge(6, 7)])]
    )
    rows.flags.writeable = False
    return rows


@pytest.fixture
def awkward_table():
    """Two links appear, among columns whose names look like markup, formulas and mathematics."""
    rows = np.random.default_rng(0).choice([-1, 1], (2000, len(AWKWARD_NAMES)))
    rows[800:, 1] = rows[800:, 0]
    rows[1500:, 3] = rows[1500:, 2]
    return dict(zip(AWKWARD_NAMES, rows.T, strict=True))


@pytest.fixture
def page_data():
    def read(path):
        return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])

    return read


@pytest.fixture
def unpacked():
    def unpack(packed):
        counts = [np.frombuffer(base64.b64decode(text), "<u2") for text in packed["series"]]
        return [np.where(each == 0xFFFF, np.nan, packed["low"] + packed["unit"] * each) for each in counts]

    return unpack


@pytest.fixture(scope="session")
def demo_run():
    return iw.watch(demo.simulated_plant(0), train=demo.TRAIN, arl=demo.ARL, record=True)


@pytest.fixture(scope="session")
def demo_page(demo_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "demo.html"
    demo_run.report(path)
    return path


@pytest.fixture(scope="session")
def busy_page(tmp_path_factory):
    """A brief fault in each of m2 to m13, larger and larger, and then a mild one in m1 that is open."""
    rows = np.random.default_rng(0).standard_normal((4000, 13))
    for column, start in enumerate(range(900, 3300, 200), 1):
        rows[start : start + 40, column] += 5 + column + 15 * (column == 12)
    rows[3800:, 0] += 1.5
    columns = {f"m{number}": column for number, column in enumerate(rows.T, 1)}
    path = tmp_path_factory.mktemp("pages") / "busy.html"
    alarms = iw.watch(
        {"time": np.datetime64("2025-01-01T00") + np.arange(4000), **columns}, arl=1e6, report=path
    )
    return path, columns, alarms.incidents


@pytest.fixture(scope="module")
def launch():
    """Each browser is started once, when it is first wanted."""
    playwright = pytest.importorskip("playwright.sync_api")

    @cache
    def launched(program):
        if (path := shutil.which(program)) is None:
            pytest.skip(f"there is no {program} on PATH")
        if program == "chromium":
            return stack.enter_context(closing(driver.chromium.launch(executable_path=path)))
        # This channel drives an ordinary Firefox through WebDriver BiDi, if their versions agree.
        firefox = stack.enter_context(
            closing(driver.firefox.launch(channel="moz-firefox", executable_path=path))
        )
        try:
            firefox.new_context().close()
        except playwright.Error as error:
            if "unknown command" not in error.message:
                raise
            return None
        return firefox

    with playwright.sync_playwright() as driver, ExitStack() as stack:
        yield launched


@pytest.fixture
def program():
    return "chromium"


@pytest.fixture
def open_page(launch, program):
    """Opens a file, and fails the test if the page then logs, throws or asks for anything."""
    if (browser := launch(program)) is None:
        pytest.skip(f"this Playwright sends commands that {program} does not know: try playwright 1.62")
    complaints, context = [], browser.new_context(offline=True, has_touch=True)

    def open_file(path, width=1280, address="", height=900):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: request.url != path.as_uri() and complaints.append(request.url))
        page.goto(path.as_uri() + address)
        return page

    yield open_file
    context.close()
    assert complaints == []
