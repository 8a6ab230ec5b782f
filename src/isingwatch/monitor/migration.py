"""Saved states of earlier formats, brought up to the present one."""

import numpy as np

from isingwatch.core.arrays import Json


def migrated(state: Json, version: int) -> Json:
    """Alters `state`, which was read from a file of this format version."""
    if version < 2:
        _from_version_1(state)
    return state


def _from_version_1(state: Json) -> None:
    state["reference"] = None
    state["settings"] |= {"given": [], "lags": None, "min_change": None, "categorical": []}
    state["settings"] |= {"every": None, "by": None, "group": None, "missing": []}
    if state["intake"]["roles"]:
        state["intake"]["roles"]["coded"] = []
    watcher = state.get("watcher") or {}
    if "encoder" in watcher:
        state["watcher"] = _learned_from_version_1(watcher)
    elif "detectors" in watcher:
        watcher["learned"] = watcher["learned"] and _learned_from_version_1(watcher["learned"])
        # The known watcher's learner could begin anew only at an alarm. With look_for="added" the state also
        # lacks the pairs inside components, which the watcher takes up when it is restored.
        watcher["learned_from"] = watcher["origin"]
    elif "search" in watcher:
        # A budget took no fitted model, so no column needed the rows before.
        watcher["recent"] = np.empty((0, len(watcher["unanswered"])))


def _learned_from_version_1(old: Json) -> Json:
    """It keeps its rows, splits and schedule. What was worked out from them is learned again on opening."""
    schedule = old["schedule"] | {"horizon": old["last_planned_row"]}
    if old["armed"]:
        schedule["next_fit"] = old["rows"]
    no_categories = {"coded": np.zeros(0, np.int64), "codes": np.zeros((old["spins"]["rows"], 0), np.int8)}
    return {
        "baseline": {
            "encoder": old["encoder"],
            "history": {"stop": old["rows"], "raw": old["raw"], "spins": old["spins"], **no_categories},
            "schedule": schedule,
            "layout": None,
            "reference": None,
            "phase": 0,
        },
        "casebook": {"incidents": [], "last_closed": None},
        "health": {"unwell": old["unwell"], "richest": old["richest"], "unwatched": []},
        "models": [],
        "has_model": False,
        "armed_at": old["armed_at"],
        "waiting": None,
    }
