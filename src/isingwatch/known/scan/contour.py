"""Where a user's score reaches a threshold, told in the GLR's nats.

Whatever the score, its alarms are rare windows, and so windows with a large GLR. The least GLR that an alarm
can have, length by length, is all that the screen and the false-alarm formula need to know of it.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.known.scan.kernels.scores import NEVER
from isingwatch.known.scan.own_score import OwnScore
from isingwatch.model.coins import divergence

_EVERY_LENGTH_UP_TO = 32
_LENGTHS_PER_OCTAVE = 6
_TYPICAL_NATS, _TYPICAL_LENGTH = 10.0, 256
_LONG, _LONG_SHARE = 4000, 0.15


@dataclass(frozen=True)
class Contour:
    """The arrays are indexed by bias, side (rising, then falling) and length."""

    lengths: Floats
    counts: Floats
    """The fewest tosses on that side that alarm."""
    nats: Floats
    """The GLR where the score crosses the threshold, between that count and the one before. `NEVER` where no
    window of that length alarms."""

    def is_plain(self, place: int, side: int) -> bool:
        """Whether alarms begin with a window of equal tosses, and go on to the longest."""
        alarms = self.nats[place, side] < NEVER
        begin = int(alarms.argmax())
        length = self.lengths[begin]
        # Where lengths are skipped, the first that was tried may be long enough to spare a toss.
        spare = length - self.counts[place, side, begin]
        return not alarms.any() or bool(alarms[begin:].all() and spare <= (length > _EVERY_LENGTH_UP_TO))

    def rough_rates(self) -> Floats:
        """In proportion to the false alarms that each length stands for."""
        spans = np.diff(self.lengths, prepend=0)
        return np.asarray(np.exp(self.nats.min() - self.nats) * spans / self.lengths**2)


class Survey:
    """What can be learned of a score once and for all thresholds, from a fair coin at every length."""

    def __init__(self, score: OwnScore, window: int) -> None:
        score.check_shape()
        self._score = score
        longer = np.arange(_EVERY_LENGTH_UP_TO + 1.0, window + 1)
        self._profile = _profile(score, longer)
        # The length at which the score is most generous stands for its neighbours. So a score may favour any
        # lengths, such as one alone, or powers of two.
        bins = np.floor(_LENGTHS_PER_OCTAVE * np.log2(longer))
        starts = np.flatnonzero(np.diff(bins, prepend=0))
        parts = np.split(self._profile, starts[1:])
        chosen = [longer[start + part.argmax()] for start, part in zip(starts, parts, strict=False)]
        self.lengths = np.unique([*range(1, min(window, _EVERY_LENGTH_UP_TO) + 1), *chosen, float(window)])

    def contour(self, biases: Floats, threshold: float) -> Contour:
        shape = len(biases), 2, len(self.lengths)
        bias, rising, length = (
            np.broadcast_to(part, shape).ravel()
            for part in (biases[:, None, None], np.array([[True], [False]]), self.lengths)
        )

        def scores(along: Floats, at: Flags | slice) -> Floats:
            return self._score(np.where(rising[at], along, length[at] - along), length[at], bias[at])

        # `low` is quiet, and `high` alarms unless nothing does. The first `low` is short of the mean.
        chance = np.where(rising, bias, 1 - bias)
        first = np.ceil(length * chance)
        low, high = first - 1, length.copy()
        at_high = scores(high, slice(None))
        at_low, alarms = np.full(len(low), -np.inf), at_high >= threshold
        while (at := alarms & (high - low > 1)).any():
            middle = np.floor((low[at] + high[at]) / 2)
            found = scores(middle, at)
            loud, where = found >= threshold, np.flatnonzero(at)
            high[where[loud]], at_high[where[loud]] = middle[loud], found[loud]
            low[where[~loud]], at_low[where[~loud]] = middle[~loud], found[~loud]

        before, nats = (length * divergence(count / length, chance) for count in (low, high))
        nats -= (nats - before) * (at_high - threshold) / (at_high - at_low)
        return Contour(self.lengths, high.reshape(shape), np.where(alarms, nats, NEVER).reshape(shape))

    @cached_property
    def is_smooth(self) -> bool:
        """Whether it is like the built-in scores: no jump between lengths, and no favour for the longest."""
        typical = self._typical
        if typical is None or np.abs(np.diff(self._profile)).max() > 0.03 * abs(self._typical_threshold):
            return False
        longest = typical.nats[..., -1].min()
        return typical.is_plain(0, 0) and typical.is_plain(0, 1) and bool(_TYPICAL_NATS - 2 < longest < NEVER)

    @cached_property
    def is_far_sighted(self) -> bool:
        """Whether windows of thousands of rows raise much of its false alarms."""
        if self._typical is None:
            return False
        rates = self._typical.rough_rates().sum(axis=(0, 1))
        return bool(rates[self.lengths > _LONG].sum() > _LONG_SHARE * rates.sum())

    @cached_property
    def _typical_threshold(self) -> float:
        """That of a typical window or, if that never alarms, of the most generous length."""
        typical = self._profile[:_TYPICAL_LENGTH].max()
        return float(typical if typical > 0 else self._profile.max())

    @cached_property
    def _typical(self) -> Contour | None:
        return self.contour(np.array([0.5]), self._typical_threshold) if len(self._profile) > 1 else None


@lru_cache(maxsize=8)
def survey(score: OwnScore, window: int) -> Survey:
    return Survey(score, window)


def _profile(score: OwnScore, lengths: Floats) -> Floats:
    """At each length, the score of a fair coin whose GLR is `_TYPICAL_NATS`, on its higher side."""
    if not len(lengths):
        return lengths
    rates = np.linspace(0.5, 1, 2001)
    heads = lengths * np.interp(np.sqrt(_TYPICAL_NATS / lengths), np.sqrt(divergence(rates, 0.5)), rates)
    whole = np.floor(heads)
    sides = [
        (whole + 1 - heads) * score(inner, lengths, 0.5) + (heads - whole) * score(inner + step, lengths, 0.5)
        for inner, step in ((whole, 1), (lengths - whole, -1))
    ]
    return np.asarray(np.maximum(*sides))
