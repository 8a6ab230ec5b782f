"""Turns the cells of a stream's signals into numbers, and remembers how it has read each column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Flags, Values
from isingwatch.core.settings import Settings
from isingwatch.reading.cells import PLAIN_NUMBERS, listed, quoted
from isingwatch.reading.missing import Missing, guesses_codes, named_codes
from isingwatch.reading.roles import Roles
from isingwatch.reading.sentinels import Ranges
from isingwatch.reading.signals import TextColumn, Vocabulary, categories_of, code_values, recode
from isingwatch.reading.table import NUMERIC, Column, Faults, Table


class ValueReader:
    """Its fields are replaced and never altered, so a `successor` can read on while this one stays."""

    def __init__(self, settings: Settings, most_categories: int) -> None:
        self._settings, self._most_categories = settings, most_categories
        self._codes = code_values(settings)
        self._named_missing, self._guesses_codes = named_codes(settings), guesses_codes(settings)
        self.words: dict[int, Vocabulary] = {}
        """By the column's position, as is the next."""
        self.has_numbers: Flags = np.zeros(0, bool)
        self.missing = Missing(Ranges.of_nothing(0))
        self.notes: list[Note] = []
        """Of the rows that this one has read, and its predecessors have not."""

    def successor(self) -> "ValueReader":
        successor = object.__new__(ValueReader)
        successor.__dict__ = self.__dict__ | {"notes": []}
        return successor

    def keep(self, kept: Flags, roles: Roles) -> None:
        """Make room for these columns, of which only the `kept` are the same as before."""
        self.has_numbers = np.resize(self.has_numbers, len(kept)) & kept
        known = kept[roles.positions] & (np.arange(len(roles.positions)) < len(self.missing.ranges.lows))
        self.missing = replace(self.missing, ranges=self.missing.ranges.kept(known))

    @property
    def takes_numbers_as_they_are(self) -> bool:
        # A column that has had no value yet must be seen to get its first.
        return not (self._codes or self.words or self._named_missing) and bool(self.has_numbers.all())

    def passes(self, values: Values) -> bool:
        """Take note of these numbers, unless one may be infinite or a logger's code."""
        if values.itemsize == 1:
            return True
        before = self.missing
        ranges = before.ranges.widened(values)
        if ranges is not None and ranges is not before.ranges:
            self.missing = Missing(ranges, before.codes, before.texts)
        return ranges is not None

    def read(self, table: Table, columns: Sequence[Column] | Column, roles: Roles, faults: Faults) -> Values:
        """Rows x nodes. `columns` are the table's, in the order of `roles`."""
        positions, is_blind = roles.positions, bool(self._codes) and not self.has_numbers.any()
        values = self._values(table, columns, roles, faults)
        if np.count_nonzero(self.has_numbers[positions]) < len(positions):
            unsure = np.flatnonzero(~self.has_numbers[positions]).tolist()
            unsure = [column for column in unsure if positions[column] not in self.words]
            self.has_numbers = self.has_numbers.copy()
            self.has_numbers[positions[unsure]] = _have_values(values, unsure)
        if is_blind:
            self._check_codes_occur(values, faults)
        if self._named_missing and not self._codes:
            named = np.array(self._named_missing, values.dtype if values.dtype.kind == "f" else float)
            values = np.where(np.isin(values, named) & ~np.isin(positions, [*self.words]), np.nan, values)
        if not self.passes(values):
            names = [roles.columns[position] for position in positions.tolist()]
            values = _finite(values, names, faults)
            if self._guesses_codes and not table.counts:
                values, self.missing = self.missing.without_codes(values, names, faults.first_row, self.notes)
        return values if len(positions) == len(roles.names) else _merged(values, roles, faults)

    def describe(self, roles: Roles) -> list[str]:
        lines = []
        if self._codes:
            up, down = (listed(c for c, v in self._codes.items() if v == sign) for sign in (1, -1))
            lines.append(f"Codes: up is {up}; down is {down}; any other is missing.")
        readings: dict[str, list[Node]] = {}
        for position, words in sorted(self.words.items()):
            if len(categories_of(words)) > 2:
                lines.append(
                    f"The categories of {quoted(roles.columns[position])} are {listed(categories_of(words))}."
                )
                continue
            parts = [f"{quoted(word)} as {value:.0f}" for word, (value, _) in sorted(words.items())]
            readings.setdefault(" and ".join(parts), []).append(roles.columns[position])
        return lines + [f"Text is read with {how}: {listed(group)}." for how, group in readings.items()]

    def _values(
        self, table: Table, columns: Sequence[Column] | Column, roles: Roles, faults: Faults
    ) -> Values:
        """Rows x the columns that hold signals, as numbers."""
        positions = roles.positions
        if not isinstance(columns, np.ndarray):
            read = [self._numbers(table, columns[at], at, roles, faults) for at in positions.tolist()]
            return np.ascontiguousarray(np.array(read).T)
        cells = columns if roles.is_plain else columns[positions]
        if cells.dtype.kind in NUMERIC and not (self.words or roles.coded):
            return recode(cells.T, self._codes) if self._codes else cells.T
        # A record's cells are objects, of which few need a closer look.
        if not (self._codes or self.words or roles.coded) and PLAIN_NUMBERS.issuperset(map(type, cells.flat)):
            return cells.T.astype(float, order="C")
        is_number = np.fromiter(map(PLAIN_NUMBERS.__contains__, map(type, cells.flat)), bool, cells.size)
        plain = np.asarray(is_number.reshape(cells.shape).all(axis=1) & (not self._codes))
        if self.words or roles.coded:
            plain &= [at not in self.words and at not in roles.coded for at in positions.tolist()]
        values = np.empty(cells.shape[::-1])
        values.T[plain] = cells[plain]
        for column in np.flatnonzero(~plain):
            values[:, column] = self._numbers(table, cells[column], int(positions[column]), roles, faults)
        return values

    def _numbers(self, table: Table, column: Column, position: int, roles: Roles, faults: Faults) -> Column:
        if self._codes:
            return recode(column, self._codes)
        coded = position in roles.coded
        if column.dtype.kind in NUMERIC and position not in self.words and not coded:
            return column
        name, words = roles.columns[position], self.words.get(position, {})
        is_sure = name in table.numeric and not (words or coded)
        has_numbers = is_sure or bool(self.has_numbers[position])
        text = TextColumn(
            name,
            words,
            faults,
            self._settings,
            has_numbers=has_numbers,
            most=self._most_categories,
            coded=coded,
        )
        values = text.read(column)
        if text.words != words:
            self.words = {at: own for at, own in (self.words | {position: text.words}).items() if own}
        if text.opening_word:
            word, row = text.opening_word
            advice = f"If {quoted(word)} before them was no reading, give --missing."
            self.notes.append(Note(faults.first_row + row, f"Column {quoted(name)} holds numbers. {advice}"))
        if text.strays:
            self.missing = self.missing.with_texts(
                name, column, text.strays, faults, self.notes, is_sure=is_sure
            )
        return values

    def _check_codes_occur(self, values: Values, faults: Faults) -> None:
        """Codes that match no cell would leave the monitor blind. The verdict falls on one fixed row."""
        rows = self._settings.training_rows - faults.first_row
        if 0 < rows <= len(values) and np.isnan(values[:rows]).all():
            text = f"no cell so far holds any of the codes of up and down, {listed(self._codes)}"
            faults.add(rows - 1, text, outcome=None)


def _finite(values: Values, names: Sequence[Node], faults: Faults) -> Values:
    if values.dtype.kind != "f" or not np.isinf(values).any():
        return values
    for row, column in np.argwhere(np.isinf(values)):
        if not faults.add(int(row), f"column {quoted(names[column])} is infinite"):
            break
    return np.where(np.isinf(values), np.nan, values)


def _have_values(values: Values, columns: list[int]) -> Flags:
    """The first rows settle almost every column, which spares a large table a copy."""
    found = np.asarray(~np.isnan(values[:64, columns]).all(axis=0))
    for position in np.flatnonzero(~found) if len(values) > 64 else ():
        found[position] = not np.isnan(values[:, columns[position]]).all()
    return found


def _merged(values: Values, roles: Roles, faults: Faults) -> Values:
    """One column for each node, from whichever of its sources has a value."""
    starts = np.cumsum([0, *map(len, roles.sources)])[:-1]
    merged = values[:, starts].astype(np.float64)
    for node, source in enumerate(roles.sources):
        for offset in range(1, len(source)):
            mine, other = merged[:, node], values[:, starts[node] + offset].astype(np.float64)
            clash = np.abs(mine - other) > 0
            merged[:, node] = np.where(clash, np.nan, np.fmax(mine, other))
            text = (
                f"the merged columns {listed(roles.columns[p] for p in source)} have different values "
                "(if some codes mean absent, give --up and --down)"
            )
            for row in np.flatnonzero(clash):
                if not faults.add(int(row), text):
                    break
    return merged
