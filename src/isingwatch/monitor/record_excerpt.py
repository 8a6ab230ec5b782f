"""The rows around one alarm, kept for its pictures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isingwatch.core.alarm import Alarm, Incident, Node
from isingwatch.core.arrays import Floats, Integers, Json
from isingwatch.monitor.expected_values import Expectation, ExpectedValues, compact
from isingwatch.predict import robust
from isingwatch.stats.correlation import correlations

MOST_NODES, MOST_PLOTTED = 500, 12

_FEWEST_BEFORE, _FEWEST_AFTER, _MOST_EITHER_SIDE = 600, 300, 4096
_LONGEST_LABEL, _BYTES_IN_A_LABEL = 40, 100
_PARTNERS = 8
_ROWS_TO_FIND_PARTNERS = 1024


@dataclass(frozen=True)
class Rows:
    """A stretch of a table, from row `start` on."""

    values: Floats
    start: int
    names: Sequence[Node]
    categories: Mapping[int, Sequence[str]]
    time_at: Callable[[int], Any]
    places: Integers
    """Of each row among evenly spaced ones."""


@dataclass(frozen=True)
class Excerpt:
    """Rows `start:stop` of some columns. It runs on past the alarm, to show if the change lasted."""

    start: int
    names: list[Node]
    origins: Floats
    offsets: Floats
    """From `origins`, so that single precision can hold the steps of a large number."""
    words: list[str | None]
    """For a column of categories: the one that it is 1 for."""
    labels: dict[int, Any]
    expectations: dict[int, Expectation]
    rank: float = 0.0
    """The worse its alarm, the higher."""

    @classmethod
    def of(cls, rows: Rows, alarm: Alarm, expected: ExpectedValues | None = None) -> "Excerpt":
        place = {name: column for column, name in enumerate(rows.names)}
        named = [place[name] for name in named_nodes(alarm) if name in place]
        columns = _columns_to_keep(rows.values, named)
        values, words = rows.values[:, columns].astype(float), []
        for position, column in enumerate(columns):
            words.append(_telling_word(rows, column, alarm))
            if (word := words[-1]) is not None:
                codes = values[:, position]
                codes[:] = np.where(codes == codes, codes == rows.categories[column].index(word), np.nan)
        origins = np.nan_to_num(robust.quantiles(values, [0.5])[0])
        found = expected.expectations(rows.values, rows.places, named[:MOST_PLOTTED]) if expected else {}
        labelled = range(rows.start, rows.start + len(values))
        return cls(
            rows.start,
            [rows.names[column] for column in columns],
            origins,
            compact(values - origins),
            words,
            {row: short_label(time) for row in labelled if (time := rows.time_at(row)) is not None},
            {columns.index(column): expectation for column, expectation in found.items()},
            0.0 if alarm.resolves is not None else badness(alarm),
        )

    @property
    def stop(self) -> int:
        return self.start + len(self.offsets)

    @property
    def size(self) -> int:
        """In bytes."""
        departures = sum(each.departures.nbytes for each in self.expectations.values())
        return self.offsets.nbytes + departures + _BYTES_IN_A_LABEL * len(self.labels)

    def state(self) -> Json:
        return vars(self) | {
            "labels": [list(label) for label in self.labels.items()],
            "expectations": [[column, dict(vars(each))] for column, each in self.expectations.items()],
        }

    @classmethod
    def from_state(cls, state: Json) -> "Excerpt":
        expectations = {column: Expectation(**saved) for column, saved in state["expectations"]}
        return replace(cls(**state), labels=dict(state["labels"]), expectations=expectations)


def badness(found: Alarm | Incident) -> float:
    """It orders by severity, and then by score."""
    return (found.severity == "critical") + found.score / (1 + found.score)


def rows_wanted(alarm: Alarm) -> tuple[int, int]:
    length = alarm.row + 1 - alarm.change_row
    before, after = (min(max(length, least), _MOST_EITHER_SIDE) for least in (_FEWEST_BEFORE, _FEWEST_AFTER))
    return alarm.change_row - before, alarm.row + 1 + after


def named_nodes(alarm: Alarm) -> list[Node]:
    """Those most worth a picture come first."""
    groups = [change.nodes for change in (*alarm.changes, *alarm.runners_up)]
    groups.insert(alarm.scope != "network", alarm.suspects)
    return list(dict.fromkeys(node for group in groups for node in group))


def short_label(time: Any) -> Any:
    return time[:_LONGEST_LABEL] if isinstance(time, str) else time


def _telling_word(rows: Rows, column: int, alarm: Alarm) -> str | None:
    """The category that the alarm is about, or else the commonest; of two, the one that counts as up."""
    words = rows.categories.get(column)
    if not words:
        return None
    for change in (*alarm.changes, *alarm.runners_up):
        for node, word in zip(change.nodes, change.categories or (), strict=False):
            if node == rows.names[column] and word in words:
                return word
    if len(words) <= 2:
        return words[-1]
    return words[int((rows.values[:, [column]] == np.arange(len(words))).sum(axis=0).argmax())]


def _columns_to_keep(values: Floats, named: list[int]) -> list[int]:
    """Of a large network: the nodes that are named, their closest partners, and an even sample."""
    if values.shape[1] <= MOST_NODES:
        return list(range(values.shape[1]))
    # Steps show a link between slow columns as well as one between quick ones.
    steps = np.diff(values[:: len(values) // _ROWS_TO_FIND_PARTNERS + 1].astype(float), axis=0)
    partners = np.argsort(-np.abs(correlations(steps[:, named], steps)[0]), axis=1, kind="stable")
    sample = np.linspace(0, values.shape[1] - 1, MOST_NODES).astype(int)
    kept = dict.fromkeys([*named, *partners[:, :_PARTNERS].T.ravel().tolist(), *sample.tolist()])
    return sorted(list(kept)[:MOST_NODES])
