"""Long tables, with a line for each value."""

import math
from collections.abc import Generator
from itertools import pairwise

import numpy as np

from isingwatch.core.arrays import Integers
from isingwatch.core.durations import MINUTE, SECOND, in_words, microseconds
from isingwatch.core.errors import InputError
from isingwatch.reading.cells import quoted
from isingwatch.reading.dates import label
from isingwatch.reading.limits import piece_rows
from isingwatch.reading.pivot import Pivot
from isingwatch.reading.spacing import Spacing, find_spacing, series_of, turns_of
from isingwatch.reading.stamps import Scale
from isingwatch.reading.table import Column, Table

_HABIT = 0.05
"""If this share of the first lines give a node another value at one time, an equal value is no mere copy."""


class LongRows(Pivot):
    """A node's second reading in a row goes to a further row with the same time, and so on."""

    _copies_count = False
    _repeats_noted = False

    def _judge(self, opening: Column) -> Spacing:
        self._judge_repeats(opening)
        scale = Scale.of_numbers(str(self._entries.time_name), opening["time"][0])
        scale = Scale("span", 1) if self._entries.dated else scale
        if every := microseconds(self._context.settings.every):
            # The monitor takes the means, once it knows which values are missing or are codes. Its steps
            # follow local time, which is some quarters of an hour from these times.
            self._repeats_noted = True
            width = math.gcd(every, 15 * MINUTE) if self._entries.scale == Scale("zoned") else every
            return Spacing(width / scale.unit, edge=0)
        spacing = find_spacing(opening)
        if spacing.aligns:
            seconds = spacing.period * scale.unit / SECOND
            step = f"{spacing.period:.6g}" if scale.kind == "number" else in_words(seconds)
            self._notes.append(
                f"The nodes are not stamped at the same times, so their lines are aligned, to a row every "
                f"{step}. To choose the step, give --every."
            )
        return spacing

    def _judge_repeats(self, opening: Column) -> None:
        earlier, later = _repeats(opening)
        differ = ~_same_values(opening[earlier], opening[later])
        self._copies_count = int(differ.sum()) > _HABIT * len(opening)
        lines = opening["line"][earlier[differ][:1000]], opening["line"][later[differ][:1000]]
        if self._copies_count and (column := self._entries.column_between(*lines)) is not None:
            when, node, value = self._context.layout.long
            raise InputError(
                f"line {lines[1][0]} gives {self._second_value(opening[later[differ][0]])}, with another "
                f"{quoted(column)}: give --long {when},{column}+{node},{value} to tell the nodes apart, "
                f"--by {column} to watch each on its own, or --ignore {column} to read the values in order"
            )

    def _second_value(self, entry: Column) -> str:
        when = label(self._entries.labels(np.array([entry["time"]]), entry["offset"])[0])
        return f"{quoted(self._entries.nodes.known[int(entry['node'])])} a second value for {when}"

    def _count_rows(self, entries: Column) -> float:
        return len(np.unique(self._spacing.row_ends(entries)))

    def _rows(self, entries: Column, *, final: bool) -> Generator[Table, None, Column]:
        ends = self._spacing.row_ends(entries)
        still_open = entries.compress(ends >= len(entries))
        if (ends[1:] < ends[:-1]).any():
            order = np.argsort(ends, kind="stable")
            entries, ends = entries.take(order), ends[order]
        ends = ends if final else ends[: len(ends) - len(still_open)]
        starts = np.flatnonzero(np.diff(ends, prepend=-1))
        bounds = [*starts[:: piece_rows(len(self._entries.nodes.known))], len(ends)]
        for start, end in pairwise(bounds):
            yield self._piece(entries[start:end], ends[start:end])
        return still_open

    def _piece(self, entries: Column, ends: Integers) -> Table:
        begins = np.diff(ends, prepend=-1) != 0
        groups, firsts = np.cumsum(begins) - 1, entries.compress(begins)
        width = len(self._entries.nodes.known)
        turns = turns_of(groups * width + self._places(entries["node"]))
        if turns.any() and not self._copies_count:
            kept = ~np.isnan(entries["value"]) | (entries["word"] > 0)
            earlier, later = _repeats(entries)
            kept[later[_same_values(entries[earlier], entries[later])]] = False
            entries, groups = entries.compress(kept), groups[kept]
            turns = turns_of(groups * width + self._places(entries["node"]))
        rows = groups
        if turns.any():
            heights = np.ones(len(firsts), np.int64)
            np.maximum.at(heights, groups, turns + 1)
            rows, firsts = (np.cumsum(heights) - heights)[groups] + turns, np.repeat(firsts, heights)
            if not self._repeats_noted:
                self._repeats_noted = True
                self._notes.append(
                    f"A line gives {self._second_value(entries[turns.argmax()])}. Such values are read in "
                    "order, as further rows. To average them, give --every."
                )
        places = self._places(entries["node"])
        values = np.full((len(firsts), width), np.nan)
        values[rows, places] = entries["value"]
        columns: list[Column] | Column = values.T
        wordy = np.flatnonzero(entries["word"])
        if len(wordy):
            columns, words = list(columns), np.array(list(self._entries.words), object)
            for place in np.unique(places[wordy]):
                own = wordy[places[wordy] == place]
                columns[place] = columns[place].astype(object)
                columns[place][rows[own]] = words[entries["word"][own]]
        times, by = self._spacing.labels(firsts["time"]), self._context.settings.by
        if by is None:
            return self._table(columns, times, firsts["offset"])
        units = np.array(list(self._entries.units.known.values()), object)[firsts["unit"]]
        return self._table([units, *columns], times, firsts["offset"], (by,))


def _repeats(entries: Column) -> tuple[Integers, Integers]:
    """The places of each two lines, one after the other, that are for the same node at the very same time."""
    order = np.lexsort((entries["time"], series_of(entries)))
    again = (np.diff(series_of(entries)[order]) == 0) & (np.diff(entries["time"][order]) == 0)
    return order[:-1][again], order[1:][again]


def _same_values(first: Column, second: Column) -> Column:
    both_missing = np.isnan(first["value"]) & np.isnan(second["value"])
    return np.asarray(
        (first["word"] == second["word"]) & ((first["value"] == second["value"]) | both_missing)
    )
