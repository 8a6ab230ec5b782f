"""A run's latest rows, watched many times by a stand-in for its monitor, with changes planted in them."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.errors import InputError
from isingwatch.core.mattering import Mattering
from isingwatch.core.one_thread import one_thread
from isingwatch.core.patterns import chosen
from isingwatch.core.settings import FEWEST_TRAINING_ROWS
from isingwatch.core.watcher import Context, Watcher
from isingwatch.core.workers import HERE
from isingwatch.learned.watcher import LearnedWatcher
from isingwatch.monitor.choice import make_watcher
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.track import Track
from isingwatch.report.planting import IN_NUMBERS, IN_TWO_VALUES, Plant, memory
from isingwatch.report.signals import is_a_total
from isingwatch.report.stretches import is_two_valued
from isingwatch.timing.timeline import spread

TRIES = 12
"""Another try would be harder than all of these once in thirteen times."""
_STRETCHES = 4
_SHORTEST_STRETCH, _USUAL_STRETCH, _LONGEST_STRETCH = 20, 200, 500
_MOST_ROWS, _MOST_COLUMNS, _LARGEST_MODEL = 4096, 12, 200
_LARGEST_VALUE = 1e100
"""The squares of larger ones could overflow."""


class Trials:
    """Raises `InputError` if the rows will not do."""

    def __init__(self, monitor: Monitor, track: Track) -> None:
        self._monitor, settings = monitor, track.settings
        values = _latest_rows(monitor, track)
        targets, is_two = _targets(track, values)
        if not targets or (monitor.model is not None and values.shape[1] > _LARGEST_MODEL):
            raise InputError("no column can take a change, or the trials would cost more than the run")
        train = 0 if monitor.model else min(track.training_rows, len(values))
        if monitor.reference is not None:
            train = min(monitor.reference["rows"], len(values) // 2)
        elif train + _USUAL_STRETCH > len(values) < track.rows:
            train = len(values) // 2
        spare = len(values) - train
        self.rows = min(max(spare // _STRETCHES // 100 * 100, _USUAL_STRETCH), _LONGEST_STRETCH, spare)
        """In which each change must be caught."""
        if self.rows < _SHORTEST_STRETCH:
            raise InputError("too few rows")

        self.columns = _columns_to_read(monitor, track, targets)
        self._context, self._train = _context(track, self.columns, train), train
        self._values = values[:, self.columns]
        self._cycle = _cycle(self._values, 1 if is_two else settings.period_rows or 1)
        # Each column is moved the way that matters in it.
        self._ways = np.where(Mattering.of(settings.direction, {}, self._context.names).signs < 0, -1, 1)
        self._pairs = _pairs(self._values, self._cycle, np.isin(self.columns, targets), is_two)
        plants: tuple[Plant, ...] = IN_TWO_VALUES if is_two else IN_NUMBERS
        plants = plants if settings.shifts and settings.look_for == "any" else plants[:1]
        self.plants = plants if len(self._pairs) > 1 else plants[1:]
        with one_thread():
            self._watchers = self._quiet_stretches()
        if not (self._watchers and self._pairs and self.plants):
            raise InputError("no stretch was quiet, or no change can be planted")

    def least(self, plant: Plant) -> float | None:
        """The smallest size at which every try was caught. None if even the largest was missed."""
        sizes = plant.sizes
        with one_thread():
            step = bisect_left(sizes, True, key=lambda size: self._is_caught(plant, size, 0))
            for turn in range(1, TRIES):
                while step < len(sizes) and not self._is_caught(plant, sizes[step], turn):
                    step += 1
        return sizes[step] if step < len(sizes) else None

    def _is_caught(self, plant: Plant, size: float, turn: int) -> bool:
        start, watcher = self._watchers[turn * len(self._watchers) // TRIES]
        column, partner = self._pairs[turn * max(len(self._pairs) // TRIES, 1) % len(self._pairs)]
        is_removal = self._context.settings.look_for == "removed"
        way, planted = self._ways[column], self._values.copy()
        own, other = (way * (self._values[:, each] - self._cycle[:, each]) for each in (column, partner))
        planted[:, column] = way * plant.changed(own, other, size, 0 if is_removal else start)
        planted[:, column] += self._cycle[:, column]
        if is_removal:
            watcher = self._new_watcher(planted)
            _alarms(watcher, planted[self._first_row : start])
            return _alarms(watcher, self._values[start:][: self.rows], 1) > 0
        return _alarms(self._copy(watcher), planted[start:][: self.rows], 1) > 0

    def _quiet_stretches(self) -> list[tuple[int, Watcher]]:
        """Where each starts, and the watcher as it was then. An alarm that comes anyway proves nothing."""
        watcher, found, stop = self._new_watcher(self._values), [], len(self._values)
        # They overlap, to stay near the end: earlier on, the baseline was shorter.
        starts, done = range(stop - self.rows, self._train - 1, -self.rows // 2)[:_STRETCHES], self._first_row
        for start in reversed(starts):
            _alarms(watcher, self._values[done:start])
            if watcher.is_watching and not _alarms(self._copy(watcher), self._values[start:][: self.rows], 1):
                found.append((start, self._copy(watcher)))
            done = start
        return found

    @property
    def _first_row(self) -> int:
        return 0 if self._monitor.reference is None else self._train

    def _new_watcher(self, values: Floats) -> Watcher:
        watcher = make_watcher(self._context, self._monitor.model, self._monitor.after)
        if self._first_row and isinstance(watcher, LearnedWatcher):
            watcher.take_reference(values[: self._first_row], int)
        return watcher

    def _copy(self, watcher: Watcher) -> Watcher:
        if self._monitor.model is None and isinstance(watcher, LearnedWatcher):
            # This way its model need not be fitted again.
            return watcher.with_columns(self._context, [])
        copy = make_watcher(self._context, self._monitor.model, self._monitor.after)
        copy.restore(watcher.state())
        return copy


def _alarms(watcher: Watcher, values: Floats, most: float = np.inf) -> int:
    found = 0
    while len(values) and found < most:
        count, alarm = watcher.advance(values)
        values, found = values[count:], found + (alarm is not None and alarm.resolves is None)
    return found


def _latest_rows(monitor: Monitor, track: Track) -> Floats:
    """With a cycle they keep their places in it. Otherwise those that are blank or excluded are left out."""
    assert track.record is not None
    values = track.record.latest_values(_MOST_ROWS + track.training_rows)
    if period := track.settings.period_rows:
        places = track.pipeline.places_of(track.rows - len(values), track.rows)
        # A fitted model takes its first row for the start of the cycle.
        return spread(values, places, int(places[0]))[-places[0] % period if monitor.model else 0 :]
    return values[np.isfinite(values).any(axis=1)]


def _targets(track: Track, values: Floats) -> tuple[list[int], bool]:
    """The columns that can take a change: the two-valued ones if they are the more, or else the numbers."""
    names, settings = track.names or (), track.settings
    usable = np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)
    usable &= ~(np.abs(values) > _LARGEST_VALUE).any(axis=0)
    usable &= np.isfinite(values[-_USUAL_STRETCH:]).any(axis=0)
    usable &= ~chosen([*settings.given, *settings.ignore], names)
    two_valued = is_two_valued(values)
    numbers = [
        column
        for column in np.flatnonzero(usable & ~two_valued).tolist()
        if column not in track.pipeline.categories and not is_a_total(values[:, column])
    ]
    signs = np.flatnonzero(usable & two_valued).tolist()
    return (signs, True) if len(signs) > len(numbers) else (numbers, False)


def _columns_to_read(monitor: Monitor, track: Track, targets: list[int]) -> Integers:
    """Of a wide table, so few that the trials cost less than the run. A model needs all of its own."""
    names, settings = track.names or (), track.settings
    if monitor.model is not None or len(names) <= _MOST_COLUMNS:
        return np.arange(len(names))
    kept = chosen(settings.given, names)
    kept[np.array(targets)[np.linspace(0, len(targets) - 1, _MOST_COLUMNS).astype(int)]] = True
    return np.flatnonzero(kept)


def _context(track: Track, columns: Integers, train: int) -> Context:
    names, settings = track.names or (), track.settings
    if train:
        settings = replace(settings, train=max(train, FEWEST_TRAINING_ROWS))
    if len(columns) < len(names) and settings.threshold is None:
        # Each link gets no more of the false alarms than it had among all the columns.
        settings = replace(settings, arl=settings.target_arl * (len(names) / len(columns)) ** 2)
    words = track.pipeline.categories
    categories = {place: words[column] for place, column in enumerate(columns.tolist()) if column in words}
    own = [names[column] for column in columns.tolist()]
    if not isinstance(settings.encode, str):
        settings = replace(
            settings, encode={name: way for name, way in settings.encode.items() if name in own}
        )
    return Context(settings, own, HERE, note=lambda row, text: None, categories=lambda: categories)


def _cycle(values: Floats, period: int) -> Floats:
    """What repeats is no part of a signal's spread, nor of a link. Zero if there is no cycle."""
    phases, present = np.arange(len(values)) % period, np.isfinite(values)
    sums, counts = np.zeros((2, period, values.shape[1]))
    if 1 < period <= len(values) // 2:
        np.add.at(sums, phases, np.where(present, values, 0))
        np.add.at(counts, phases, present)
    return np.asarray(sums / np.maximum(counts, 1))[phases]


def _pairs(values: Floats, cycle: Floats, is_target: Flags, is_two: bool) -> list[tuple[int, int]]:
    """Each column that is more than its cycle, with a partner for a link.

    A link between unlike columns would change their rates or memories too, which is easier to see.
    """
    rest = values - cycle
    own = [
        at
        for at in np.flatnonzero(is_target).tolist()
        if np.nanstd(rest[:, at]) > 1e-9 * np.nanstd(values[:, at])
    ]
    own.sort(key=lambda at: _likeness(rest[:, at], is_two))
    return [(at, own[turn - 1 if turn else 1 % len(own)]) for turn, at in enumerate(own)]


def _likeness(values: Floats, is_two: bool) -> float:
    if is_two:
        present = values[np.isfinite(values)]
        return abs(float(np.mean(present == present[0])) - 0.5)
    lasting, share = memory(values)
    return lasting * share
