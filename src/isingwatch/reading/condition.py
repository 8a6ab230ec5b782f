"""The condition of `when`: comparisons of columns with values. It is parsed, and never run as code."""

import operator
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import LABELS, names_chosen
from isingwatch.core.settings import Settings
from isingwatch.reading.cells import TRUTH, Meaning, meaning, quoted
from isingwatch.reading.roles import locate
from isingwatch.reading.table import NUMERIC, Column, Faults, Table

_TESTS = {"==": operator.eq, "!=": operator.ne, "<=": operator.le, ">=": operator.ge}
_TESTS |= {"<": operator.lt, ">": operator.gt, "=": operator.eq}
_QUOTED = r""""[^"]*"|'[^']*'|`[^`]*`"""
_WORDS = rf"(?:{_QUOTED})|(?:{LABELS}|(?!\s+(?:and|or)\s)[^<>=!&|{{])+"
_CLAUSE = re.compile(
    rf"\s*(?:(not)\s+)?({_WORDS})\s*(?:({'|'.join(_TESTS)})\s*({_WORDS}))?(?:\s+and\s+(?=\S)|\s*\Z)"
)
_EXAMPLES = "running, not idle, speed > 100, or mode == auto and load >= 0.5"


class Clause(NamedTuple):
    column: str
    sign: str | None
    """Without one, the column itself is true or false."""
    value: Meaning
    is_negated: bool

    @property
    def fixes_column(self) -> bool:
        """Whether its column has nothing more to show in the rows where it holds."""
        return self.sign is None or (self.sign in ("=", "==") and not self.is_negated)


@lru_cache(maxsize=16)
def clauses_of(when: str | None) -> tuple[Clause, ...]:
    clauses, done = [], 0
    while when is not None and done < len(when):
        if not (found := _CLAUSE.match(when, done)):
            raise InputError(f"when must be a condition such as {_EXAMPLES}; not {when!r}")
        value = _plain(_unquoted(found[4])) if found[3] else 0.0
        if value != value or (isinstance(value, str) and found[3] not in ("=", "==", "!=")):
            raise InputError(f"when cannot tell whether a column is {found[3]} {found[4].strip()}")
        clauses.append(Clause(_unquoted(found[2]), found[3], value, bool(found[1])))
        done = found.end()
    return tuple(clauses)


def unread(settings: Settings) -> tuple[Node, ...]:
    """What `ignore` names, and the columns that only say when to watch."""
    fixed = [clause.column for clause in clauses_of(settings.when) if clause.fixes_column]
    given = names_chosen(settings.given, fixed) if fixed else ()
    return (*settings.ignore, *(name for name in fixed if name not in given))


def truths(settings: Settings, table: Table, names: Sequence[Node], faults: Faults) -> Floats:
    """Row x clause: 1 where it holds, 0 where it does not, and NaN where its column has no value.

    The cells are read here, and not taken from the signals, since their column may well be ignored.
    """
    clauses, missing = clauses_of(settings.when), set(map(meaning, settings.missing))
    found = np.empty((len(table), len(clauses)))
    for own, clause in zip(found.T, clauses, strict=True):
        try:
            cells = table.columns[locate(clause.column, names, "when")]
        except InputError:
            if not (table.sparse or faults.first_row):
                raise
            cells = table.blank()
        own[:] = _holds(clause, cells, missing, faults)
    return found


def _holds(clause: Clause, cells: Column, missing: set[Meaning], faults: Faults) -> Floats:
    test = _TESTS[clause.sign or "!="]
    if cells.dtype.kind in NUMERIC and not isinstance(clause.value, str):
        is_known = np.isfinite(cells) & ~np.isin(
            cells, [each for each in missing if not isinstance(each, str)]
        )
        return np.where(is_known, test(cells, clause.value) != clause.is_negated, np.nan)
    holds = np.full(len(cells), np.nan)
    for position, value in enumerate(map(_plain, cells.tolist())):
        if value != value or value in missing:
            continue
        if clause.sign is None and isinstance(value, str):
            if value not in TRUTH:
                text = f"{quoted(value)} in column {quoted(clause.column)} is neither true nor false"
                if faults.add(position, f"{text} (give when a comparison, as in mode == auto)"):
                    continue
                break
            value = TRUTH[value]
        if test in (operator.eq, operator.ne) or not isinstance(value, str):
            holds[position] = test(value, clause.value) != clause.is_negated
    return holds


def _plain(cell: object) -> Meaning:
    """A frame's True and a file's "true" are one value."""
    value = meaning(cell)
    return TRUTH[str(value)] if value in ("true", "false") else value


def _unquoted(words: str) -> str:
    words = words.strip()
    return words[1:-1] if re.fullmatch(_QUOTED, words) else words
