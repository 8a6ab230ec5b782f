"""A price has no usual level, so each of its stretches would be novel. Its returns are compared instead."""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.predict import robust

_SPANS = 4, 16, 64
_LIKE_A_WALK = 1.4
"""The most by which its moves over each span may differ from the root of the span times its steps, apart
from their sampling error."""


@dataclass
class Walks:
    columns: Integers
    last: Floats
    """The latest row of each, whether or not it had a value."""

    @classmethod
    def of(cls, rows: Floats) -> "Walks":
        """The positive columns that pass a variance-ratio test for a random walk with drift."""
        columns = np.flatnonzero((np.fmin.reduce(rows, initial=np.inf) > 0) & (len(rows) > 2 * _SPANS[-1]))
        logs = np.log(rows[:, columns])
        steps, *moves = (_mean_size(logs[span:] - logs[:-span]) / span**0.5 for span in (1, *_SPANS))
        bounds = _LIKE_A_WALK * np.exp(np.sqrt(np.divide(_SPANS, max(len(rows), 1))))[:, None]
        is_walk = ((moves < bounds * steps) & (steps < bounds * moves)).all(axis=0)
        return cls(columns[is_walk], np.full(np.count_nonzero(is_walk), np.nan))

    def returns(self, values: Values) -> Values:
        """The rows that follow the latest, with these columns as the logarithms of their ratios."""
        if not len(self.columns):
            return values
        cells = np.array(values, float)
        prices = np.vstack([self.last, cells[:, self.columns]])
        cells[:, self.columns] = np.diff(np.log(np.where(prices > 0, prices, np.nan)), axis=0)
        return cells

    def move_to(self, row: Values) -> None:
        if len(self.columns):
            self.last = np.array(row[self.columns], float)


def _mean_size(moves: Floats) -> Floats:
    return robust.means(np.abs(moves - robust.means(moves)))
