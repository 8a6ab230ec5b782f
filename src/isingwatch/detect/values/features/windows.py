"""Which windows are tested, and how far a normal one may stray for a given rate of false alarms."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import log_ndtr, ndtr

from isingwatch.core.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Windows:
    """A window of each length ends at every multiple of its stride. Both are in rows, and neither falls."""

    lengths: Integers
    strides: Integers

    @lru_cache(maxsize=256)  # noqa: B019 (there are only three)
    def scores(self, rate: float) -> Floats:
        """For each length, the normal score at which all together alarm `rate` times a row, on either side.

        Each length has an equal part. A window counts only if it beats its neighbours in time and in length
        (Siegmund's clump factor).
        """
        gaps = np.gradient(self.lengths.astype(float))
        scores = np.full(len(self.lengths), 5.0)
        for _ in range(8):
            alone = _unbeaten(scores**2 * self.strides / self.lengths) * _unbeaten(
                scores**2 * gaps / self.lengths / 2
            )
            surplus = log_ndtr(-scores) + np.log(2 * len(scores) * alone / self.strides / rate)
            scores = np.sqrt(np.maximum(scores**2 + 2 * surplus, 4))
        return scores


def _unbeaten(drift: Floats) -> Floats:
    half = np.sqrt(drift / 2)
    return np.asarray(
        drift * (ndtr(half) - 0.5) / half / (half * ndtr(half) + np.exp(-(half**2) / 2) / np.sqrt(2 * np.pi))
    )


_NODE_LENGTHS = np.array(
    [
        1,
        2,
        3,
        4,
        5,
        6,
        8,
        10,
        12,
        14,
        16,
        20,
        24,
        28,
        32,
        40,
        48,
        56,
        64,
        80,
        96,
        128,
        160,
        192,
        256,
        384,
        512,
        768,
        1024,
    ]
)
NODE_WINDOWS = Windows(_NODE_LENGTHS, 2 ** np.log2(np.maximum(_NODE_LENGTHS / 16, 1)).astype(np.int64))
LONGEST_WINDOW = int(_NODE_LENGTHS[-1])


@cache
def link_windows(block: int) -> Windows:
    blocks = np.array([2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128])
    blocks = blocks[blocks * block <= LONGEST_WINDOW]
    return Windows(blocks * block, block * 2 ** np.ceil(np.log2(np.maximum(blocks / 16, 1))).astype(np.int64))


@dataclass(frozen=True)
class Budget:
    """The false alarms that may be raised in a row; or, in their place, a threshold in nats."""

    rate: float
    threshold: float | None
    beyond: float
    """The logarithm of how many times further the promise reaches than the baseline can vouch for."""

    def scores(self, windows: Windows, share: float, features: float) -> Floats:
        if self.threshold is not None:
            return np.full(len(windows.lengths), np.sqrt(2 * self.threshold))
        return windows.scores(max(self.rate * share / max(features, 1), 1e-300)).copy()
