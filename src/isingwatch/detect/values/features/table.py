"""The features of all families side by side, as the scan takes them."""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import accumulate

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel
from isingwatch.detect.crossing import SURE, Allowance
from isingwatch.detect.values.features.family import Family
from isingwatch.detect.values.features.windows import NODE_WINDOWS

UNREACHABLE = 1e30


class FeatureTable:
    def __init__(self, families: list[Family], table_columns: Integers) -> None:
        self._families, self._table_columns = families, table_columns
        self._starts = list(accumulate(map(len, families), initial=0))
        count, lengths = self._starts[-1], len(NODE_WINDOWS.lengths)
        self.views, self.columns = np.empty((2, count), np.int64)
        self.means, self._spreads = np.empty((2, count))
        self.is_echoed = np.empty(count, np.bool_)
        """Whether it is left untested while a faulty column predicts its view."""
        self.limits = np.empty((lengths, 2, count), np.float32)
        """Length x (fall, rise) x feature."""
        for family, start in zip(families, self._starts, strict=False):
            own = slice(start, start + len(family))
            self.views[own], self.columns[own] = family.views, family.columns
            self.means[own], self._spreads[own] = family.means, family.spread
            self.is_echoed[own] = family.aspect not in ("ties", "network")
            self.limits[..., own] = np.minimum(family.limits.T, UNREACHABLE)

    def owner(self, feature: int) -> tuple[int, int]:
        """The place of its family, and its place in that."""
        index = bisect_right(self._starts, feature) - 1
        return index, feature - self._starts[index]

    def raised(self, limits: Values, allowance: Allowance) -> Values:
        """A copy, which a window passes only if it is surely beyond what is allowed."""
        limits, least = limits.copy(), [0.0] * len(self.means)
        for key, effect in allowance.items():
            for feature in self._by_kind.get(key, ()):
                least[feature] = effect if effect > least[feature] else least[feature]
        if allowance:
            _raise(self._spreads * least, self._scores, self.limits, limits)
        return limits

    @cached_property
    def _by_kind(self) -> dict[tuple[str, tuple[int, ...]], list[int]]:
        """The features that each entry of an allowance is about."""
        found = defaultdict[tuple[str, tuple[int, ...]], list[int]](list)
        for family, start in zip(self._families, self._starts, strict=False):
            for feature, column in enumerate(family.columns.tolist()):
                kind = family.name(feature) if family.aspect == "network" else family.aspect
                found[kind, ()].append(start + feature)
                if column >= 0:
                    found[kind, (int(self._table_columns[column]),)].append(start + feature)
        return dict(found)

    @cached_property
    def _scores(self) -> Floats:
        """Feature x length: the limits in standard errors."""
        scores = np.reshape([family.scores for family in self._families], (-1, len(self.limits)))
        return scores.repeat(np.diff(self._starts), axis=0)


@lean_kernel
def _raise(allowed: Floats, scores: Floats, plain: Values, limits: Values) -> None:
    for feature in range(len(allowed)):
        for place in range(len(plain) if allowed[feature] else 0):
            for side in range(2):
                sure = allowed[feature] + SURE * plain[place, side, feature] / scores[feature, place]
                limits[place, side, feature] = min(max(sure, limits[place, side, feature]), UNREACHABLE)
