"""Every pair's correlation before and after, with nodes that move together side by side."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats
from isingwatch.report.stretches import Pairs

_LEAST_MEASURED = 0.25
_UNMEASURED = -128


def clustered_matrix(
    names: Sequence[Node], sides: tuple[Pairs, Pairs], marked: Sequence[Sequence[Node]], most_cells: int
) -> dict[str, Any] | None:
    """Past `most_cells` nodes, a cell is the mean over a few neighbours. None if too little was read."""
    count = len(names)
    if count < 3 or min(side.known.mean() for side in sides) < _LEAST_MEASURED:
        return None
    # Clustering on one side alone would arrange its noise into blocks that the other side seems to lose.
    order = _clustered_order((sides[0].correlations + sides[1].correlations) / 2)
    size = min(count, most_cells)
    starts = np.arange(size) * count // size

    def block_sums(matrix: Floats) -> Floats:
        return np.add.reduceat(np.add.reduceat(matrix[np.ix_(order, order)], starts), starts, axis=1)

    def percentages(side: Pairs) -> Floats:
        counts = block_sums(side.known.astype(float))
        return np.where(counts > 0, 100 * block_sums(side.correlations) / np.maximum(counts, 1), _UNMEASURED)

    # Both are symmetric, so one square holds the two.
    cells = np.round(np.triu(percentages(sides[0])) + np.tril(percentages(sides[1]), -1)).astype(np.int8)
    np.fill_diagonal(cells, _UNMEASURED)
    cell_of = np.searchsorted(starts, np.argsort(order), side="right") - 1
    place = dict(zip(names, cell_of.tolist(), strict=True))
    return {
        "size": size,
        "nodes": count,
        "cells": base64.b64encode(cells.tobytes()).decode(),
        "order": [names[node] for node in order],
        "marks": [[place[node] for node in nodes if node in place] for nodes in marked],
    }


def _clustered_order(correlations: Floats) -> list[int]:
    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = np.maximum(1 - correlations[np.triu_indices(len(correlations), 1)], 0)
    return list(leaves_list(linkage(distances, "average")).tolist())
