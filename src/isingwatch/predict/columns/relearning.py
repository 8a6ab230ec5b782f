"""Learning the splits of a block of columns, and the limits of their health, from rows as they came."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Spins
from isingwatch.core.bits import tally
from isingwatch.core.settings import Settings
from isingwatch.predict.columns import column_types
from isingwatch.predict.columns import kernel as table
from isingwatch.predict.columns.kernel import NEVER, EncoderState
from isingwatch.predict.columns.splits import BY_NAME, NUMERIC, Method, Split, choose_methods, is_one_of
from isingwatch.stats.series import count_along, spacings

FEWEST_VALUES = 30
_SURPRISES_TOLERATED = 8
_SHORTEST_OUTAGE = 50
_BY_STEPS = (Method.STEP, Method.INCREMENT, Method.COUNTER)


class Lesson(NamedTuple):
    """What all blocks share. Splits are learned from the rows after the first `skip`."""

    settings: Settings
    first_row: int
    skip: int
    is_read: Flags
    """Which of those have any value. The rest are mostly gaps in time, which say nothing of a column."""


class Block(NamedTuple):
    """Columns count from the block's first."""

    state: EncoderState
    raw: Floats
    wanted: Flags
    older: Spins
    """The spins of the rows before `raw`."""
    coded: Collection[int]
    asked: Mapping[int, Method]
    """The user's choice for single columns."""


def relearn(lesson: Lesson, block: Block) -> tuple[EncoderState, Spins, Spins]:
    """The new state, and by it the spins of the raw rows and of the older ones."""
    raw, older, state = np.ascontiguousarray(block.raw), np.array(block.older), table.copied(block.state)
    recent = raw[lesson.skip :]
    sizes = _count(recent == recent)
    # A column with too few values keeps the split that it has, if any, until more come.
    enough = sizes >= min(FEWEST_VALUES, lesson.settings.training_rows // 2, len(recent) // 2 + 1)
    state["counts"][table.PATIENCE, block.wanted & ~enough] = FEWEST_VALUES
    if len(columns := np.flatnonzero(block.wanted & enough)):
        lows, highs = np.fmin.reduce(recent), np.fmax.reduce(recent)
        few = _count((recent == lows) | (recent == highs)) == sizes
        plain = {
            column: _plain(block, column, lows[column], highs[column], few=few[column])
            for column in columns.tolist()
        }
        numeric = _numeric(lesson, block, raw, [column for column, split in plain.items() if split is None])
        splits = [split or numeric[column] for column, split in plain.items()]
        _adopt(state, columns, splits, sizes[columns], lesson.settings.training_rows)
    _learn_health(
        state, recent if lesson.is_read.all() else recent[lesson.is_read], block.wanted & (sizes > 0)
    )
    if len(older):
        _translate(older, block.state, state)
    return state, table.encode_again(state, raw, lesson.first_row), older


def _count(flags: Flags) -> Integers:
    return tally(flags.view(np.int8))[1]


def _plain(block: Block, column: int, low: float, high: float, *, few: bool) -> Split | None:
    """Unless the column is numeric. `few` says that it has no values but these two."""
    numbers, old = block.state["numbers"], int(block.state["counts"][table.METHOD, column])
    old_low, old_high = numbers[table.LOW, column], numbers[table.HIGH, column]
    if column in block.coded and (high > 1 or old == Method.CATEGORY):
        return Split(Method.CATEGORY, high=max(high, old_high))
    # A price that stands still for a while is still a price.
    if not few or column in block.asked or old == Method.STEP:
        return None
    if low == high and old == Method.TWO_VALUED and low in (old_low, old_high):
        low, high = old_low, old_high
    return Split(Method.CONSTANT if low == high else Method.TWO_VALUED, low / 2 + high / 2, low, high)


def _numeric(lesson: Lesson, block: Block, raw: Floats, columns: list[int]) -> dict[int, Split]:
    if not columns:
        return {}
    series, period, skip = raw.T[columns], lesson.settings.period_rows, lesson.skip
    phases = (lesson.first_row + np.arange(len(raw))) % (period or 1)
    cycles, levels = np.zeros((len(columns), 1)), series
    if period:
        # A slow cycle is not wandering. Rows from before the last change count too: the cycle outlives it.
        cycles = column_types.cycles_of(series, phases, period)
        levels = series - (cycles * ~column_types.keeps_its_direction(series)[:, None]).take(phases, axis=1)
    methods = _methods_for(lesson.settings, block, columns, levels[:, skip:], series[:, skip:])
    is_stepped, lows = is_one_of(methods, _BY_STEPS), np.zeros(len(columns))
    lows[is_stepped] = gaps = spacings(series[is_stepped])
    series[is_stepped] = column_types.usual_steps(series[is_stepped], gaps)
    for place in np.flatnonzero(methods == Method.COUNTER).tolist():
        lows[place] = np.nanmedian(series[place])
    if period:
        cycles[is_stepped] = column_types.cycles_of(series[is_stepped], phases, period)
        cycles[is_one_of(methods, (Method.SIGN, Method.COUNTER))] = 0
        series -= cycles.take(phases, axis=1)
    is_cut, cuts = is_one_of(methods, (Method.MEDIAN, Method.INCREMENT)), np.zeros(len(columns))
    cuts[is_cut] = column_types.most_even_cuts(series[is_cut, skip:])
    return {
        column: Split(Method(method), cut, low, cycle=cycle)
        for column, method, cut, low, cycle in zip(columns, methods.tolist(), cuts, lows, cycles, strict=True)
    }


def _methods_for(
    settings: Settings, block: Block, columns: list[int], levels: Floats, raw: Floats
) -> Integers:
    counts = block.state["counts"][:, columns]
    methods, enough = counts[table.METHOD], np.minimum(settings.training_rows, counts[table.TRAINED_ON])
    # A column that has wandered once will again, however still it is now.
    settled = (methods == Method.STEP) | (is_one_of(methods, NUMERIC) & (count_along(raw == raw) < enough))
    if not settled.all():
        methods = np.where(settled, methods, choose_methods(levels, raw))
    if isinstance(settings.encode, str) and settings.encode != "auto":
        methods[methods != Method.COUNTER] = BY_NAME[settings.encode]
    elif not settings.shifts:
        # No alarm would tell of its level leaving the median behind, so its links would go unseen.
        methods[(methods == Method.MEDIAN) & column_types.has_many_levels(levels)] = Method.STEP
    return np.array([block.asked.get(*each) for each in zip(columns, methods.tolist(), strict=True)])


def _adopt(
    state: EncoderState, columns: Integers, splits: list[Split], sizes: Integers, training_rows: int
) -> None:
    counts, methods = state["counts"], np.array([split.method for split in splits])
    state["numbers"][: table.PREVIOUS, columns] = np.transpose([split[1:4] for split in splits])
    for column, split in zip(columns.tolist(), splits, strict=True):
        state["cycle"][:, column] = 0 if split.cycle is None else split.cycle
    arrived = counts[table.METHOD, columns] == Method.WAITING
    trained_on = np.maximum(sizes, counts[table.TRAINED_ON, columns])
    # A column that came late is learned again each time its values have doubled.
    young = (trained_on < training_rows - 1) | (arrived & (sizes < FEWEST_VALUES))
    foresees = is_one_of(methods, (Method.TWO_VALUED, Method.CATEGORY, Method.COUNTER))
    counts[table.METHOD, columns], counts[table.TRAINED_ON, columns] = methods, trained_on
    counts[table.PATIENCE, columns] = np.select(
        [methods == Method.CONSTANT, foresees, young], [1, _SURPRISES_TOLERATED, trained_on], NEVER
    )


def _learn_health(state: EncoderState, raw: Floats, columns: Flags) -> None:
    """An outage is a gap, or a run of one value, far longer than those seen while all was well."""
    counts = state["counts"]
    healthy = np.flatnonzero(columns & ~table.silent(counts) & ~table.stuck(counts))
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
        spells = np.maximum(_count(flags[1:] & ~flags[:-1]), 1)
        allowed = np.maximum(_SHORTEST_OUTAGE, 40 * _count(flags) // spells)
        counts[limit, healthy] = np.maximum(allowed, counts[counter, healthy] + 1)
    counts[table.STUCK_LIMIT, (counts[table.METHOD] == Method.CONSTANT) & ~table.stuck(counts)] = NEVER


def _translate(older: Spins, before: EncoderState, now: EncoderState) -> None:
    """Spins whose raw values are gone survive a new split only where those values can be inferred."""
    numbers, cuts = before["numbers"], now["numbers"][table.CUT]
    old, new = (state["counts"][table.METHOD] for state in (before, now))
    cycled = now["cycle"].any(axis=0) & (before["counts"][table.PATIENCE] != now["counts"][table.PATIENCE])
    changed = (old != new) | (numbers[table.CUT] != cuts) | cycled
    older *= ~changed | is_one_of(old, (Method.TWO_VALUED, Method.CONSTANT))
    for column in np.flatnonzero(changed & older.any(axis=0)):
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
