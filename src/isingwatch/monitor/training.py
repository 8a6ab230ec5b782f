"""Rows with times wait until training would end, for they decide how the watcher is to be set up."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Json
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, Settings
from isingwatch.reading.stamps import INSTANT
from isingwatch.timing.pace import Pace
from isingwatch.timing.rows import Pile, Rows
from isingwatch.timing.timeline import Timeline

_MOST_ROWS, _MOST_CELLS = 131_072, 2**25
_ROWS_WITH_A_MODEL = 10


class Training(NamedTuple):
    """It never changes: `with_rows` returns its successor."""

    held: Pile | None = None
    elapsed: float = 0.0
    instant: float = np.nan

    @property
    def rows(self) -> int:
        return self.held.rows if self.held else 0

    def with_rows(self, rows: Rows, settings: Settings, *, has_model: bool) -> tuple["Training", int | None]:
        """And, once that is known, how many rows in all are enough to go by."""
        most = _most_held(rows)
        span = None if has_model else microseconds(settings.train)
        enough = _ROWS_WITH_A_MODEL if has_model else most if span else min(settings.training_rows, most)
        elapsed, instant, seen = self.elapsed, self.instant, enough
        if span and rows.stamps is not None and np.isfinite(rows.stamps[:, INSTANT]).any():
            timed = np.flatnonzero(np.isfinite(rows.stamps[:, INSTANT]))[:most]
            instants = rows.stamps[timed, INSTANT]
            # Neither one long gap nor one stray time may pass for the whole of training.
            steps = np.nan_to_num(np.diff(instants, prepend=instant)).clip(-span / 4, span / 4)
            passed = elapsed + np.cumsum(steps)
            if passed.max() >= span:
                enough = min(enough, self.rows + int(timed[(passed >= span).argmax()]))
                seen = min(seen, enough + 1)
            elapsed, instant = float(passed[-1]), float(instants[-1])
        if self.rows + len(rows) >= seen:
            return self, enough
        return Training(Pile.on(self.held, rows), elapsed, instant), None

    def expected_rows(self, settings: Settings) -> int:
        span = microseconds(settings.train)
        if span is None or self.elapsed <= 0:
            return max(settings.training_rows, self.rows + 1)
        return max(round((self.rows - 1) * span / self.elapsed), self.rows + 1)

    def state(self) -> Json:
        return {"held": self.held and self.held.state(), "elapsed": self.elapsed, "instant": self.instant}

    @classmethod
    def restored(cls, state: Json) -> "Training":
        return cls(Pile.restored(state["held"]), state["elapsed"], state["instant"])


def places_to_train(rows: Rows, pace: Pace | None, settings: Settings) -> int | None:
    """`train` in places, from the `rows` that were held. None where it stands as it is."""
    if pace is None:
        return None
    places = int(Timeline(pace).place(len(rows), rows.stamps)[-1]) + 1
    span = microseconds(settings.train)
    if span is None:
        return max(places + settings.training_rows - len(rows), FEWEST_TRAINING_ROWS)
    if len(rows) < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"train is {settings.train}, which holds fewer than the {FEWEST_TRAINING_ROWS} rows that it needs"
        )
    # Where the rows were too many to hold, the rest are taken to come at the same pace.
    is_cut_short = len(rows) >= _most_held(rows)
    assert rows.stamps is not None
    passed = np.nanmax(rows.stamps[:, INSTANT]) - np.nanmin(rows.stamps[:, INSTANT]) + pace.step
    return max(places, round(places * span / passed) * is_cut_short)


def names_in_training(rows: Rows, certain: tuple[Node, ...]) -> tuple[Node, ...]:
    """The `certain` ones, and then the others that have a value, in the order of their first."""
    present = rows.values == rows.values
    order = np.argsort(present.argmax(axis=0), kind="stable").tolist()
    return tuple(
        dict.fromkeys(
            [*certain, *(rows.naming.names[column] for column in order if present[:, column].any())]
        )
    )


def _most_held(rows: Rows) -> int:
    return max(min(_MOST_ROWS, _MOST_CELLS // rows.values.shape[1]), 1000)
