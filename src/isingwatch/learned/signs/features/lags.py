"""Autocorrelations lag by lag, from packed bits, for the shapes that an average over lags would hide."""

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.core.bits import WORD, Words, pack, tally
from isingwatch.core.compiling import kernel, popcount

_LONGEST_LAG = 512
_ROWS = 2048
# In standard errors: hundreds of lags are tried.
_CLEAR = 4.5


def strongest_rebounds(spins: Spins, variance_ratios: Floats) -> tuple[Integers, Floats]:
    """Each column's lag of most negative autocorrelation, and that value, or zero if it could be chance.

    The steps of a moving average undo each move a fixed number of rows later.
    """
    spins = spins[-_ROWS:]
    totals, counts = tally(spins)
    products, pairs = lagged_products(*pack(spins), min(_LONGEST_LAG, len(spins) // 3 + 1))
    pairs, squared_means = np.maximum(pairs, 1), (totals / np.maximum(counts, 1)) ** 2
    # Dividing by the variance after the test keeps it cautious for a column that seldom moves.
    covariances = products / pairs - squared_means
    best, columns = (covariances * np.sqrt(pairs)).argmin(axis=0), np.arange(spins.shape[1])
    lowest = covariances[best, columns]
    clear = lowest * np.sqrt(pairs[best, columns] / variance_ratios) < -_CLEAR
    return best + 1, np.where(clear, np.maximum(lowest / np.maximum(1 - squared_means, 1e-9), -1), 0)


def share_of_a_chains_memory(heads: Words, tossed: Words) -> float:
    """These coins' summed autocorrelation, over that of Markov chains that equal them at lag 1.

    It is a half for readings that are held for a fixed number of rows, and never taken to be less.
    """
    products, pairs = lagged_products(heads, tossed, min(_LONGEST_LAG, WORD * len(heads) // 3))
    tosses = np.maximum(np.bitwise_count(tossed).sum(axis=0), 1)
    squared_means = (2 * np.bitwise_count(heads & tossed).sum(axis=0) / tosses - 1) ** 2
    correlations = (products - pairs * squared_means) / (tosses * np.maximum(1 - squared_means, 1e-9))
    first = np.clip(correlations[0], 0.01, 0.999)
    pooled = (correlations * (1 - first) / first).mean(axis=1)
    return float(np.clip(pooled[np.logical_and.accumulate(pooled > 0)].sum(), 0.5, 1))


@kernel
def lagged_products(ups: Words, valid: Words, lags: int) -> tuple[Integers, Integers]:
    """Lags x columns, from lag 1: the sum of each spin times an earlier one, and the number of such pairs."""
    products, pairs = np.zeros((lags, ups.shape[1]), np.int64), np.zeros((lags, ups.shape[1]), np.int64)
    one = np.uint64(1)
    for index in range(lags):
        words, shift = (index + 1) // 64, np.uint64((index + 1) % 64)
        rest = np.uint64(63) - shift
        for word in range(words, ups.shape[0]):
            near, far = word - words, max(word - words - 1, 0)
            exists = np.uint64(0) if near == 0 else ~np.uint64(0)
            for column in range(ups.shape[1]):
                old_ups = ups[near, column] << shift | ups[far, column] >> rest >> one
                old_valid = valid[near, column] << shift | (valid[far, column] & exists) >> rest >> one
                both = valid[word, column] & old_valid
                count, unlike = popcount(both), popcount((ups[word, column] ^ old_ups) & both)
                pairs[index, column] += np.int64(count)
                products[index, column] += np.int64(count) - 2 * np.int64(unlike)
    return products, pairs
