"""Saved states of earlier formats, brought up to the present one."""

import numpy as np

from isingwatch.core.arrays import Json


def migrated(state: Json, version: int) -> Json:
    """Alters `state`, which was read from a file of this format version."""
    if version < 2:
        _from_version_1(state)
    return state


def _from_version_1(state: Json) -> None:
    watcher = state.get("watcher") or {}
    if "detectors" in watcher:
        # The known watcher's learner could begin anew only at an alarm. With look_for="added" the state also
        # lacks the pairs inside components, which the watcher takes up when it is restored.
        watcher["learned_from"] = watcher["origin"]
    elif "search" in watcher:
        # A budget took no fitted model, so no column needed the rows before.
        watcher["recent"] = np.empty((0, len(watcher["unanswered"])))
