"""The report: one page that needs no network. Its words come from a story, and assets/ draws them."""

import base64
import hashlib
import json
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from os import PathLike
from string import Template
from typing import Any

from isingwatch.core.files import replacing
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.record_log import MOST_EXCERPTS
from isingwatch.report.names import spellings
from isingwatch.report.pictures import Painter
from isingwatch.report.run_story import run_story
from isingwatch.report.story import Line, Story

# Entries near the chosen one come first, until these are spent. They keep a page under 10 MB.
_BYTES_FOR_WORDS, _BYTES_FOR_PICTURES = 2_000_000, 6_500_000
_SPELLINGS = 4
_SCRIPTS = "drawing", "timeline", "signals", "pairs", "networks", "matrices", "entry", "page"


def write_report(monitor: Monitor, path: str | PathLike[str], title: str | None = None) -> None:
    """`monitor` was made with `record=True`. It may go on afterwards."""
    write_page(run_story(monitor), path, title)


def write_page(story: Story, path: str | PathLike[str], title: str | None) -> None:
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    page = Template(_asset("page.html")).substitute(
        title=escape("isingwatch report" + (f": {title}" if title else "")),
        verdict=escape(story.verdict),
        summary="".join(
            f"<dt>{escape(term)}</dt><dd>{_lines(lines)}</dd>"
            for term, lines in story.summary.items()
            if lines
        ),
        timeline_heading=escape(story.timeline.lead),
        timeline_hint=escape(story.timeline.text),
        noun=escape(story.noun),
        reading="".join(f"<li>{escape(line)}</li>" for line in story.reading),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_json(_data(story)),
    )
    with replacing(path, "the report") as file:
        file.write(page.encode(errors="backslashreplace"))


def _asset(name: str) -> str:
    return files("isingwatch.report").joinpath("assets", name).read_text(encoding="utf-8")


def _json(value: Any) -> str:
    # With no "<" in it, no name can close the element that holds it.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _lines(lines: Iterable[Line]) -> str:
    def lead(line: Line) -> str:
        if line.address is None:
            return escape(line.lead)
        return f'<a href="#{escape(line.address)}">{escape(line.lead)}</a>'

    return "".join(f"<p>{lead(line)}{escape(line.text)}</p>" for line in lines)


def _data(story: Story) -> dict[str, Any]:
    painter = Painter(min(len(story.entries), MOST_EXCERPTS))
    listed: dict[int, dict[str, Any]] = {}
    for_words, for_pictures = _BYTES_FOR_WORDS, _BYTES_FOR_PICTURES
    chosen = story.chosen % max(len(story.entries), 1)
    for index in sorted(range(len(story.entries)), key=lambda index: abs(index - chosen)):
        entry = story.entries[index]
        words = {name: value for name, value in vars(entry).items() if name != "paint"}
        for_words -= len(_json(words))
        if for_words < 0:
            break
        known = len(painter.numbers)
        if (
            for_pictures > 0
            and len(listed) <= 2 * MOST_EXCERPTS
            and (pictures := entry.paint(painter)) is not None
        ):
            for_pictures -= len(_json([pictures, list(painter.numbers)[known:] * _SPELLINGS]))
            if for_pictures > 0:
                words["pictures"] = pictures
            else:
                painter.numbers = dict(list(painter.numbers.items())[:known])
        listed[index] = words
    return {
        "lanes": list(map(vars, story.lanes)),
        "entries": [listed[index] for index in sorted(listed)],
        "first": story.entries[story.chosen].address if listed else None,
        "unlisted": story.unlisted + len(story.entries) - len(listed),
        "names": spellings([str(name) for name in painter.numbers]),
    }
