"""The guard's loop. A pass in vectors clears the readings that are plainly usual, and the rest are judged."""

from typing import Any

import numpy as np

from isingwatch.core.arrays import EXCLUDED, Floats, Values
from isingwatch.core.compiling import inlined, lean_kernel, part
from isingwatch.detect.guard import modes as shown
from isingwatch.detect.guard.modes import WELL_KNOWN, distance
from isingwatch.detect.guard.tables import (
    BEFORE,
    BUSY,
    DELAY,
    EARLIER,
    FLAGGED,
    FROZEN,
    HELD,
    HIGH,
    HOUR,
    HOURS,
    JUMP,
    LAST,
    LEVEL,
    LONGEST_HELD,
    LOW,
    MEDIAN,
    MOVES,
    OTHER,
    RUN,
    SILENT,
    STAY,
    STEP,
)

_TAIL = 4.0
"""The power by which the chance of a reading, or of a step, is taken to fall with its size."""
_WIDEST_MARGIN = 3.5
"""Without a long tail, five times a column's whole range is far, whatever the `arl`."""
_LONG_TAIL = 0.7
_ONE_STEP, _STEPS_IN_A_MODE, _LARGE_STEP = 1.5, 4.0, 5.0
"""In usual steps."""
_ADAPTS, _DRIFTS = 0.03, 0.25
"""In usual steps a row: how fast the running medians of the steps and of the readings follow them."""
_TIMES_THE_LONGEST = 3.5
SHORTEST_SILENCE, _SHORTEST_FREEZE = 30, 8
_SPELL_OF_A_LIVELY_FLAG = 4
_DAYS_TO_KNOW_THE_HOURS = 7


@lean_kernel
def read(
    values: Floats,
    days: Floats,
    first_row: int,
    chances: float,
    may_skip: bool,
    running: Floats,
    columns: Values,
    modes: Values,
    hours: Floats,
    unlearned: Floats,
) -> int:
    """Stop after a row on which some column is `found` to do something, and return the rows read, negated
    if so.

    `days` are the rows' times by the wall, or empty. One false alarm is allowed in `chances` readings, and
    none is raised if that is infinite.
    """
    for row in range(len(values)):
        day = days[row] if len(days) else np.nan
        hour = int(day % 1 * HOURS) % HOURS if day == day else -1
        flagged, present = _screen(values, row, running, hours, hour)
        is_found = False
        for column in range(len(columns) if flagged or not may_skip else 0):
            if running[FLAGGED, column] or not may_skip:
                own, value, now = columns[column], values[row, column], first_row + row
                if not running[BUSY, column]:
                    own.last_row = now - 1
                if value != value or value == EXCLUDED:
                    running[BUSY, column] = 1
                    _miss(own, value, now, present, chances)
                else:
                    own_modes, waiting = modes[:, column], unlearned[:, column]
                    _judge(
                        own, running[:, column], own_modes, hours[:, :, column], waiting, now, day, chances
                    )
                is_found |= own.found != 0
        if is_found:
            return -(row + 1)
    return len(values)


@inlined
def _screen(values: Floats, row: int, running: Floats, hours: Floats, hour: int) -> tuple[bool, bool]:
    """Keep the running figures, and flag the columns that need more. Say if any does, and any has a value."""
    count, present, flagged = np.uint64(values.shape[1]), 0, 0
    # Each loop has few arrays, and no branch, so that it vectorises.
    for column in range(count):
        value, last, held = values[row, column], running[LAST, column], running[HELD, column]
        is_read, before = abs(value) < np.inf, running[BEFORE, column]
        running[EARLIER, column], running[BEFORE, column] = before, last
        running[LAST, column] = value if is_read else last
        running[HELD, column] = held * ((value == last) | (not is_read)) + is_read
        present += is_read
    for column in range(count):
        value, step, median = running[LAST, column], running[STEP, column], running[MEDIAN, column]
        size, moves = abs(value - running[BEFORE, column]), running[MOVES, column]
        running[FLAGGED, column] = (size > _LARGE_STEP * step) | ((size > 0) & (moves < WELL_KNOWN))
        running[STEP, column] = step + step * _ADAPTS * (2.0 * (size > step) - (size > 0))
        running[MEDIAN, column] = median + step * _DRIFTS * (1.0 * (value > median) - (value < median))
        running[MOVES, column] = moves + (size > 0)
    if hour >= 0:
        for column in range(count):
            value = values[row, column]
            running[FLAGGED, column] += (value < hours[hour, 0, column]) | (value > hours[hour, 1, column])
    for column in range(count):
        value = values[row, column]
        is_usual = (value >= running[LOW, column]) & (value <= running[HIGH, column])
        is_usual |= value == running[OTHER, column]
        is_usual &= running[HELD, column] <= running[LONGEST_HELD, column]
        is_usual &= running[BUSY, column] + running[FLAGGED, column] == 0
        running[FLAGGED, column] = not is_usual
        running[STAY, column] += abs(value) < np.inf
        flagged += not is_usual
    return flagged > 0, present > 0


@inlined
def _keep(record: Any, size: float, was_alarm: bool) -> None:
    record.usual = max(record.usual, min(record.once, size) if was_alarm else size)
    record.once = max(record.once, size * was_alarm)


@inlined
def _longest_spell(record: Any, readings: float, chances: float) -> float:
    """Spells that end at random grow with the logarithm of their chances."""
    growth = max(np.log(chances) / np.log(max(readings, 2.0)) / 2, 1.0)
    return float(_TIMES_THE_LONGEST * growth * max(record.usual, 1.0))


@part
def _miss(own: Any, value: float, now: int, others_go_on: bool, chances: float) -> None:
    spell = own.silent
    if value == EXCLUDED:
        spell.length = 0
    elif others_go_on and own.readings:
        if not spell.length:
            spell.first_row, spell.limit = now, np.inf
            if own.readings >= WELL_KNOWN:
                spell.limit = max(_longest_spell(own.silent_record, own.readings, chances), SHORTEST_SILENCE)
        spell.size = spell.length = spell.length + 1
        own.found = SILENT * (spell.length - 1 < spell.limit <= spell.length)


@part
def _judge(
    own: Any,
    running: Floats,
    modes: Values,
    hours: Floats,
    unlearned: Floats,
    now: int,
    day: float,
    chances: float,
) -> None:
    size = abs(running[LAST] - running[BEFORE])
    if not own.readings:
        own.first_row, running[MEDIAN] = now, running[LAST]
    own.readings += running[STAY]
    modes[own.home].readings += running[STAY] - 1
    running[STAY] = 0
    if size > 0 and running[MOVES] <= WELL_KNOWN:
        share = 1 / running[MOVES]
        running[STEP] = running[STEP] ** (1 - share) * size**share
    if own.silent.length:
        _keep(own.silent_record, own.silent.length, own.silent.length >= own.silent.limit)
        own.silent.length = 0
    _judge_spell(own, running, now, chances)
    running[LOW], running[HIGH] = -np.inf, np.finfo(np.float64).max
    if own.has_levels:
        # How many times the worst reading so far may be passed, within the promise.
        rarer = (chances / own.readings) ** (1 / _TAIL) if own.readings >= WELL_KNOWN else np.inf
        usual = modes[shown.nearest(modes, own.modes, running[MEDIAN])]
        margin = _margin(usual, running, rarer) if rarer < np.inf else np.inf
        _judge_hour(own, running, hours, now, day, margin)
        _judge_level(own, running, modes, unlearned, now, margin)
        _judge_jump(own, running, now, rarer)
    elif day == day:
        hours[:, 0], hours[:, 1] = -np.inf, np.inf
    own.last_row = now
    is_busy = own.frozen.length or own.level.length or own.hour.length or own.jump.length
    running[BUSY] = is_busy or now < own.learns_until or own.readings < WELL_KNOWN


@inlined
def _margin(usual: Any, running: Floats, rarer: float) -> float:
    """In widths of a mode. It is wider on a side where the readings so far trail off in a long tail."""
    lean = (usual.high + usual.low - 2 * running[MEDIAN]) / max(usual.high - usual.low, 1e-300)
    tail = lean * np.sign(running[LAST] - running[MEDIAN])
    return float(max(min(rarer / _WIDEST_MARGIN, _WIDEST_MARGIN), _LONG_TAIL * rarer * min(tail, 1.0), 1.0))


@part
def _judge_spell(own: Any, running: Floats, now: int, chances: float) -> None:
    spell, held = own.frozen, running[HELD]
    if spell.length and held == 1:
        _keep(own.frozen_record, spell.length, spell.length >= spell.limit)
        spell.length, running[LONGEST_HELD] = 0, own.frozen_record.usual
    if held > running[LONGEST_HELD]:
        if not spell.length:
            spell.first_row, spell.limit = now + 1 - int(held), np.inf
            # A flag that is mostly at rest is not frozen when it rests.
            is_lively = own.has_many_values or _SPELL_OF_A_LIVELY_FLAG * running[MOVES] > own.readings
            if running[MOVES] >= WELL_KNOWN and is_lively:
                # Where the longest spell is far beyond what the mean one implies, the next may be anything.
                implied = 2 * np.log(running[MOVES]) * own.readings / running[MOVES]
                unevenness = max(own.frozen_record.usual / implied, 1.0)
                limit = _longest_spell(own.frozen_record, own.readings, chances) * unevenness**2
                # A flag's long run may be only a new rate, which its own test tells better.
                spell.limit = max(limit * (2 - own.has_many_values), _SHORTEST_FREEZE)
        spell.size = spell.length = int(held)
        own.found = FROZEN * (held - 1 < spell.limit <= held)


@inlined
def _lengthen(streak: Any, size: float, limit: float, now: int) -> None:
    if not streak.length:
        streak.first_row = now
    if not streak.length or size * streak.limit < streak.size * limit:
        streak.size, streak.limit = size, limit
    streak.length += 1


@part
def _judge_level(
    own: Any, running: Floats, modes: Values, unlearned: Floats, now: int, margin: float
) -> None:
    value, streak, has_steps = running[LAST], own.level, running[MOVES] > RUN
    # A whole number cannot move by less than one.
    unit = _ONE_STEP * running[STEP] if has_steps else 1.0 * (value % 1 == 0)
    # The values of a coarse reading that seldom moves are the rungs of one ladder. Those of a flag are not.
    least_width = unit * has_steps * own.has_many_values
    least_width = _STEPS_IN_A_MODE * running[STEP] if running[MOVES] >= WELL_KNOWN else least_width
    if streak.length == RUN:
        _move_in(own, modes, unlearned, running[BEFORE], _STEPS_IN_A_MODE * max(unit, streak.size / 16))
    for row in range(max(own.last_row + 1, now + 1 - DELAY), now + 1):
        due = unlearned[row % DELAY]
        if due == due:
            shown.learn(modes, own, due, least_width, False)
        unlearned[row % DELAY] = np.nan
    if not own.modes:
        shown.learn(modes, own, value, least_width, False)
    size, limit = shown.novelty(modes, own, value, unit, margin if margin < np.inf else 1.0)
    if size > 0:
        unlearned[now % DELAY], own.learns_until = value, now + DELAY
    if size > limit and margin < np.inf:
        own.left = own.left if streak.length else running[BEFORE]
        _lengthen(streak, size, limit, now)
    else:
        streak.length, own.home = 0, shown.nearest(modes, own.modes, value)
    if streak.length == RUN:
        own.found, own.origin, own.leap = LEVEL, own.left, value - own.left
    modes[own.home].readings += size == 0
    own.has_many_values |= own.modes > 2 or modes[own.home].low < value < modes[own.home].high
    running[LOW], running[HIGH], running[OTHER] = modes[own.home].low, modes[own.home].high, np.nan
    if own.modes == 2 and min(modes[0].readings, modes[1].readings) >= WELL_KNOWN and not own.has_many_values:
        # A flag would otherwise be judged at each flip.
        running[OTHER] = modes[1 - own.home].low


@part
def _move_in(own: Any, modes: Values, unlearned: Floats, value: float, least_width: float) -> None:
    """After an alarm, the fault's readings are what later ones are judged by."""
    known, streak = modes[shown.nearest(modes, own.modes, value)], own.level
    is_repeat = known.alarms == 1 and distance(value, known.low, known.high) < streak.size / 2
    known.alarms += is_repeat
    for row in range(max(streak.first_row, own.last_row + 1 - DELAY), own.last_row + 1):
        if unlearned[row % DELAY] == unlearned[row % DELAY]:
            shown.learn(modes, own, unlearned[row % DELAY], least_width, not is_repeat)
        unlearned[row % DELAY] = np.nan
    streak.length, own.home = 0, shown.nearest(modes, own.modes, value)
    modes[own.home].readings = max(modes[own.home].readings, RUN)


@part
def _judge_hour(own: Any, running: Floats, hours: Floats, now: int, day: float, margin: float) -> None:
    """Against what it has shown at this time of day, give or take an hour."""
    streak, value = own.hour, running[LAST]
    if day != day:
        streak.length = 0
        return
    if own.first_day == np.inf:
        own.first_day, own.readings_by_then = day, own.readings
    # A day counts only if it has a reading for each hour.
    days = min(day - own.first_day, (own.readings - own.readings_by_then) / HOURS)
    hour = int(day % 1 * HOURS) % HOURS
    low, high = np.inf, -np.inf
    for near in range(hour - 1, hour + 2):
        low, high = min(low, hours[near % HOURS, 0]), max(high, hours[near % HOURS, 1])
    size, reach = distance(value, low, high), max(high - low, running[STEP])
    if low <= high and size > reach and days >= 1:
        _lengthen(streak, size, 2 * max(margin * reach, own.hour_record.usual), now)
        if streak.length < RUN:
            return
        is_alarm = streak.size > streak.limit and days >= _DAYS_TO_KNOW_THE_HOURS
        _keep(own.hour_record, streak.size, is_alarm)
        if is_alarm:
            own.found, own.origin, own.leap = HOUR, (low + high) / 2, value - (low + high) / 2
    streak.length = 0
    hours[hour, 0], hours[hour, 1] = min(hours[hour, 0], value), max(hours[hour, 1], value)


@part
def _judge_jump(own: Any, running: Floats, now: int, rarer: float) -> None:
    """Against its own steps, for a column that climbs has shown many values that are now far away."""
    streak, value, large = own.jump, running[LAST], _LARGE_STEP * running[STEP]
    if not streak.length:
        own.anchor, own.older_anchor = running[BEFORE], running[EARLIER]
    leap = value - own.anchor
    # Across a gap, it may have taken a step in each row.
    size = abs(leap) / (now - own.last_row if not streak.length else 1)
    # One wild cell is no level to leave.
    size = min(size, abs(value - own.older_anchor))
    if not size > large or (streak.length and leap * (running[BEFORE] - own.anchor) < 0):
        if streak.length == RUN - 1:
            # Where two wild cells in a row recur, so will three.
            _keep(own.jump_record, streak.size, True)
        streak.length = 0
        return
    _lengthen(streak, size, 2 * rarer * max(own.jump_record.usual, large), now)
    if streak.length < RUN:
        return
    streak.length = 0
    if leap * own.leap < 0 and abs(value - own.origin) < abs(own.leap) / 2:
        # It is back from the last fault.
        own.leap = 0.0
        return
    if streak.size > streak.limit and running[MOVES] >= WELL_KNOWN and own.found != LEVEL:
        own.found, own.origin, own.leap = JUMP, own.anchor, leap
    _keep(own.jump_record, streak.size, own.found != 0)
