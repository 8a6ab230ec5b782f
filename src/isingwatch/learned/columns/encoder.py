"""Turning a table's columns into spins, with splits that are learned and learned again."""

import copy
from collections.abc import Callable, Collection, Sequence
from typing import TypedDict

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Floats, Integers, Json, Spins, Values
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.core.workers import HERE, Workers
from isingwatch.learned.columns import kernel as table
from isingwatch.learned.columns.splits import (
    BY_NAME,
    WORDS,
    Method,
    Split,
    choose_method,
    cycle_of,
    has_many_levels,
    keeps_its_direction,
    most_even_cut,
    refuse_roll_call,
    refuse_shared_codes,
    ticks_evenly,
)

_NEVER = 2**62
FEWEST_VALUES = 30
_SURPRISES_TOLERATED = 8
_SHORTEST_OUTAGE = 50
_CELLS_AT_ONCE = 2**17
_CELLS_IN_A_BLOCK, _FEWEST_IN_A_BLOCK = 2**19, 64
_COLUMNS_TO_SEE_CODES = 256
_NUMERIC = (Method.MEDIAN, Method.STEP, Method.INCREMENT)


class EncoderState(TypedDict):
    numbers: Floats
    counts: Integers
    cycle: Floats


class Encoder:
    """Each column's split, and what it needs to know of the rows before the next."""

    def __init__(
        self, names: Sequence[Node], settings: Settings, categories: Callable[[], Collection[int]] = tuple
    ) -> None:
        self._names, self._categories = names, categories
        self._settings = settings
        self._numbers = np.zeros((4, len(names)))
        self._numbers[table.PREVIOUS] = np.nan
        self._counts = np.zeros((7, len(names)), np.int64)
        self._counts[[table.PATIENCE, table.SILENCE_LIMIT, table.STUCK_LIMIT]] = _NEVER
        self._cycle = np.zeros((settings.period_rows or 1, len(names)))
        self._by_column = _overrides(names, settings)

    @property
    def methods(self) -> Integers:
        return np.array(self._counts[table.METHOD])

    @property
    def numeric(self) -> Flags:
        """The columns of numbers for which the user chose no reading."""
        numeric = np.isin(self.methods, _NUMERIC) & (
            not isinstance(self._settings.encode, str) or self._settings.encode == "auto"
        )
        numeric[list(self._by_column)] = False
        return numeric

    @property
    def lows(self) -> Floats:
        return np.array(self._numbers[table.LOW])

    @property
    def category_counts(self) -> Integers:
        return np.where(self.methods == Method.CATEGORY, self._numbers[table.HIGH] + 1, 0).astype(np.int64)

    @property
    def stale(self) -> Flags:
        """The columns that have outgrown their split."""
        return np.asarray(self._counts[table.PATIENCE] <= 0)

    @property
    def silent(self) -> Flags:
        return np.asarray(self._counts[table.SILENT_FOR] >= self._counts[table.SILENCE_LIMIT])

    @property
    def silent_for(self) -> Integers:
        return np.array(self._counts[table.SILENT_FOR])

    @property
    def stuck(self) -> Flags:
        return np.asarray(self._counts[table.STUCK_FOR] >= self._counts[table.STUCK_LIMIT])

    def expect_spins(self) -> None:
        """Read every column as -1/+1 or 0/1, without training."""
        self._numbers[[table.CUT, table.LOW, table.HIGH]] = [[0], [-1], [1]]
        self._counts[table.METHOD] = Method.TWO_VALUED

    def check_training(self, values: Values) -> None:
        if self._settings.encode == "auto" and not self._settings.up:
            plain = np.setdiff1d(np.arange(values.shape[1]), list(self._categories()))
            refuse_shared_codes(values[:, plain[:: len(plain) // _COLUMNS_TO_SEE_CODES + 1]])
        for column in self._categories():
            refuse_roll_call(values[:, column], self._names[column])

    def encode(self, values: Values, first_row: int) -> tuple[Spins, bool]:
        """The spins, cut short after a row on which a column's health changed, and whether one did."""
        return _encode(values, first_row, self._numbers, self._counts, self._cycle)

    def pass_over(self, values: Values, first_row: int) -> tuple[Spins, bool]:
        """In place of `encode`, for rows that stand for a gap in time."""
        self.forget_rows()
        return np.zeros(values.shape, np.int8), False

    def bookmark(self) -> tuple[Floats, Integers]:
        return self._numbers.copy(), self._counts.copy()

    def rewind(self, bookmark: tuple[Floats, Integers]) -> None:
        self._numbers, self._counts = bookmark

    def refit(
        self, raw: Floats, first_row: int, skip: int, columns: Flags, older: Spins, workers: Workers = HERE
    ) -> Spins:
        """Learn the splits of `columns` from `raw[skip:]`, and return all of `raw` encoded anew.

        `raw` must end with the latest row. `older`, the spins of earlier rows, is brought into line.
        """
        width = max(_CELLS_IN_A_BLOCK // max(len(raw), 1), _FEWEST_IN_A_BLOCK)
        blocks = [slice(start, start + width) for start in range(0, len(columns), width)]
        pieces = [(self._of(block), raw[:, block], columns[block], older[:, block]) for block in blocks]
        # Rows with no value at all are mostly gaps in time, which say nothing of any one column.
        shared = first_row, skip, ~np.isnan(np.fmax.reduce(raw[skip:], axis=1))
        spins = np.empty(raw.shape, np.int8)
        for block, (state, own, translated) in zip(
            blocks, workers.map(Encoder._refit_block, shared, pieces), strict=True
        ):
            self._numbers[:, block], self._counts[:, block], self._cycle[:, block] = (
                state["numbers"],
                state["counts"],
                state["cycle"],
            )
            spins[:, block], older[:, block] = own, translated
        return spins

    def _of(self, block: slice) -> "Encoder":
        """An encoder of these columns alone."""
        part, own = copy.copy(self), range(len(self._names))[block]
        part._names, part._categories = (
            self._names[block],
            [at - own.start for at in self._categories() if at in own].copy,
        )
        part._by_column = {at - own.start: method for at, method in self._by_column.items() if at in own}
        part.restore(
            {
                "numbers": self._numbers[:, block],
                "counts": self._counts[:, block],
                "cycle": self._cycle[:, block],
            }
        )
        return part

    @staticmethod
    def _refit_block(
        shared: tuple[int, int, Flags], piece: tuple["Encoder", Floats, Flags, Spins]
    ) -> tuple[EncoderState, Spins, Spins]:
        (first_row, skip, is_read), (encoder, raw, columns, older) = shared, piece
        raw, older = np.ascontiguousarray(raw), np.array(older)
        encoder._learn(raw, first_row, skip, columns, older, is_read)
        return encoder.state(), encoder.again(raw, first_row), older

    def _learn(
        self, raw: Floats, first_row: int, skip: int, columns: Flags, older: Spins, is_read: Flags
    ) -> None:
        before, coded = self.bookmark(), self._categories()
        present = raw[skip:] == raw[skip:]
        sizes = present.sum(axis=0)
        lows, highs = np.fmin.reduce(raw[skip:]), np.fmax.reduce(raw[skip:])
        few = ((raw[skip:] == lows) | (raw[skip:] == highs)).sum(axis=0) == sizes
        for column in np.flatnonzero(columns).tolist():
            size = int(sizes[column])
            if size < min(FEWEST_VALUES, self._settings.training_rows // 2, len(present) // 2 + 1):
                # Too few values to learn from: it keeps the split that it has, if any, until more come.
                self._counts[table.PATIENCE, column] = FEWEST_VALUES
            elif column in coded and (
                highs[column] > 1 or before[1][table.METHOD, column] == Method.CATEGORY
            ):
                self._adopt(
                    column,
                    Split(Method.CATEGORY, high=max(highs[column], before[0][table.HIGH, column])),
                    size,
                )
            elif few[column] and not self._keeps_numeric(column):
                self._adopt(column, self._few_valued(column, lows[column], highs[column]), size)
            else:
                self._adopt(
                    column, self._numeric(column, np.ascontiguousarray(raw[:, column]), first_row, skip), size
                )
        self._learn_health(raw[skip:] if is_read.all() else raw[skip:][is_read], columns & (sizes > 0))
        self._translate(older, *before)

    def describe(self, by_value: Flags) -> list[str]:
        """`by_value` are the columns whose spins are not what is watched."""
        words = [WORDS[Method(method)] for method in self.methods]
        for column in np.flatnonzero(by_value):
            words[column] = (
                "running totals, watched by their steps"
                if self.methods[column] == Method.INCREMENT
                else "watched by their values"
            )
        groups = {
            text: [name for name, own in zip(self._names, words, strict=True) if own == text]
            for text in dict.fromkeys(words)
        }
        return [
            f"{len(names):,} of {len(self._names):,} columns {text}: {list_names(names)}."
            for text, names in groups.items()
        ]

    def state(self) -> EncoderState:
        return {"numbers": self._numbers.copy(), "counts": self._counts.copy(), "cycle": self._cycle.copy()}

    def restore(self, state: EncoderState) -> None:
        self._numbers = np.array(state["numbers"], float, order="C")
        self._counts = np.array(state["counts"], np.int64, order="C")
        self._cycle = np.array(state["cycle"], float, order="C")

    def again(self, raw: Floats, first_row: int) -> Spins:
        return encode_again(self.state(), raw, first_row)

    def forget_rows(self) -> None:
        """The next rows do not follow on from those that it has learned from."""
        self._numbers[table.PREVIOUS] = np.nan

    def adopt_splits(self, state: EncoderState) -> None:
        """Go back to earlier splits, and keep what is known of the latest rows."""
        self._numbers[: table.PREVIOUS] = state["numbers"][: table.PREVIOUS]
        self._counts[: table.SILENT_FOR] = state["counts"][: table.SILENT_FOR]
        self._cycle = np.array(state["cycle"])

    def _keeps_numeric(self, column: int) -> bool:
        """A price that stands still for a while is still a price."""
        return column in self._by_column or bool(self._counts[table.METHOD, column] == Method.STEP)

    def _few_valued(self, column: int, low: float, high: float) -> Split:
        old_low, old_high = self._numbers[[table.LOW, table.HIGH], column]
        method = self._counts[table.METHOD, column]
        if low == high and method == Method.TWO_VALUED and low in (old_low, old_high):
            low, high = old_low, old_high
        self._cycle[:, column] = 0
        return Split(Method.CONSTANT if low == high else Method.TWO_VALUED, low / 2 + high / 2, low, high)

    def _numeric(self, column: int, raw: Floats, first_row: int, skip: int) -> Split:
        rows = np.flatnonzero(raw == raw)
        quantities = raw[rows]
        recent = rows >= skip
        period = self._settings.period_rows
        levels = quantities
        if period and not keeps_its_direction(quantities):
            # A slow cycle is not wandering.
            levels = quantities - cycle_of(quantities, first_row + rows, period)[(first_row + rows) % period]
        gaps = np.diff(rows)
        spacing = int(np.bincount(gaps).argmax()) if len(gaps) else 1
        is_clock = ticks_evenly(np.diff(quantities)[recent[1:]] / gaps[recent[1:]])
        method = self._method_for(column, levels[recent], is_clock)
        if method in (Method.STEP, Method.INCREMENT, Method.COUNTER):
            usual = gaps == spacing
            rows, quantities, recent = rows[1:][usual], np.diff(quantities)[usual], recent[1:][usual]
        self._cycle[:, column] = 0
        if method == Method.COUNTER:
            return Split(method, low=float(np.median(quantities)))
        if period and method != Method.SIGN:
            # Rows from before the last change count too: the cycle outlives it.
            self._cycle[:, column] = cycle_of(quantities, first_row + rows, period)
            quantities = quantities - self._cycle[(first_row + rows) % period, column]
        cut = 0.0 if method in (Method.STEP, Method.SIGN) else most_even_cut(quantities[recent])
        return Split(method, cut, spacing if method in (Method.STEP, Method.INCREMENT) else 0)

    def _method_for(self, column: int, present: Floats, is_clock: bool) -> Method:
        encode = self._settings.encode
        if column in self._by_column:
            return self._by_column[column]
        old = Method(self._counts[table.METHOD, column])
        enough = min(self._settings.training_rows, self._counts[table.TRAINED_ON, column])
        # A column that has wandered once will again, however still it is now.
        settled = old == Method.STEP or (old in _NUMERIC and len(present) < enough)
        method = old if settled else choose_method(present, is_clock)
        if isinstance(encode, str) and encode != "auto" and method != Method.COUNTER:
            return BY_NAME[encode]
        if method == Method.MEDIAN and not self._settings.shifts and has_many_levels(present):
            # No alarm would tell of its level leaving the median behind, so its links would go unseen.
            return Method.STEP
        return method

    def _adopt(self, column: int, split: Split, size: int) -> None:
        self._numbers[[table.CUT, table.LOW, table.HIGH], column] = split.cut, split.low, split.high
        arrived = self._counts[table.METHOD, column] == Method.WAITING
        self._counts[table.METHOD, column] = split.method
        trained_on = self._counts[table.TRAINED_ON, column] = max(
            size, self._counts[table.TRAINED_ON, column]
        )
        if split.method == Method.CONSTANT:
            patience = 1
        elif split.method in (Method.TWO_VALUED, Method.CATEGORY, Method.COUNTER):
            patience = _SURPRISES_TOLERATED
        else:
            # A column that came late is learned again each time its values have doubled.
            young = trained_on < self._settings.training_rows - 1 or (arrived and size < FEWEST_VALUES)
            patience = trained_on if young else _NEVER
        self._counts[table.PATIENCE, column] = patience

    def _learn_health(self, raw: Floats, columns: Flags) -> None:
        """An outage is a gap, or a run of one value, far longer than those seen while all was well."""
        healthy = np.flatnonzero(columns & ~self.silent & ~self.stuck)
        values = raw if len(healthy) == len(columns) else raw.take(healthy, axis=1)
        missing, repeats = values != values, values[1:] == values[:-1]
        if missing.any():
            arrived = np.logical_or.accumulate(~missing)
            repeats = (repeats | missing[1:] | missing[:-1]) & arrived[:-1]
            missing &= arrived & np.logical_or.accumulate(~missing[::-1])[::-1]
        for counter, limit, flags in (
            (table.SILENT_FOR, table.SILENCE_LIMIT, missing),
            (table.STUCK_FOR, table.STUCK_LIMIT, repeats),
        ):
            # The mean length of a run, weighted so that a single long one counts.
            spells = np.maximum(np.count_nonzero(flags[1:] & ~flags[:-1], axis=0), 1)
            allowed = np.maximum(_SHORTEST_OUTAGE, 40 * flags.sum(axis=0) // spells)
            self._counts[limit, healthy] = np.maximum(allowed, self._counts[counter, healthy] + 1)
        self._counts[table.STUCK_LIMIT, (self.methods == Method.CONSTANT) & ~self.stuck] = _NEVER

    def _translate(self, older: Spins, numbers: Floats, counts: Integers) -> None:
        """Spins whose raw values are gone survive a new split only where those values can be inferred."""
        old, new = counts[table.METHOD], self.methods
        cuts = self._numbers[table.CUT]
        cycled = self._cycle.any(axis=0) & (counts[table.PATIENCE] != self._counts[table.PATIENCE])
        for column in np.flatnonzero((old != new) | (numbers[table.CUT] != cuts) | cycled):
            spins = older[:, column]
            low, high = numbers[[table.LOW, table.HIGH], column]
            by_level = new[column] in (Method.TWO_VALUED, Method.MEDIAN) and not cycled[column]
            if new[column] == Method.CATEGORY and old[column] in (Method.TWO_VALUED, Method.CONSTANT):
                spins[:] = (np.where(spins > 0, high, low) + 1) * np.abs(spins)
            elif by_level and old[column] == Method.TWO_VALUED:
                spins[:] = np.where(np.where(spins > 0, high, low) > cuts[column], 1, -1) * np.abs(spins)
            elif by_level and old[column] == Method.CONSTANT:
                spins *= 1 if (low > 0) == (low > cuts[column]) else -1
            else:
                spins[:] = 0


def _encode(
    values: Values, first_row: int, numbers: Floats, counts: Integers, cycle: Floats
) -> tuple[Spins, bool]:
    spins = np.empty(values.shape, np.int8)
    stride = max(1, _CELLS_AT_ONCE // values.shape[1])
    for start in range(0, len(values), stride):
        cells = np.array(values[start : start + stride], float, order="C")
        done = table.encode_rows(cells, first_row + start, numbers, counts, cycle, spins[start:])
        if done < 0:
            return spins[: start - done], True
    return spins, False


def encode_again(state: EncoderState, raw: Floats, first_row: int) -> Spins:
    """Rows that were seen before, by the splits in `state`."""
    numbers, counts = np.array(state["numbers"], order="C"), np.array(state["counts"], order="C")
    numbers[table.PREVIOUS] = np.nan
    counts[[table.PATIENCE, table.SILENCE_LIMIT, table.STUCK_LIMIT]] = _NEVER
    return _encode(raw, first_row, numbers, counts, np.ascontiguousarray(state["cycle"]))[0]


def _overrides(names: Sequence[Node], settings: Settings) -> dict[int, Method]:
    if isinstance(settings.encode, str):
        return {}
    positions = {str(name): column for column, name in enumerate(names)}
    for name in settings.encode:
        if str(name) not in positions:
            raise InputError(f"encode names the column {name!r}, which is not among {list_names(names)}")
    return {positions[str(name)]: BY_NAME[way] for name, way in settings.encode.items() if way != "auto"}


def fit_encoding(values: Values, names: Sequence[Node], settings: Settings) -> tuple[Spins, Json]:
    """Encode a whole table, and describe in JSON values how further rows are to be encoded."""
    encoder = Encoder(names, settings)
    encoder.check_training(values)
    nothing = np.empty((0, len(names)), np.int8)
    spins = encoder.refit(np.asarray(values, float), 0, 0, np.ones(len(names), np.bool_), nothing)
    state = encoder.state()
    # The rows watched later need not follow on from these.
    numbers = state["numbers"][: table.PREVIOUS]
    return spins, {
        "numbers": numbers.tolist(),
        "counts": state["counts"].tolist(),
        "cycle": state["cycle"].tolist(),
    }


def fitted_encoder(names: Sequence[Node], settings: Settings, fitted: Json) -> Encoder:
    encoder = Encoder(names, settings)
    if len(fitted["cycle"]) != (settings.period_rows or 1):
        raise InputError("period must be the one that the model was fitted with")
    numbers = np.array([*fitted["numbers"], [np.nan] * len(names)])
    encoder.restore({"numbers": numbers, "counts": fitted["counts"], "cycle": fitted["cycle"]})
    return encoder
