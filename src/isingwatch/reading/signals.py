"""Turns a signal's cells into numbers: codes by `up` and `down`, and words by their place in a vocabulary."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Values
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.cells import TRUTH, Meaning, is_missing, listed, meaning, quoted
from isingwatch.reading.numbers import readings
from isingwatch.reading.table import NUMERIC, Column, Faults

Vocabulary: TypeAlias = Mapping[str, tuple[float, int]]
"""A text column's words, each with its value and the row where it first stood."""

MOST_CATEGORIES = 32
_OPENING_ROWS_PER_WORD = 5
"""Too many words this early show a column of free text, which even a live stream must not pass over."""


def code_values(settings: Settings) -> dict[Meaning, float]:
    up, down = ({_code(cell) for cell in cells} for cells in (settings.up, settings.down))
    if up & down:
        raise InputError(f"a code cannot mean both up and down: {listed(sorted(up & down, key=str))}")
    return dict.fromkeys(up, 1.0) | dict.fromkeys(down, -1.0)


def _code(cell: Any) -> Meaning:
    # The user may give a meaning to a word, such as "none", that would otherwise be missing.
    return str(cell).strip().casefold() if is_missing(cell) else meaning(cell)


def recode(cells: Values, codes: Mapping[Meaning, float]) -> Floats:
    """+1 and -1 for the codes of up and down, and missing for every other."""
    if cells.dtype.kind not in NUMERIC:
        flat = [str(cell) for cell in cells.ravel().tolist()]
        known = {cell: codes.get(_code(cell), math.nan) for cell in set(flat)}
        return np.array([known[cell] for cell in flat]).reshape(cells.shape)
    values = np.full(cells.shape, np.nan)
    for code, value in codes.items():
        if not isinstance(code, str):
            values[cells == code] = value
        elif code in ("true", "false") and cells.dtype.kind == "b":
            values[cells == (code == "true")] = value
    return values


class TextColumn:
    """Reads one column cell by cell. It holds numbers or words, whichever it shows first."""

    def __init__(
        self,
        name: Node,
        words: Vocabulary,
        faults: Faults,
        settings: Settings,
        *,
        has_numbers: bool,
        most: int,
        coded: bool,
    ) -> None:
        """It may have `most` categories. If it is `coded`, its numbers are words too."""
        self._name, self._most, self._coded = quoted(name), most, coded
        self.words = dict(words)
        self.has_numbers = has_numbers
        self._faults, self._settings = faults, settings
        self.strays: list[int] = []
        """The positions of text among numbers, which was taken as missing."""
        self.opening_word: tuple[str, int] | None = None
        """If the column turned out to hold numbers: the word that it began with, and where they begin."""

    def read(self, column: Column) -> Floats:
        values = np.full(len(column), np.nan)
        settled: dict[str | float, float] = {}
        missing = set(map(meaning, self._settings.missing))
        for position, cell in enumerate(column.tolist()):
            if type(cell) in (str, int, float) and cell in settled:
                values[position] = settled[cell]
                continue
            value = meaning(cell)
            if "+" in self.words and str(cell).strip() == "-":
                value = "-"
            if value != value or value in missing:
                continue
            if self._coded and not isinstance(value, str):
                value = quoted(value)
            number = self._word(value, position) if isinstance(value, str) else self._number(value, position)
            if number is not None:
                values[position] = number
                if not self.words:
                    settled.clear()
                elif isinstance(value, str) and type(cell) in (str, int, float):
                    settled[cell] = number
            elif self.has_numbers and not self._faults.tolerated and not readings(str(cell)):
                self.strays.append(position)
            elif not self._faults.add(position, self._complaint(cell, value), **self._outcome(position)):
                break
        return values

    def _number(self, value: float, position: int) -> float | None:
        if self.words and not self._are_truths(value):
            is_early = self._faults.first_row + position < self._settings.training_rows
            if len(self.words) > 1 or not (self._faults.tolerated or is_early):
                return None
            # A column that opened with one stray word is not condemned to be text for ever.
            if self._faults.tolerated:
                self._faults.add(
                    position, self._complaint(value, value), outcome="it is read as numbers from here"
                )
            else:
                self.opening_word = next(iter(self.words)), position
            self.words = {}
        self.has_numbers = not self.words
        return value

    def _are_truths(self, value: float) -> bool:
        return value in (0, 1) and self.words.keys() <= {"true", "false"}

    def _word(self, word: str, position: int) -> float | None:
        if word in self.words:
            return self.words[word][0]
        if self.has_numbers:
            return TRUTH[word] if word in ("true", "false") else None
        taken = {value for value, _ in self.words.values()}
        if word in TRUTH and self.words.keys() <= TRUTH.keys() and self._fits(word):
            value = TRUTH[word]
        elif len(taken) < self._most:
            value = 1.0 if word == "1" and 1 not in taken else float(min({*range(self._most)} - taken))
        else:
            return None
        self.words[word] = (value, self._faults.first_row + position)
        return value

    def _fits(self, word: str) -> bool:
        """Whether no other word has this one's value, bar its own short or long form."""
        return all(other[0] == word[0] for other, (value, _) in self.words.items() if value == TRUTH[word])

    def _outcome(self, position: int) -> dict[str, None]:
        free_text = (
            len(self.words) >= self._most
            and self._faults.first_row + position < _OPENING_ROWS_PER_WORD * self._most
        )
        return {"outcome": None} if free_text else {}

    def _complaint(self, cell: Any, value: Meaning) -> str:
        if self.has_numbers:
            return f"column {self._name} holds numbers, but has the text {quoted(cell)}"
        if not isinstance(value, str):
            word, (_, row) = next(iter(self.words.items()))
            return (
                f"column {self._name} has a number here, but the text {quoted(word)} in row {row} "
                "(if that means a missing value, give --missing)"
            )
        excess = "a third word" if self._most == 2 else f"more than {self._most} categories"
        return (
            f"column {self._name} has {excess}, {quoted(cell)}, after {listed(self.words)} "
            "(give --ignore to leave it out, --time if it labels the rows, --up and --down if it holds "
            "codes, or --transpose, --long or --events if it names the nodes)"
        )


def categories_of(words: Vocabulary) -> list[str]:
    """A word for each value. One that no word has yet gets an empty one."""
    by_value = {int(value): word for word, (value, _) in reversed(list(words.items()))}
    return [by_value.get(value, "") for value in range(max(by_value) + 1)]
