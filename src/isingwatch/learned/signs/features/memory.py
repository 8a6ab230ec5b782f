"""How much rows resemble their predecessors.

A coin's *variance ratio* is the long-run variance of its count over what independent rows would give.
Estimating it coin by coin is too noisy, so it is derived from each node's autocorrelations: where two
nodes are independent, their product's autocorrelation is the product of theirs.
"""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Spins, Values
from isingwatch.core.bits import tally
from isingwatch.core.compiling import lean_kernel
from isingwatch.learned.signs.features.lags import lagged_products, strongest_rebounds
from isingwatch.stats.pair_tables import is_rare

ROWS_PER_UNIT_OF_MEMORY = 30
"""Training needs this many rows for each unit of variance ratio above 1."""

# Autocorrelations are averaged over lags in (edge, next edge].
_EDGES = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048])
_WIDTHS = np.diff(_EDGES)
_ROWS_TO_SCREEN = 4096
_ROWS_TO_MEASURE = 16384
_CELLS_AT_ONCE = 2**21
_SELDOM = 0.2
"""A column, or a lag, with values on less than this share of the rows."""

# Tests of significance, in standard errors. They are round conventions, and were not fitted.
_CLEAR_IN_ONE_COLUMN, _CLEAR_IN_ALL = 3, 4
# The rest are margins with no derivation. They stand because the laws of benchmarks/false_alarms.py that
# are named beside them keep their run length with them, so run those again after changing one.
_BURST_WIDENING, _WIDENING_FOR_FEW_BURSTS = 2.5, 5
"""Multiply the memory of a rare state, the second over the root of the bursts seen ("rare bursts")."""
_SLOW_QUANTILE = 0.85
_EXCURSIONS_TO_SHOW_MEMORY = 3
_BORROWING_RATE = 5
"""A column that has hardly moved borrows from the one at that quantile ("rare bursts", "mixed memory")."""
_LARGEST_BIAS = 0.3
"""Bounds what is added back to an autocorrelation for the mean having been taken out ("sticky 0.95")."""
_PLAIN_OVER_SQUARED = 2.2
"""A slow Markov chain's autocorrelations sum to twice their squares; a tenth is added ("sticky 0.8")."""


@dataclass(frozen=True)
class Memory:
    """`profiles[a] @ profiles[b]` sums the products of two columns' autocorrelations over all lags."""

    profiles: Floats
    own_ratios: Floats
    rows: Floats
    """How many values each estimate rests on."""

    @classmethod
    def estimate(cls, values: Values, present: Flags, phases: Integers | None = None) -> "Memory":
        """Differences between `phases` (a group for each row) are a cycle, and do not count as memory."""
        columns = values.shape[1]
        profiles, own = np.zeros((columns, len(_WIDTHS))), np.ones(columns)
        rows = np.maximum(tally(present[-_ROWS_TO_MEASURE:].view(np.int8))[1], 1).astype(float)
        stride = max(1, _CELLS_AT_ONCE // min(max(len(values), 1), _ROWS_TO_MEASURE))

        def series(count: int, which: Integers | slice) -> _Series:
            groups = None if phases is None else phases[-count:]
            return _Series(values[-count:, which], present[-count:, which], groups)

        if columns and len(values) > 8:
            pieces = [slice(start, start + stride) for start in range(0, columns, stride)]
            scores = np.hstack([series(_ROWS_TO_SCREEN, piece).short_lag_scores() for piece in pieces])
            # A memory too faint to show in one column still matters when all columns have it.
            shared = np.any(np.abs(scores.sum(axis=1)) > _CLEAR_IN_ALL * np.sqrt(columns))
            # A column that is read only now and then has its memory at longer lags than those screened.
            seldom = rows < _SELDOM * min(len(values), _ROWS_TO_MEASURE)
            sticky = np.flatnonzero(shared | seldom | np.any(np.abs(scores) > _CLEAR_IN_ONE_COLUMN, axis=0))
            for start in range(0, len(sticky), stride):
                which = sticky[start : start + stride]
                profiles[which], own[which] = series(_ROWS_TO_MEASURE, which).measure()
        return cls(profiles, own, rows)

    @classmethod
    def of_spins(cls, spins: Spins, phases: Integers | None = None) -> "Memory":
        """As `estimate`, but wary of columns that have seldom left their usual state."""
        spins = spins[-_ROWS_TO_MEASURE:]
        memory = cls.estimate(spins, spins != 0, phases)
        lags, rebounds = strongest_rebounds(spins, memory.squared_ratios)
        places = np.arange(len(lags)), np.searchsorted(_EDGES, lags) - 1
        measured = memory.profiles[places]
        memory.profiles[places] = np.where(np.abs(rebounds) > np.abs(measured), rebounds, measured)
        if not memory.profiles.any():
            return memory
        rows = memory.rows
        likeness, neighbours = (sums[0] for sums in lagged_products(spins, 1))
        flips = (neighbours - likeness) / 2
        excursions = flips * rows / np.maximum(neighbours, 1) / 2
        rare = is_rare(tally(spins)[0] / rows)
        # Bursts of a rare state have a long tail that their mean length hides, and few have been seen.
        widening = np.where(rare, _BURST_WIDENING + _WIDENING_FOR_FEW_BURSTS / np.sqrt(excursions + 1), 1)
        own = 1 + (memory.own_ratios - 1) * widening
        profiles = memory.profiles * np.sqrt(widening)[:, None]
        # A column that has hardly moved shows nothing of its memory: expect that of the slower columns.
        slow = np.argsort(own, kind="stable")[int(_SLOW_QUANTILE * len(own))]
        unseen = np.exp(-excursions / _EXCURSIONS_TO_SHOW_MEMORY) * np.minimum(
            1, rows / ROWS_PER_UNIT_OF_MEMORY * _BORROWING_RATE / own[slow]
        )
        borrows = 1 + unseen * (own[slow] - 1) > own
        return cls(
            np.where(borrows[:, None], np.sqrt(unseen)[:, None] * profiles[slow], profiles),
            np.where(borrows, 1 + unseen * (own[slow] - 1), own),
            rows,
        )

    def single_ratios(self, columns: Integers) -> Floats:
        return _upper_bound(self.own_ratios[columns], self.rows[columns] / 4)

    def pair_ratios(self, left: Integers, right: Integers, means: Floats | None) -> Floats:
        """For the products of these columns. Given the columns' `means`, their own memory leaks in too."""
        ratios = np.ones(len(left))
        if not self.profiles.any():
            return ratios
        sticky = np.count_nonzero(self.profiles, axis=1) > 0
        both = np.flatnonzero(sticky[left] & sticky[right])
        overlap = np.einsum("ij,ij->i", self.profiles[left[both]], self.profiles[right[both]])
        ratios[both] += 2 * np.maximum(overlap, 0)
        some = np.flatnonzero(sticky[left] | sticky[right])
        left, right = left[some], right[some]
        if means is not None:
            # A column that has not moved yet may still do so, and its memory then counts.
            fixed_left, fixed_right = (np.minimum(means[side] ** 2, 1 - 1e-6) for side in (left, right))
            ratios[some] = (
                (1 - fixed_left) * (1 - fixed_right) * ratios[some]
                + fixed_left * (1 - fixed_right) * self.own_ratios[right]
                + fixed_right * (1 - fixed_left) * self.own_ratios[left]
            ) / (1 - fixed_left * fixed_right)
        ratios[some] = _upper_bound(ratios[some], np.minimum(self.rows[left], self.rows[right]))
        return ratios

    @property
    def squared_ratios(self) -> Floats:
        """The variance ratio of each column's product with another like it."""
        return np.asarray(1 + 2 * (self.profiles**2).sum(axis=1))


def _upper_bound(ratios: Floats, rows: Floats) -> Floats:
    # A ratio that is too low costs exponentially many false alarms; one too high, only linear delay.
    doubt = np.maximum(ratios, 1) / rows
    return np.asarray(1 + np.maximum(ratios - 1, 0) * (1 + 2 * np.sqrt(doubt) + 2 * np.minimum(doubt, 1)))


def _running_sums(values: Values) -> Values:
    sums = np.array(values, order="C")
    _accumulate(sums)
    return sums


@lean_kernel
def _accumulate(sums: Values) -> None:
    """`cumsum` down the rows, which NumPy does more slowly."""
    for row in range(1, sums.shape[0]):
        for column in range(sums.shape[1]):
            sums[row, column] += sums[row - 1, column]


class _Series:
    """Columns less their means, ready to be multiplied with sums over later rows."""

    def __init__(self, values: Values, present: Flags, phases: Integers | None) -> None:
        self._present = present.astype(np.float32)
        self._residuals = values.astype(np.float32) * self._present
        for rows in [slice(None)] if phases is None else [phases == phase for phase in np.unique(phases)]:
            means = self._residuals[rows].sum(axis=0) / np.maximum(self._present[rows].sum(axis=0), 1)
            self._residuals[rows] -= means * self._present[rows]
        self._counts = np.maximum(self._present.sum(axis=0), 1)
        self._variances = np.maximum((self._residuals**2).sum(axis=0) / self._counts, 1e-9)
        self._residual_sums = _running_sums(self._residuals)
        self._present_sums = None if present.all() else _running_sums(self._present)

    def _correlation(self, after: int, until: int) -> tuple[Floats, Floats]:
        """The mean autocorrelation over lags in (after, until], and the number of products behind it."""
        rows = len(self._residuals) - until

        def with_later(values: Values, sums: Values) -> Floats:
            return np.asarray(np.einsum("ij,ij->j", values[:rows], sums[until:] - sums[after : after + rows]))

        products = np.full(len(self._counts), float(rows * (until - after)))
        if self._present_sums is not None:
            products = np.maximum(with_later(self._present, self._present_sums), 1)
        return with_later(self._residuals, self._residual_sums) / (products * self._variances), products

    def short_lag_scores(self) -> Floats:
        found = [self._correlation(0, until) for until in (1, 2, 8)]
        # Taking out the mean pulls every autocorrelation down by one over the count.
        return np.array([(mean + 1 / self._counts) * np.sqrt(products) for mean, products in found])

    def measure(self) -> tuple[Floats, Floats]:
        """Profiles and own variance ratios, from the lags up to where the autocorrelation has died out."""
        columns = len(self._counts)
        profiles, own, squared = np.zeros((columns, len(_WIDTHS))), np.ones(columns), np.ones(columns)
        faint_in_a_row = np.zeros(columns, np.int64)
        for index, width in enumerate(_WIDTHS):
            alive = faint_in_a_row < 2
            if not alive.any() or (index > 0 and _EDGES[index + 1] > len(self._residuals) // 6):
                break
            mean, products = self._correlation(_EDGES[index], _EDGES[index + 1])
            mean = np.where(alive, mean + np.clip(own / self._counts, 0, _LARGEST_BIAS) * (1 - mean), 0)
            noise = np.sqrt(squared * np.clip(own, 1, width) / products)
            # Lags at which a column has hardly any pairs of values say nothing of the later ones.
            telling = products > _SELDOM * self._counts
            faint_in_a_row = np.where(telling & alive & (np.abs(mean) > noise), 0, faint_in_a_row + telling)
            # Gaps thin the memory out. Assume that both of a pair have the same gaps, the safe side.
            share = np.minimum(products / (width * self._counts) * (1 + _EDGES[index + 1] / self._counts), 1)
            profiles[:, index] = mean * np.sqrt(width * share)
            own += 2 * mean * width * share
            squared += 2 * profiles[:, index] ** 2
        # The sum of squares rests on the short lags, so it is far less noisy, and it bounds the plain sum.
        return profiles, np.maximum(own, 1 + _PLAIN_OVER_SQUARED * (squared - 1) * (profiles[:, 0] > 0))
