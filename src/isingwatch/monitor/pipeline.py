"""One unit's watcher, which is fed evenly spaced rows with steady columns, whatever comes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.arrays import Flags, Floats, Integers, Json, Spins, Values
from isingwatch.core.durations import DAY, SECOND, in_words
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import by_name, chosen, is_pattern, names_chosen
from isingwatch.core.settings import Settings
from isingwatch.core.watcher import Context
from isingwatch.monitor.choice import learns_baseline, make_watcher
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.expected_values import ExpectedValues
from isingwatch.reading.condition import unread
from isingwatch.reading.roles import locate_all
from isingwatch.reading.stamps import WALL
from isingwatch.timing.rows import Rows
from isingwatch.timing.timeline import Timeline, spread

if TYPE_CHECKING:
    from isingwatch.learned.pool import Pool
    from isingwatch.learned.watcher import LearnedWatcher

Step = tuple[int, Alarm | None, Floats]
"""How many rows were read, the alarm on the last of them and, with `trace`, the statistic after each."""

_NOTHING: Floats = np.zeros(0)
_SHORT_GAP = 16
"""So few blank rows make no column look silent, and can go in among the others."""
_PLACES_AT_ONCE = 16_384
_AHEAD = (
    "Rows come faster than in training. Those that are ahead of the cycle are left out, unless every "
    "averages them."
)


class UnitPipeline:
    def __init__(
        self,
        shared: MonitorContext,
        unit: Node | None,
        names: Sequence[Node],
        timeline: Timeline,
        train: int | None = None,
        times_arl: float = 1,
    ) -> None:
        """`train` is in places, where those are not rows. `times_arl` makes room for other units."""
        self._shared, self._unit, self._train, self.times_arl = shared, unit, train, times_arl
        self.names, self.timeline = tuple(names), timeline
        self.categories: dict[int, Sequence[str]] = {}
        self._words: Mapping[Node, Sequence[str]] = {}
        self._reported: dict[int, int] = {}
        """The row by which the user knows each open alarm."""
        self._left_out: tuple[int, Flags] | None = None
        """The first of the rows that are being read, and which of them have no score."""
        self._joining: tuple[Pool, int] | None = None
        self._make_watcher()
        self.has_incidents = learns_baseline(shared.model, shared.settings, shared.after)
        """Otherwise each change is taken into the model at once."""

    @property
    def learned(self) -> "LearnedWatcher":
        """Where there is no model."""
        return cast("LearnedWatcher", self.watcher)

    @property
    def _is_plain(self) -> bool:
        """A model's rows do not depend on those before, so gaps are nothing to it."""
        return self._shared.model is not None or (self.timeline.pace is None and not self.timeline.rows)

    @property
    def open_rows(self) -> dict[int, bool]:
        """Of the alarms that may yet be resolved, with whether each change has become the baseline."""
        places = self.learned.open_rows if self.has_incidents else {}
        return {self._row_of_alarm(place): adopted for place, adopted in places.items()}

    @property
    def watched_share(self) -> float:
        if self._shared.model is not None:
            return float(self.watcher.is_watching)
        usual = self.learned.usual_columns - len(self.settings.given)
        return min(int(self.learned.watched.sum()) / max(usual, 1), 1.0)

    @property
    def is_pooled(self) -> bool:
        return self._joining is not None

    def await_pool(self, pool: "Pool", places: int) -> None:
        self._joining = pool, places
        self.learned.await_pool(pool, places)

    def check(self, rows: Rows) -> None:
        self._take_words(rows.naming.categories)
        self.watcher.check(self._values_of(rows))

    def steps(self, rows: Rows, stride: Callable[[], float]) -> Iterator[Step]:
        """Read all the rows, at most `stride()` at a time."""
        while left := len(rows):
            self._take_words(rows.naming.categories)
            known = self._welcome(rows) if rows.naming.names != self.names else left
            part = rows if known == left else rows[:known]
            values, scale = self._values_of(part), part.naming.scale
            is_dated = part.stamps is not None and scale and scale.is_dated and self._shared.model is None
            days = part.stamps[:, WALL] / DAY if part.stamps is not None and is_dated else None
            self._left_out = None
            if self._is_plain and (part.covers is None or self._shared.model is not None):
                yield from self._plain_steps(values, days, stride, 0)
            elif part.covers is None and self.timeline.place_next(part.stamps):
                yield from self._plain_steps(values, days, stride, self.timeline.stop - self.timeline.rows)
            else:
                yield from self._placed_steps(values, days, part, stride)
            if part is rows:
                return
            rows = rows[known:]

    def recent_spins(self, start: int, stop: int) -> Spins:
        if self._is_plain or start >= stop:
            return self.watcher.recent_spins(start, stop)
        places = self.timeline.places_of(max(start, 0), stop)
        spins = self.watcher.recent_spins(int(places[0]), int(places[-1]) + 1)
        positions = places - (places[-1] + 1 - len(spins))
        return np.asarray(spins[positions[positions >= 0]])

    def places_of(self, start: int, stop: int) -> Integers:
        return np.arange(start, stop) if self._is_plain else self.timeline.places_of(start, stop)

    @property
    def expected(self) -> ExpectedValues | None:
        """What is expected of the numeric columns, where that has been learned."""
        if self._shared.model is not None or (found := self.learned.value_model) is None:
            return None
        model, phase = found
        return ExpectedValues(model.predictor, model.nodes, phase, model.saved["stop"])

    def share_with(self, times_arl: float) -> None:
        self.times_arl, state = times_arl, self.watcher.state()
        self._make_watcher()
        self.watcher.restore(state)

    def scores_of(self, start: int, stop: int) -> Floats:
        """(Contributions, expected) x row x column, for rows of the last step. NaN where there are none."""
        scores, scoring = np.full((2, stop - start, len(self.names)), np.nan), self.learned.scoring
        if scoring and scoring.latest:
            first, *found = scoring.latest
            places = self.places_of(start, stop) - first
            is_scored = (places >= 0) & (places < len(found[0]))
            if self._left_out:
                is_scored &= ~self._left_out[1][start - self._left_out[0] : stop - self._left_out[0]]
            scores[:, is_scored] = [each[places[is_scored]] for each in found]
        return scores

    def accept(self, row: int) -> None:
        """The open incident whose first alarm was in that row is adopted now."""
        for place in [place for place in self.learned.open_rows if self._row_of_alarm(place) == row]:
            self.learned.accept(place)

    def take_updates(self) -> list[tuple[int, list[Node], int | None]]:
        """What incidents have come to since the last step: the row of each, its columns, and when it was
        adopted."""
        if not self.has_incidents or not (updates := self.learned.take_updates()):
            return []
        found = [
            (
                self._row_of_alarm(place),
                [self.names[each] for each in columns],
                at and self.timeline.row_at(at),
            )
            for place, columns, at in updates
        ]
        self._reported = {
            place: row for place, row in self._reported.items() if place in self.learned.open_rows
        }
        return found

    def state(self) -> Json:
        return {
            "names": list(self.names),
            "timeline": self.timeline.state(),
            "train": self._train,
            "times_arl": self.times_arl,
            "joins_pool_at": self._joining and self._joining[1],
            "reported": [list(pair) for pair in self._reported.items()],
            "watcher": self.watcher.state(),
        }

    @classmethod
    def restored(cls, shared: MonitorContext, unit: Node | None, state: Json) -> "UnitPipeline":
        timeline = Timeline.restored(state["timeline"])
        pipeline = cls(shared, unit, state["names"], timeline, state["train"], state["times_arl"])
        pipeline._reported = dict(state["reported"])
        pipeline._take_words(shared.words)
        if shared.pool and state.get("joins_pool_at"):
            pipeline.await_pool(shared.pool.pool, state["joins_pool_at"])
        pipeline.watcher.restore(state["watcher"])
        return pipeline

    def _make_watcher(self) -> None:
        self.watcher = make_watcher(self._context(), self._shared.model, self._shared.after)
        if self._joining:
            self.learned.await_pool(*self._joining)

    def _context(self) -> Context:
        """It must not hold this pipeline, or a watcher's arrays would wait for the garbage collector."""
        shared, unit, timeline, categories = self._shared, self._unit, self.timeline, self.categories
        settings = shared.settings if timeline.pace is None else timeline.pace.in_rows(shared.settings)
        if timeline.pace is None and "adopt" in settings.spans:
            raise InputError(f"adopt is {settings.adopt}, but there are no times here: give a number of rows")
        settings = self._with_columns_named(settings)
        if self._train is not None:
            settings = replace(settings, train=self._train)
        if self.times_arl != 1 and settings.threshold is None and settings.delay_budget is None:
            settings = replace(settings, arl=settings.target_arl * self.times_arl)
        self.settings = settings
        """With every length in places, and with names for the patterns of `given`, `ignore` and `encode`."""
        return Context(
            settings,
            self.names,
            shared.workers,
            lambda place, text: shared.note(unit, timeline.row_at(place), text),
            lambda: categories,
            timeline.row_at,
            shared.scores is not None,
            shared.log is not None,
        )

    def _with_columns_named(self, settings: Settings) -> Settings:
        names, encode = self.names, settings.encode
        return replace(
            settings,
            given=[names[column] for column in dict.fromkeys(locate_all(settings.given, names, "given"))],
            ignore=names_chosen(unread(settings) if self._shared.model is None else settings.ignore, names),
            encode=encode if isinstance(encode, str) else by_name(encode, names),
        )

    def _values_of(self, rows: Rows) -> Values:
        """To the watchers of a known model, an excluded cell is just a missing one."""
        return rows.marked_values(self.names) if self.has_incidents else rows.values_of(self.names)

    def _take_words(self, words: Mapping[Node, Sequence[str]]) -> None:
        """In place, for the watcher's context holds them."""
        if words or self.categories:
            self._words = words
            self.categories.clear()
            self.categories.update(
                {column: words[name] for column, name in enumerate(self.names) if name in words}
            )

    def _welcome(self, rows: Rows) -> int:
        """Take in the new columns that have a value in the first row. Return where the next one starts."""
        own = set(self.names)
        new = [column for column, name in enumerate(rows.naming.names) if name not in own]
        present = rows.values[:, new] == rows.values[:, new]
        if self._shared.model is not None or not present.any():
            return len(rows)
        arriving = [rows.naming.names[column] for column, has in zip(new, present[0], strict=True) if has]
        if arriving:
            self._add(arriving)
        later = present[:, ~present[0]].any(axis=1)
        return int(later.argmax()) if later.any() else len(rows)

    def _add(self, arriving: list[Node]) -> None:
        """Each takes the place of a column that has gone, if there is one, so that memory stays flat."""
        settings, is_free = self._shared.settings, self.learned.gone
        asked = [*settings.given, *(() if isinstance(settings.encode, str) else settings.encode)]
        is_free &= ~chosen([name for name in asked if not is_pattern(name)], self.names)
        names = list(self.names)
        columns = [*np.flatnonzero(is_free).tolist(), *range(len(names), len(names) + len(arriving))][
            : len(arriving)
        ]
        for column, name in zip(columns, arriving, strict=True):
            names[column : column + 1] = [name]
        self.names = tuple(names)
        self._take_words(self._words)
        self.watcher = self.learned.with_columns(self._context(), columns)

    def _advance(self, values: Values, days: Floats | None) -> Step:
        self.watcher.trace = _NOTHING if self._shared.trace else None
        count, alarm = self.watcher.advance(values) if days is None else self.learned.advance(values, days)
        if self.watcher.trace is None:
            return count, alarm, _NOTHING
        last = alarm.statistic if alarm else (self.watcher.evidence() or [np.nan])[0]
        return count, alarm, np.append(self.watcher.trace, last)

    def _plain_steps(
        self, values: Values, days: Floats | None, stride: Callable[[], float], ahead: int
    ) -> Iterator[Step]:
        """Each row's place is so far `ahead` of its number."""
        done = 0
        while done < len(values):
            some = slice(done, int(min(done + stride(), len(values))))
            count, alarm, statistics = self._advance(values[some], None if days is None else days[some])
            done += count
            yield count, alarm and self._as_shown(alarm, alarm.row - ahead), statistics

    def _placed_steps(
        self, values: Values, days: Floats | None, rows: Rows, stride: Callable[[], float]
    ) -> Iterator[Step]:
        if self._is_plain:
            self.timeline.pass_over(self.learned.places)
        first_row, place, done = self.timeline.rows, self.timeline.stop, 0
        first_place = place
        places, left_out = self.timeline.place_rows(rows, self.settings.period_rows), rows.left_out
        self._left_out = first_row, left_out
        moves = np.diff(places, prepend=place - 1)
        for row, span in self.timeline.gaps:
            self._shared.note(self._unit, row, f"No row came for {in_words(span / SECOND)} before this one.")
        if (moves == 1).all():
            yield from self._plain_steps(values, days, stride, place - first_row)
            return
        gaps = [*np.flatnonzero(moves > _SHORT_GAP).tolist(), len(rows)][::-1]
        self._tell_of_skips(first_row, (moves == 0) & ~left_out)
        while done < len(rows):
            if gaps[-1] == done and place < places[done]:
                blank = np.broadcast_to(
                    np.nan, (min(int(places[done]) - place, _PLACES_AT_ONCE), len(self.names))
                )
                count, alarm = self.learned.advance(blank, is_gap=True)
                stop, statistics = done, _NOTHING
            else:
                while gaps[-1] <= done:
                    gaps.pop()
                stop = int(min(done + min(stride(), _PLACES_AT_ONCE), gaps[-1]))
                block = spread(values[done:stop], places[done:stop], place)
                own_days = (
                    None if days is None else spread(days[done:stop, None], places[done:stop], place)[:, 0]
                )
                count, alarm, statistics = (
                    self._advance(block, own_days) if len(block) else (0, None, _NOTHING)
                )
            place += count
            # An alarm belongs to the row that raised it, not to later ones that share its place.
            read = min(int(places.searchsorted(place - 1, "right")), stop)
            read = min(read, max(int(places.searchsorted(place - 1)) + 1, done)) if alarm else read
            if self._shared.trace:
                # Rows that have no place of their own have no statistic.
                own = np.diff(places[done:read], prepend=places[done - 1] if done else first_place - 1) > 0
                statistics = np.append(statistics, np.nan)[
                    np.where(own, places[done:read] - place + count, -1)
                ]
            yield read - done, alarm and self._as_shown(alarm, max(first_row + read - 1, 0)), statistics
            done = read

    def _tell_of_skips(self, first_row: int, is_ahead: Flags) -> None:
        """But not again for some cycles."""
        for row in (first_row + np.flatnonzero(is_ahead)).tolist():
            if row >= self.timeline.told_until:
                self.timeline.told_until = row + 20 * (self.settings.period_rows or 0)
                self._shared.note(self._unit, row, _AHEAD)

    def _as_shown(self, alarm: Alarm, row: int) -> Alarm:
        """From places to rows."""
        resolves, worsens = (
            None if place is None else self._row_of_alarm(place) for place in (alarm.resolves, alarm.worsens)
        )
        self._reported.pop(-1 if alarm.resolves is None else alarm.resolves, None)
        if self.has_incidents and resolves is None and worsens is None:
            self._reported[alarm.row] = row
        places = alarm.change_row, *alarm.change_interval
        start, first, last = (
            min(self.timeline.row_at(place), max(row, place - alarm.row + row)) for place in places
        )
        return replace(
            alarm,
            row=row,
            change_row=start,
            change_interval=(first, last),
            resolves=resolves,
            worsens=worsens,
        )

    def _row_of_alarm(self, place: int) -> int:
        return self._reported.get(place, self.timeline.row_at(place))


def unlimited() -> float:
    return math.inf
