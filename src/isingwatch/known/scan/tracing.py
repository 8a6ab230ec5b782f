"""The statistic of a window rule after each of many rows."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.known.scan.history import History
from isingwatch.known.scan.kernels.highest import Lines, raise_floors
from isingwatch.known.scan.kernels.hulls import LEAST_SHRINKING, Scratch
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW, SHORT_WORD
from isingwatch.known.scan.kernels.scores import FAMILY, LONGEST, RUN, fill_lines, shortest_alarm
from isingwatch.known.scan.kernels.screen import FAIR_KIND

# These affect speed alone.
_BAND_RATIO = 4
_SAMPLED_QUANTILES, _ROOM_BELOW = (0.02, 0.7), 0.9
_BLOCK_SHARE, _ALIKE = 3.0, 0.05


class WindowTracer:
    def __init__(
        self, shape: Floats, extremes: Floats, coins: Callable[[], Iterable[Floats]], typical: float
    ) -> None:
        """`coins` lists them in pieces, as for the screen. `typical` is a guess at the statistic."""
        self._shape, self._extremes, self._coins = shape, extremes, coins
        self._low, self._high = typical - 2, typical + 1
        """A floor that most rows pass, and the level for the lines. They follow the latest rows."""

    def statistics(self, history: History, origin: int, start: int, stop: int) -> Floats:
        """After rows `start:stop`. NaN where it is below 0, or there is no window."""
        base = history.first_word * SHORT_WORD
        lines, scratch = self._lines(stop - origin), Scratch.for_rows(stop - base)

        found, unsure = np.empty(stop - start), np.ones(stop - start, np.bool_)
        # A floor spares the first coins their search. Rows that do not pass it are done again.
        for floor in self._low, max(self._low / 2, LEAST_SHRINKING * lines.level), -np.inf:
            floors = np.where(unsure, floor, np.inf)
            for coins in self._coins() if unsure.any() else ():
                raise_floors(
                    history.ups,
                    history.valid,
                    max(origin - base, 0),
                    start - base,
                    coins,
                    self._shape,
                    lines,
                    scratch,
                    floors,
                )
            found[unsure], unsure = floors[unsure], floors == floor
        if (known := found >= 0).any():
            self._low, self._high = np.quantile(found[known], _SAMPLED_QUANTILES) * [_ROOM_BELOW, 1]
        return np.where(known, found, np.nan)

    def _lines(self, held: int) -> Lines:
        level, shape = max(float(self._high), 1.0), self._shape
        longest = min(shape[LONGEST], held) / LEAST_SHRINKING
        first = max(shortest_alarm(shape, 0.5, True, level, longest), 2) * _BAND_RATIO
        bands = 1 + max(math.ceil(math.log(longest / first, _BAND_RATIO)), 0)
        tops = np.ceil(first * float(_BAND_RATIO) ** np.arange(bands))
        table = np.empty((len(self._extremes), bands, 4))
        if shape[FAMILY] == RUN:
            # Its boundary is itself a line, too steep to be found by halving.
            table[:] = [LONGEST_WINDOW, 0.99 * level] * 2
        else:
            fill_lines(shape, self._extremes, np.full(table.shape[:2], level), tops, table)
        # Where the boundary is straight, as with a clamp, one line will do for several bands.
        is_new = np.append(True, ~np.isclose(table[:, 1:], table[:, :-1], _ALIKE, 0).all(axis=(0, 2)))
        table = np.ascontiguousarray(np.minimum.reduceat(table, np.flatnonzero(is_new), axis=1))
        # The steeper a line, the more of its limit a block gives away.
        steepness = np.maximum(table[FAIR_KIND, :, 0] - 1, 1e-9)
        blocks = 2 ** np.log2(np.clip(_BLOCK_SHARE / steepness, 1, SHORT_WORD)).astype(np.int64)
        return Lines(level, table, tops[np.roll(is_new, -1)].astype(np.int64), blocks)
