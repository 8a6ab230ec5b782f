"""Saved states of format 2, brought up to format 3."""

from typing import Any

import numpy as np

from isingwatch.core.arrays import Json
from isingwatch.core.codec import encoded
from isingwatch.core.settings import DEFAULT_ARL
from isingwatch.detect.guard.guard import Guard
from isingwatch.detect.guard.tables import Tables
from isingwatch.detect.novelty.severity import Severity
from isingwatch.detect.novelty.walks import Walks


def from_version_2(state: Json) -> None:
    layout = state.get("command", {}).get("layout", {})
    if layout.get("bin"):
        # A width such as 350ms was kept with the error of its rounding.
        layout["bin"] = float(f"{layout['bin']:.15g}")
    for track in state["fleet"]["tracks"]:
        pipeline = track["pipeline"] = track.pop("lookout")
        succession = track["gate"]["succession"]
        succession["likeness"] = np.inf if succession["is_repeating"] else 0.0
        watcher = pipeline["watcher"] if pipeline else {}
        if "pair_odds" in watcher.get("search", {}):
            watcher["search"]["inside_odds"] = 0.0
        for learned in watcher, watcher.get("learned") or {}:
            if "casebook" in learned:
                _learned(learned, is_default=state["model"] is None)
        rows = dict(pipeline["reported"]) if pipeline else {}
        tracked = {rows.get(each["row"], each["row"]): each for each in watcher.get("incidents", ())}
        track["incidents"] = [
            _incident(alarm, tracked.get(alarm["row"]), pipeline["names"])
            for alarm in track.pop("open_alarms")
        ]


def _incident(alarm: Json, tracked: Json | None, names: list[Any]) -> Json:
    """The row at which a change was adopted was not kept, but that at which it fell due was."""
    is_adopted = tracked is not None and tracked["adopted"]
    columns = [node for change in alarm["changes"] for node in change["nodes"]]
    columns += [names[column] for column in tracked["columns"]] if tracked else []
    return {
        "row": alarm["row"],
        "unit": alarm["unit"],
        "alarms": [alarm],
        "columns": list(dict.fromkeys(columns)),
        "changes": alarm["changes"],
        "state": "adopted" if is_adopted else "open",
        "start_row": alarm["change_row"],
        "start_time": alarm["change_time"],
        "end_row": tracked["due"] - 1 + alarm["row"] - tracked["row"] if tracked and is_adopted else None,
    }


def _learned(watcher: Json, *, is_default: bool) -> None:
    watcher["incidents"] = list(map(_tracked, watcher.pop("casebook")["incidents"]))
    # Its evidence is in the rows, so an alarm that was put off is raised when the next window crosses.
    del watcher["waiting"]
    watcher["guarding"] = watcher["scorer"] = None
    watcher["relapses"], watcher["baseline"]["held_splits"] = {"ends": []}, None
    watcher["health"]["excused"] = np.zeros(len(watcher["health"]["unwell"]), np.bool_)
    if is_default and watcher["armed_at"] is not None:
        watcher["guarding"] = _guarding(watcher)


def _tracked(old: Json) -> Json:
    """What it expected is found again: each such feature crosses, and joins it."""
    symptom = {
        "source": "signs" if old["side"] is None else "values",
        "signature": old["signature"],
        "scale": old["scale"][:2],
        "start": old["starts"][1],
        "model": old["side"],
    }
    return {name: old[name] for name in ("starts", "due", "is_wide", "active_until", "adopted", "normal")} | {
        "row": old["alarm_row"],
        "told_at": old["alarm_row"],
        "since": old["starts"][2],
        "origin": old["starts"][2],
        "columns": old["members"],
        "doubt": old["borne_out"],
        "symptoms": [symptom] * old["tracer"],
        "is_told": old["tracer"],
    }


def _guarding(watcher: Json) -> Json:
    """From the rows that it has kept, after those of a reference."""
    history = watcher["baseline"]["history"]
    rows, width = history["raw"], history["raw"].shape[1]
    if watcher["baseline"]["reference"] and watcher["has_model"]:
        model = watcher["models"][0]
        reference, is_plain = np.full((len(model["raw"]), width), np.nan), model["codes"] == 0
        reference[:, model["columns"][is_plain]] = model["raw"][:, is_plain]
        rows = np.vstack([reference, rows[(rows == rows).any(axis=1)]])
    guard, severity = Guard(Tables.empty(width), 0, DEFAULT_ARL), Severity(width, DEFAULT_ARL)
    guard.watch(np.ones(width, np.bool_), np.ones(width, np.bool_))
    guard.learn(rows, history["stop"])
    walks = Walks.of(rows)
    severity.advance(walks.returns(rows), watching=False)
    return {"guard": list(guard.tables), "severity": severity.state(), "walks": encoded(walks)}
