"""Changes of a chosen size, made in a user's own rows.

Each takes the column to change, a partner, the size, and the row at which the change begins.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from isingwatch.core.arrays import Floats

_SLOW = 0.3
"""With less memory than this, a signal cannot be told from its sensor's noise."""


class Plant(NamedTuple):
    changed: Callable[[Floats, Floats, float, int], Floats]
    sizes: tuple[float, ...]
    """The smallest first."""
    words: str
    """With places for the size, and for what became of a link."""


def memory(values: Floats) -> tuple[float, float]:
    """Of a slow signal under white noise: how much lasts to the next row, and its share of the variance."""
    centred = _centred(values)
    first, second = (float(centred[lag:] @ centred[:-lag] / (centred @ centred)) for lag in (1, 2))
    if first < _SLOW:
        return 0.0, 1.0
    lasting = min(max(second / first, first), 1 - 1 / len(values))
    return lasting, min(first / lasting, 1.0)


def _centred(values: Floats) -> Floats:
    """With any missing value drawn between its neighbours."""
    present = np.flatnonzero(np.isfinite(values))
    return np.asarray(np.interp(np.arange(len(values)), present, values[present] - values[present].mean()))


def _eased(values: Floats, change: Floats, start: int) -> Floats:
    """A slow signal takes up a change as slowly as it forgets. A jump would give the change away."""
    result, fading = values.copy(), memory(values)[0] ** np.arange(1, len(values) - start + 1)
    result[start:] += change[start:] - change[max(start - 1, 0)] * fading
    return result


def _stepped(values: Floats, _: Floats, size: float, start: int) -> Floats:
    return values + size * float(np.nanstd(values)) * (np.arange(len(values)) >= start)


def _widened(values: Floats, _: Floats, size: float, start: int) -> Floats:
    return _eased(values, (size - 1) * _centred(values), start)


def _linked(values: Floats, partner: Floats, size: float, start: int) -> Floats:
    """Only the signals are linked. Sensors keep their own noise, and linking that too would be far easier to
    see. So each frequency is mixed by the signal's share of it, which also keeps the column's spectrum."""
    own, other, (lasting, share) = _centred(values), _centred(partner), memory(values)
    turns = np.cos(np.pi * np.arange(len(own)) / len(own))
    signal = share * (1 - lasting**2) / (1 - 2 * lasting * turns + lasting**2)
    weights = size * signal / (signal + 1 - share)
    other *= np.diff(own).std() / np.diff(other).std()
    mixed = idct(np.sqrt(1 - weights**2) * dct(own) + weights * dct(other))
    return _eased(values, mixed - own, start)


def _spells(values: Floats, share: float, start: int) -> Floats:
    """Flags for a share of the rows from `start` on, in spells as long as the column's memory."""
    rows = np.arange(len(values))
    draws = np.random.default_rng(start).random(len(values))[rows // round(1 / (1 - memory(values)[0]))]
    return np.asarray((draws < share) & (rows >= start) & np.isfinite(values))


def _rarer_first(values: Floats) -> Floats:
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    return levels[np.argsort(counts, kind="stable")]


def _commoner(values: Floats, _: Floats, size: float, start: int) -> Floats:
    return np.where(_spells(values, size, start), _rarer_first(values)[0], values)


def _copied(values: Floats, partner: Floats, size: float, start: int) -> Floats:
    copy = np.where(partner == _rarer_first(partner)[0], *_rarer_first(values))
    return np.where(_spells(values, size, start) & np.isfinite(partner), copy, values)


_SHARES = tuple(step / 20 for step in range(1, 20))
_STEPS = 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1, 1.25, 1.5, 2, 3, 4, 6, 10
_FACTORS = 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2, 2.5, 3, 4, 6, 10
_LINK = "a link of correlation {size:.2f} that {event}"

# The link comes first: it is all that some monitors look for.
IN_NUMBERS = (
    Plant(_linked, _SHARES, _LINK),
    Plant(_stepped, _STEPS, "a step in a level of {size:g} times its standard deviation"),
    Plant(_widened, _FACTORS, "a spread that grew {size:g} times"),
)
IN_TWO_VALUES = (
    Plant(_copied, _SHARES, _LINK),
    Plant(_commoner, _SHARES, "a signal's rarer value taking over {size:.0%} of its other rows"),
)
