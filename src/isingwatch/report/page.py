"""The report: one page that needs no network. Its words come from a story, and assets/ draws them."""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files
from itertools import count
from os import PathLike
from string import Template
from typing import Any

from isingwatch.core.files import replacing
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.record_log import MOST_EXCERPTS
from isingwatch.report import markup
from isingwatch.report.names import spellings
from isingwatch.report.pictures import Painter
from isingwatch.report.run_story import run_story
from isingwatch.report.story import Listing, Story

# The top of the table comes first, until these are spent. They keep a page under 10 MB.
_BYTES_FOR_WORDS, _BYTES_FOR_PICTURES = 2_500_000, 5_500_000
_SPELLINGS = 4
_STYLES = "page table charts paper"
_SCRIPTS = "drawing pointing timeline scores signals pairs networks matrices entry filter table page"


def write_report(monitor: Monitor, path: str | PathLike[str], title: str | None = None) -> None:
    """`monitor` was made with `record=True`. It may go on afterwards."""
    write_page(run_story(monitor), path, title)


def write_page(story: Story, path: str | PathLike[str], title: str | None) -> None:
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS.split())
    listings, data = _data(story)
    page = Template(_asset("page.html")).substitute(
        title=escape("isingwatch report" + (f": {title}" if title else "")),
        verdict=escape(story.verdict),
        headlines=markup.definitions(story.headlines),
        table=markup.table(listings),
        summary=markup.definitions(story.summary),
        timeline_heading=escape(story.timeline.lead),
        timeline_hint=escape(story.timeline.text),
        noun=escape(story.noun),
        reading="".join(f"<li>{escape(line)}</li>" for line in story.reading),
        style="".join(_asset(f"{name}.css") for name in _STYLES.split()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_json(data),
    )
    with replacing(path, "the report") as file:
        file.write(page.encode(errors="backslashreplace"))


def _asset(name: str) -> str:
    return files("isingwatch.report").joinpath("assets", name).read_text(encoding="utf-8")


def _json(value: Any) -> str:
    # With no "<" in it, no name can close the element that holds it.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _data(story: Story) -> tuple[list[Listing], dict[str, Any]]:
    """As much of the table as there is room for, and all that the script needs."""
    entries = {entry.address: entry for entry in story.entries}
    listed: dict[str, dict[str, Any]] = {}
    listings, room = [], _BYTES_FOR_WORDS
    for listing in story.table:
        words = {
            address: {name: value for name, value in vars(entries[address]).items() if name != "paint"}
            for address in listing.addresses
        }
        room -= len(_json([_plain(listing), words])) + len(markup.table_row(listing))
        if room < 0:
            break
        listings.append(listing)
        listed |= words
    painter, room, painted = Painter(min(len(listed), MOST_EXCERPTS)), _BYTES_FOR_PICTURES, count()
    for address, shown in listed.items():
        known = len(painter.numbers)
        if (pictures := entries[address].paint(painter)) is None:
            continue
        room -= len(_json([pictures, list(painter.numbers)[known:] * _SPELLINGS]))
        if room < 0 or next(painted) == 2 * MOST_EXCERPTS:
            painter.numbers = dict(list(painter.numbers.items())[:known])
            break
        shown["pictures"] = pictures
    return listings, {
        "lanes": list(map(vars, story.lanes)),
        "table": list(map(_plain, listings)),
        "entries": [listed[address] for address in entries if address in listed],
        "first": listings[story.chosen].address if story.chosen < len(listings) else None,
        "unlisted": story.unlisted + len(story.table) - len(listings),
        "names": spellings([str(name) for name in painter.numbers]),
    }


def _plain(listing: Listing) -> dict[str, Any]:
    """The cells' text is in the page already."""
    return vars(listing) | {"cells": [cell.order for cell in listing.cells.values()]}
