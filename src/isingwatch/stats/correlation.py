"""Correlations of columns of numbers, each pair over the rows that it shares."""

from functools import reduce

import numpy as np

from isingwatch.core.alarm import Network
from isingwatch.core.arrays import Flags, Floats, Values
from isingwatch.stats.pair_tables import pearson
from isingwatch.stats.products import MOST_ROWS, Panels, sums_beside

_MOST_NODES, _MOST_ROWS = 500, 2048
_MOST_PAIRS, _FEWEST_NODES = 2**18, 64
_FEWEST_ROWS = 3
_ROUNDING = 1e-6
_LEAST_TOLD, _CHANCE = 0.03, 1.5


def correlations(
    left: Values, right: Values, seen: tuple[Flags, Flags] | None = None
) -> tuple[Floats, Floats]:
    """Left column x right column, and the rows behind each. Cells are missing where NaN, or not `seen`."""
    seen = seen or (left == left, right == right)
    # Small whole numbers sum exactly in single precision, which is twice as quick.
    kind = np.float32 if left.dtype == np.int8 else np.float64
    values: list[Values] = [
        np.where(present, side, 0).astype(kind) for side, present in zip((left, right), seen, strict=True)
    ]
    squared = [side * side for side in values]
    if all(present.all() for present in seen):
        counts = np.full((1, 1), float(len(left)))
        sums, squares = (
            [own.sum(axis=0, dtype=float)[:, None], other.sum(axis=0, dtype=float)]
            for own, other in (values, squared)
        )
    else:
        weights: list[Values] = [present.astype(kind) for present in seen]
        counts = (weights[0].T @ weights[1]).astype(float)
        sums, squares = ([own.T @ weights[1], weights[0].T @ other] for own, other in (values, squared))
    found = pearson(counts, values[0].T @ values[1], sums, squares)
    return found, np.broadcast_to(counts, found.shape)


def byte_correlations(left: Values, right: Values) -> tuple[Floats, Floats]:
    """As `correlations`, for tables of bytes that may have `MISSING` cells."""
    starts = range(0, max(len(left), 1), MOST_ROWS)
    stretches = (_byte_sums(left[at : at + MOST_ROWS], right[at : at + MOST_ROWS]) for at in starts)
    counts, products, *moments = (
        reduce(np.add, (own.astype(np.float32, "C") for own in each)) for each in zip(*stretches, strict=True)
    )
    each = 1 / np.maximum(counts, 1)
    products -= moments[0] * each * moments[2]
    for sums, squares in moments[:2], moments[2:]:
        variances = squares - sums * sums * each
        # A column that does not vary has only rounding left.
        products *= (variances > _ROUNDING * squares) / np.sqrt(np.abs(variances) + 1e-9)
    found = products.clip(-1, 1, out=products).astype(float)
    return found, np.broadcast_to(counts.astype(float), found.shape)


def _byte_sums(left: Values, right: Values) -> list[Values]:
    """For each pair, over its shared rows: their count, the products, and each side's values and squares."""
    lefts, rights = sums_beside(left, right).swapaxes(1, 2), sums_beside(right, left)
    return [rights[0], Panels(left).times(Panels(right)), *lefts[1:], *rights[1:]]


def correlation(left: Floats, right: Floats) -> tuple[float, float]:
    """Of two series, and the rows behind it."""
    found, rows = correlations(left[:, None], right[:, None])
    return found.item(), rows.item()


def if_visible(network: Network | None, rows: float = np.inf) -> Network | None:
    """Unless it moved too little to tell, or less than the few `rows` behind it may by chance."""
    is_visible = network and abs(network.after - network.before) >= max(_LEAST_TOLD, _CHANCE / rows**0.5)
    return network if is_visible else None


def network_change(before: Floats, after: Floats) -> tuple[Network, Floats]:
    """How the mean correlation moved between two tables, and how far that of each column did."""
    columns = before.shape[1]
    sample = np.unique(
        np.linspace(0, columns - 1, min(_MOST_NODES, max(_MOST_PAIRS // columns, _FEWEST_NODES))).astype(
            np.int64
        )
    )
    (old, old_rows), (new, new_rows) = (
        correlations(side[-_MOST_ROWS:], side[-_MOST_ROWS:, sample]) for side in (before, after)
    )
    known = (np.minimum(old_rows, new_rows) >= _FEWEST_ROWS) & (np.arange(columns)[:, None] != sample)
    old, new, signs = old * known, new * known, np.ones(len(sample))
    # A column that goes against the rest is turned over, or it would cancel them.
    weights = np.sqrt([old_rows.max(), new_rows.max()])
    both = (weights[0] * old + weights[1] * new)[sample]
    for _ in range(3):
        pull = both @ signs
        signs = np.where(pull < -2 * np.sqrt(2 * len(sample)), -1, 1)
    first, second = (
        round(float(signs @ side[sample] @ signs / max(known[sample].sum(), 1)), 4) for side in (old, new)
    )
    moved = np.abs((new - old) @ signs) / np.maximum(known.sum(axis=1), 1)
    return Network("tightened" if second > first else "loosened", first, second), moved
