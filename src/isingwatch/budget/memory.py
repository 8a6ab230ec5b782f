"""How much each coin's tosses resemble those before them, in the rows of a fit."""

from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Spins
from isingwatch.model.coins import ALONE, toss_counts

_BLOCKS = 24
_MOST_PHASES = 3
_CLEARLY_SLOWER = 2.0
"""Chance alone seldom makes the blocks of one coin differ this much more than is typical."""
_CLEAR, _CLEAR_IN_COMMON = 3.5, 1.5
"""In standard errors of one coin's correlation with its past."""
_ALWAYS_CLEAR = 0.35
_LINKED = 0.1
_CAUTION = 3.0
"""Memory that outlasts a block is seen only in part, and makes tails heavier than a variance tells."""


class Memory:
    """One coin's own figures are rough, so it has those of its kind unless it is clearly slower."""

    def __init__(self, spins: Spins, pairs: Integers) -> None:
        self._spins, self._pairs = spins, pairs
        self.heads, self.tails = toss_counts(spins, pairs)
        self._rates = (self.heads + 0.5) / (self.heads + self.tails + 1)
        kinds = np.where(pairs[:, 1] == ALONE, 2, np.abs(self._rates - 0.5) > _LINKED)
        self._kinds: list[Flags] = [kinds == kind for kind in np.unique(kinds)]

    def inflation(self, stride: int) -> Floats:
        """How many tosses, `stride` rows apart, are worth one independent toss."""
        squares, tosses = np.zeros((2, len(self._pairs)))
        for phase in range(0, stride, -(-stride // _MOST_PHASES)):
            for block in np.array_split(self._spins[phase::stride], _BLOCKS):
                heads, tails = toss_counts(block, self._pairs)
                squares += (heads - self._rates * (heads + tails)) ** 2
                tosses += heads + tails
        own = squares / ((tosses + 1) * self._rates * (1 - self._rates))
        typical = np.maximum(self._typical(own), 1)
        return np.asarray(1 + _CAUTION * (np.where(own > _CLEARLY_SLOWER * typical, own, typical) - 1))

    def wander(self, stride: int) -> Floats:
        """How far the rate strays, given the tosses a stride or more ago, in a toss's standard deviations."""
        # A cycle that one lag happens to miss shows at twice that lag.
        return np.sqrt(np.maximum(self._clear_correlations(stride), self._clear_correlations(2 * stride)))

    def _clear_correlations(self, lag: int) -> Floats:
        """Each coin's absolute correlation with itself `lag` rows before; 0 where chance could explain it."""
        own, rows, grain = self._next_row if lag == 1 else self._correlations(lag)
        # Bartlett's standard error: memory at shorter lags makes this one's figure noisier.
        square = np.minimum(self._next_row[0] ** 2, 0.999)
        error = np.sqrt((1 + 2 * (square - square**lag) / (1 - square)) / rows)
        own, typical = np.abs(own), np.abs(self._typical(own))
        # Two coincidences more, as among rare tosses a single one is many standard errors.
        is_clear = own > np.minimum(_CLEAR * error, _ALWAYS_CLEAR) + 2 * grain
        return np.asarray(np.maximum(own * is_clear, typical * (typical > _CLEAR_IN_COMMON * error)))

    @cached_property
    def _next_row(self) -> tuple[Floats, Floats, Floats]:
        return self._correlations(1)

    def _correlations(self, lag: int) -> tuple[Floats, Floats, Floats]:
        """With the rows that each rests on, and what one coincidence adds to it."""
        now, before, pairs = self._spins[lag:], self._spins[:-lag], self._pairs
        alike, unlike = toss_counts(now * before, pairs)
        rows = np.maximum(alike + unlike, 1)
        later, earlier = (toss_counts(a * np.abs(b), pairs)[0] for a, b in ((now, before), (before, now)))
        grain = rows / np.maximum(np.sqrt(later * (rows - later) * earlier * (rows - earlier)), 1e-9)
        return ((later + earlier - unlike) / 2 - later * earlier / rows) * grain, rows, grain

    def _typical(self, figures: Floats) -> Floats:
        typical, varies = np.zeros(len(figures)), np.minimum(self.heads, self.tails) > 0
        for members in self._kinds:
            if (members & varies).any():
                typical[members] = np.median(figures[members & varies])
        return typical
