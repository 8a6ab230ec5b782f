"""Columns as users name them: by a name in any letter case, or by a pattern with `*` and `?`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags

LABELS = r'\{(?:"(?:\\.|[^"\\])*"|[^{}"])*\}'
"""Those of a Prometheus series, whose commas and signs are part of its name."""
_QUOTED = r'"(?:[^"]|"")*"'
_ITEM = re.compile(rf"(?:^|,)(\s*{_QUOTED}\s*(?=,|\Z)|(?:{LABELS}|[^,])*)")

Choice = TypeVar("Choice")


def matching(pattern: Node, names: Sequence[Node]) -> Flags:
    """A column's own name means that column alone, whatever characters it holds."""
    wanted, folded = str(pattern).casefold(), [str(name).casefold() for name in names]
    if str(pattern) in map(str, names):
        return np.array([str(name) == str(pattern) for name in names], np.bool_)
    if wanted in folded:
        return np.array([name == wanted for name in folded], np.bool_)
    expression = re.compile(re.escape(wanted).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
    return np.array([bool(expression.fullmatch(name)) for name in folded], np.bool_)


def is_pattern(entry: Node) -> bool:
    return isinstance(entry, str) and ("*" in entry or "?" in entry)


def items_of(text: str) -> list[str]:
    """Of a list such as A,B. A comma in quotes, or among the labels of a series, parts nothing."""
    return [unquoted(item) for item in _ITEM.findall(text) if item.strip()]


def spelled_out(entries: Iterable[Node], names: Sequence[Node]) -> list[Node]:
    """With each list such as "A,B" taken apart, but not at a comma that is part of a column's name."""
    with_commas = {str(name).casefold() for name in names if "," in str(name)}
    found: list[Node] = []
    for entry in entries:
        if not isinstance(entry, str) or entry in names:
            found.append(entry)
            continue
        if is_pattern(entry) and matching(entry, [*with_commas]).any():
            found.append(entry)
            continue
        items = _ITEM.findall(entry)
        while items:
            counts = range(len(items) if with_commas else 0, 1, -1)
            count = next((n for n in counts if ",".join(items[:n]).strip().casefold() in with_commas), 1)
            found += filter(None, [unquoted(",".join(items[:count]))])
            del items[:count]
    return found


def chosen(entries: Iterable[Node], names: Sequence[Node]) -> Flags:
    """The columns that any of these names, patterns or lists of them stands for."""
    flags, positions = np.zeros(len(names), np.bool_), {str(name): at for at, name in enumerate(names)}
    for entry in spelled_out(entries, names):
        # A long list of plain names need not be held against every column.
        flags[positions[str(entry)] if str(entry) in positions else matching(entry, names)] = True
    return flags


def names_chosen(entries: Iterable[Node], names: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(compress(names, chosen(entries, names)))


def by_name(choices: Mapping[Node, Choice], names: Sequence[Node]) -> dict[Node, Choice]:
    """With each pattern replaced by its columns. Where several entries name a column, the last holds."""
    return {
        name: choice
        for entry, choice in choices.items()
        for name in (names_chosen([entry], names) or ([] if is_pattern(entry) else [entry]))
    }


def unquoted(item: str) -> str:
    item = item.strip()
    return item[1:-1].replace('""', '"').strip() if re.fullmatch(_QUOTED, item) else item
