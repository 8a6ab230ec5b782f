"""Telling the user of columns that cannot be watched."""

from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Flags, Integers
from isingwatch.core.watcher import Context
from isingwatch.core.words import list_names
from isingwatch.learned.baseline import Baseline
from isingwatch.predict.columns.layout import given_columns, ignored_columns
from isingwatch.predict.columns.splits import WORDS, Method

_ROWS_TO_MEET, _FEWEST_SHARED = 4096, 8
_MOST_PAIRS_NAMED = 4
_TOO_SLOW = "(too slow to change so far)"


class HealthState(TypedDict):
    unwell: Flags
    excused: Flags
    richest: Integers
    unwatched: list[str]


class Health:
    def __init__(self, context: Context, baseline: Baseline) -> None:
        self._context, self._baseline = context, baseline
        self._unwell = np.zeros(len(context.names), np.bool_)
        self.excused = np.zeros(len(context.names), np.bool_)
        """Those whose latest cells are excluded. To the baseline they are silent, but that is no news."""
        self._richest = baseline.encoder.methods
        self._matters = ~ignored_columns(context)
        self._unwatched: list[str] = []
        """What the last baseline left out."""

    def attend(self) -> None:
        """After a row on which some column went silent, got stuck or recovered."""
        silent, stuck = self._baseline.encoder.silent, self._baseline.encoder.stuck
        silent = np.where(self.excused, self._unwell, silent)
        self._note(silent & ~self._unwell, "went silent, and cannot be watched until values come")
        self._note(stuck & ~silent & ~self._unwell, "stuck at one value")
        self._note(self._unwell & ~silent & ~stuck, "working again")
        self._unwell = silent | stuck

    def review(self, *, is_first: bool) -> None:
        """After each new baseline."""
        baseline, epoch = self._baseline, self._baseline.epoch
        assert epoch is not None
        layout = epoch.layout
        methods = baseline.encoder.methods
        is_pending = baseline.encoder.numeric & ~layout["signs"] & ~layout["by_value"]
        # Tell of a column that proves richer than it looked, but not of each quiet spell that it has.
        richer = (
            (methods > self._richest)
            & ~is_pending
            & (not is_first)
            & ~(layout["by_value"] & (self._richest >= Method.MEDIAN))
        )
        self._note(richer & layout["by_value"], "now watched by its values")
        for method in np.unique(methods[richer & ~layout["by_value"]]):
            self._note(richer & ~layout["by_value"] & (methods == method), f"now {WORDS[Method(method)]}")
        self._richest = np.maximum(self._richest, methods * ~is_pending)

        given = given_columns(self._context)
        watched = (layout["signs"] | layout["by_value"]) & (methods != Method.WAITING)
        untrained = self._matters & ~watched & ~given & (methods != Method.COUNTER) & layout["usable"]
        lacking = "too few values in the reference" if baseline.reference else "too few values so far"
        unwatched = [f"{self._names(untrained)} ({lacking})"] * bool(untrained.any())
        unwatched += [f"the rates and mutual links of {self._names(epoch.slow)} {_TOO_SLOW}"] * bool(
            epoch.slow.any()
        )
        if epoch.young.any():
            unwatched.append(f"the level and size of {self._names(epoch.young)} (no whole cycle so far)")
        unwatched += self._strangers(watched & layout["usable"] & (methods != Method.COUNTER))
        for text in unwatched:
            # Slow columns come in one by one, which is no news.
            if not any(
                text == old or (text.endswith(_TOO_SLOW) and old.endswith(_TOO_SLOW))
                for old in self._unwatched
            ):
                self._context.note(max(baseline.history.stop - 1, 0), f"Not watched: {text}.")
        self._unwatched = unwatched

    def unwatched(self) -> list[str]:
        silent = self._baseline.encoder.silent & self._matters & ~self.excused
        return [f"{self._names(silent)} (silent)"] * bool(silent.any()) + self._unwatched

    def state(self) -> HealthState:
        return {
            "unwell": self._unwell.copy(),
            "excused": self.excused.copy(),
            "richest": self._richest.copy(),
            "unwatched": self._unwatched,
        }

    def restore(self, state: HealthState) -> None:
        self._unwell, self._richest = (
            np.array(state["unwell"], np.bool_),
            np.array(state["richest"], np.int64),
        )
        self._unwatched, self.excused = state["unwatched"], np.array(state["excused"], np.bool_)

    def _strangers(self, watched: Flags) -> list[str]:
        """The pairs that hardly ever have values in the same row."""
        schedule = self._baseline.schedule
        rows = self._baseline.history.raw.rows(
            max(schedule.origin, schedule.fitted_at - _ROWS_TO_MEET), schedule.fitted_at
        )
        if self._baseline.reference is not None:
            rows = self._baseline.history.spins.rows(schedule.origin, schedule.fitted_at)[-_ROWS_TO_MEET:]
        present = rows == rows if rows.dtype == float else rows != 0
        present = present[present.any(axis=1)]
        gappy = np.flatnonzero(watched & (present.sum(axis=0) < 0.6 * len(present)))
        if not len(gappy):
            return []
        shared = present[:, gappy].T.astype(np.float32) @ present.astype(np.float32)
        lonely = (
            (shared < min(_FEWEST_SHARED, len(present) // 8))
            & watched
            & (gappy[:, None] != np.arange(len(watched)))
        )
        pairs = sorted(
            {(min(gappy[first], second), max(gappy[first], second)) for first, second in np.argwhere(lonely)}
        )
        names = [
            f"{self._context.names[first]} with {self._context.names[second]}" for first, second in pairs
        ]
        return [f"the links of {list_names(names, _MOST_PAIRS_NAMED)} (they never share a row)"] * bool(pairs)

    def _names(self, columns: Flags) -> str:
        return list_names([self._context.names[column] for column in np.flatnonzero(columns).tolist()])

    def _note(self, columns: Flags, words: str) -> None:
        if (columns := columns & self._matters).any():
            self._context.note(self._baseline.history.stop - 1, f"{self._names(columns)}: {words}.")
