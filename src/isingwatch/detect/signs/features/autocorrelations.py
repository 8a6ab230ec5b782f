"""The autocorrelations of some columns, averaged over ever wider bins of lags."""

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel

# Autocorrelations are averaged over lags in (edge, next edge].
EDGES = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048])
_WIDTHS = np.diff(EDGES)
SELDOM = 0.2
"""A column, or a lag, with values on less than this share of the rows."""
_LARGEST_BIAS = 0.3
"""Bounds what is added back to an autocorrelation for the mean having been taken out ("sticky 0.95")."""


def _running_sums(values: Values) -> Values:
    sums = values.copy()
    _accumulate(sums)
    return sums


@lean_kernel
def _accumulate(sums: Values) -> None:
    """`cumsum` down the rows, which NumPy does more slowly."""
    for row in range(1, sums.shape[0]):
        for column in range(sums.shape[1]):
            sums[row, column] += sums[row - 1, column]


@lean_kernel
def _add_products(values: Values, sums: Values, less: Values, found: Values) -> None:
    for row in range(len(sums)):
        for column in range(len(found)):
            found[column] += values[row, column] * (sums[row, column] - less[row, column])


class Series:
    """Columns less their means, ready to be multiplied with sums over later rows."""

    def __init__(self, values: Values, present: Flags, phases: Integers | None) -> None:
        self._present = present.astype(np.float32, "C")
        self._residuals = values.astype(np.float32, "C")
        self._residuals *= self._present
        self._counts = np.maximum(np.einsum("ij->j", self._present), 1)
        for rows in [slice(None)] if phases is None else [phases == phase for phase in np.unique(phases)]:
            totals, counts = (np.einsum("ij->j", each[rows]) for each in (self._residuals, self._present))
            self._residuals[rows] -= totals / np.maximum(counts, 1)
        self._residuals *= self._present
        squares = np.einsum("ij,ij->j", self._residuals, self._residuals)
        self._variances = np.maximum(squares / self._counts, 1e-9)
        self._residual_sums = _running_sums(self._residuals)
        self._present_sums = None if present.all() else _running_sums(self._present)

    def _correlation(self, after: int, until: int) -> tuple[Floats, Floats]:
        """The mean autocorrelation over lags in (after, until], and the number of products behind it."""
        rows = len(self._residuals) - until

        def with_later(values: Values, sums: Values) -> Values:
            found = np.zeros(values.shape[1], np.float32)
            _add_products(values, sums[until:], sums[after:], found)
            return found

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
            if not alive.any() or (index > 0 and EDGES[index + 1] > len(self._residuals) // 6):
                break
            mean, products = self._correlation(EDGES[index], EDGES[index + 1])
            mean = np.where(alive, mean + np.clip(own / self._counts, 0, _LARGEST_BIAS) * (1 - mean), 0)
            noise = np.sqrt(squared * np.clip(own, 1, width) / products)
            # Lags at which a column has hardly any pairs of values say nothing of the later ones.
            telling = products > SELDOM * self._counts
            faint_in_a_row = np.where(telling & alive & (np.abs(mean) > noise), 0, faint_in_a_row + telling)
            # Gaps thin the memory out. Assume that both of a pair have the same gaps, the safe side.
            share = np.minimum(products / (width * self._counts) * (1 + EDGES[index + 1] / self._counts), 1)
            profiles[:, index] = mean * np.sqrt(width * share)
            own += 2 * mean * width * share
            squared += 2 * profiles[:, index] ** 2
        return profiles, np.maximum(own, 1)
