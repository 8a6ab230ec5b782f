"""Principal axes."""

import numpy as np

from isingwatch.core.arrays import Floats, Values
from isingwatch.core.workers import HERE, Workers

_CELLS_AT_ONCE = 2**18
_NARROW, _CLEARLY = 32, 0.999
"""With so few columns the largest variance costs less than one round, and may show that there is no axis."""


def principal_axes(
    rows: Values, nodes: int, variance_ratio: float, most: int, workers: Workers = HERE
) -> Floats:
    """The leading axes that stand clear of noise (the Marchenko-Pastur edge), by subspace iteration."""
    typical = np.median(np.sort(np.einsum("ij,ij->j", rows, rows))[-nodes:]) / len(rows)
    noise = 1.1 * max(typical, 1) * (1 + np.sqrt(nodes * variance_ratio / len(rows))) ** 2
    if rows.shape[1] <= _NARROW and np.linalg.eigvalsh(rows.T @ rows)[-1] < _CLEARLY * noise * len(rows):
        return np.empty((rows.shape[1], 0))
    width = min(most + 2, nodes, len(rows))
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], width)).astype(np.float32)
    blocks = np.array_split(rows, min(rows.size // _CELLS_AT_ONCE, len(rows) // 128) + 1)
    for _ in range(6):
        parts = workers.local.map(lambda axes, block: block.T @ (block @ axes), axes, blocks)
        axes = np.linalg.qr(np.sum(parts, axis=0))[0]
    scores = rows @ axes
    variances, rotation = np.linalg.eigh((scores.T @ scores).astype(float) / len(rows))
    strong = min(int(np.count_nonzero(variances > noise)), most)
    return np.asarray((axes @ rotation)[:, ::-1][:, :strong], float)
