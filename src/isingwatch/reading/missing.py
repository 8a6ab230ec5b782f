"""Cells that stand for a missing value without being empty: a logger's codes, and text among numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Json, Values
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.cells import meaning, quoted
from isingwatch.reading.sentinels import Ranges
from isingwatch.reading.table import Column, Faults

NO_CODES = "none"
_FEWEST_TO_REFUSE = 250
"""Before the input ends. An early outage should not pass for a column of text."""
_COLUMNS_NAMED = 8


def named_codes(settings: Settings) -> list[float]:
    return [code for code in map(meaning, settings.missing) if not isinstance(code, str) and code == code]


def guesses_codes(settings: Settings) -> bool:
    return not (settings.up or settings.down or NO_CODES in map(str.casefold, map(str, settings.missing)))


@dataclass(frozen=True)
class Missing:
    """What has been taken as missing so far. Each method returns its successor."""

    ranges: Ranges
    codes: tuple[float, ...] = ()
    """Those that the user has been told of."""
    texts: dict[str, tuple[int, str]] = field(default_factory=dict)
    """By the column's name as messages give it: how many cells of text it has had, and the first."""

    def without_codes(
        self, values: Values, names: Sequence[Node], first_row: int, notes: list[Note]
    ) -> tuple[Values, "Missing"]:
        found, ranges = self.ranges.find_codes(values)
        if found is None:
            return values, Missing(ranges, self.codes, self.texts)
        (rows, columns), codes = np.nonzero(found), self.codes
        for first in np.sort(np.unique(values[found], return_index=True)[1]):
            code = float(f"{values[rows[first], columns[first]]:.7g}")
            if code not in codes:
                codes += (code,)
                shown = str(values[rows[first], columns[first]]).removesuffix(".0")
                text = (
                    f"{shown}, first in column {quoted(names[columns[first]])}, is taken as a code for a "
                    "missing value wherever it is far from a column's readings. If it is one of them, give "
                    f"--missing {NO_CODES}."
                )
                notes.append(Note(first_row + int(rows[first]), text))
        return np.where(found, np.nan, values), Missing(ranges, codes, self.texts)

    def with_texts(
        self,
        name: Node,
        column: Column,
        positions: list[int],
        faults: Faults,
        notes: list[Note],
        *,
        is_sure: bool,
    ) -> "Missing":
        """These cells are text among numbers. `is_sure` says that the numbers are known to be the more."""
        shown, first = quoted(name), quoted(column[positions[0]])
        count, example = self.texts.get(shown, (0, first))
        if not count:
            text = f"Column {shown} holds numbers, so text in it, such as {first}, is taken as missing."
            notes.append(Note(faults.first_row + positions[0], text))
        for total, position in enumerate(() if is_sure else positions, count + 1):
            if total >= _FEWEST_TO_REFUSE and 2 * total > faults.first_row + position + 1:
                faults.add(position, _mostly_text(shown, example), outcome=None)
                break
        return replace(self, texts=self.texts | {shown: (count + len(positions), example)})

    def closing_notes(self, rows: int) -> list[str]:
        for name, (count, example) in self.texts.items():
            if 2 * count > rows:
                raise InputError(_mostly_text(name, example))
        most = sorted(self.texts.items(), key=lambda item: (-item[1][0], item[0]))
        parts = [
            f"{count:,} cell{'s' * (count > 1)} of {name}, such as {example}"
            for name, (count, example) in most[:_COLUMNS_NAMED]
        ]
        if rest := most[_COLUMNS_NAMED:]:
            parts.append(f"{sum(count for _, (count, _) in rest):,} in {len(rest):,} more columns")
        return [f"Text among numbers was taken as missing: {'; '.join(parts)}."] * bool(parts)

    def state(self) -> Json:
        texts = [[name, *entry] for name, entry in sorted(self.texts.items())]
        return {
            "lows": self.ranges.lows,
            "highs": self.ranges.highs,
            "codes": list(self.codes),
            "texts": texts,
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Missing":
        texts = {name: (count, example) for name, count, example in state["texts"]}
        return cls(Ranges(np.array(state["lows"]), np.array(state["highs"])), tuple(state["codes"]), texts)


def _mostly_text(name: str, example: str) -> str:
    return (
        f"column {name} has numbers, but is mostly text, such as {example} (give --missing if that means a "
        "missing value, --categorical if the numbers are codes too, or --ignore to leave it out)"
    )
