"""Principal axes."""

import numpy as np

from isingwatch.core.arrays import Floats, Values
from isingwatch.core.workers import HERE, Workers
from isingwatch.stats.series import quantile

_CELLS_AT_ONCE = 2**18
_NARROW = 64
"""With so few columns, all axes cost less than an iteration does."""


def principal_axes(
    rows: Values, nodes: int, variance_ratio: float, most: int, workers: Workers = HERE
) -> Floats:
    """The leading axes that stand clear of noise (the Marchenko-Pastur edge)."""
    typical = quantile(np.sort(np.einsum("ij,ij->j", rows, rows))[-nodes:], 0.5) / len(rows)
    noise = 1.1 * max(float(typical), 1) * (1 + np.sqrt(nodes * variance_ratio / len(rows))) ** 2
    is_narrow = rows.shape[1] <= _NARROW
    axes = np.eye(rows.shape[1]) if is_narrow else _subspace(rows, min(most + 2, nodes, len(rows)), workers)
    scores = rows if is_narrow else rows @ axes
    variances, rotation = np.linalg.eigh((scores.T @ scores).astype(float) / len(rows))
    strong = min(int(np.count_nonzero(variances > noise)), most)
    return np.asarray((axes @ rotation)[:, ::-1][:, :strong], float)


def _subspace(rows: Values, width: int, workers: Workers) -> Values:
    """That of the leading axes, by iteration."""
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], width)).astype(np.float32)
    blocks = np.array_split(rows, min(rows.size // _CELLS_AT_ONCE, len(rows) // 128) + 1)
    for _ in range(6):
        parts = workers.local.map(lambda axes, block: block.T @ (block @ axes), axes, blocks)
        axes = np.linalg.qr(np.sum(parts, axis=0))[0]
    return axes
