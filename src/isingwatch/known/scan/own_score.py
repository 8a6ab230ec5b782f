"""A score that the user wrote: calling it safely, checking it, and knowing it again without storing it."""

from functools import cache
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Floats
from isingwatch.core.errors import InputError
from isingwatch.core.settings import ScoreFunction

HUGE = 1e100
"""Stands for an infinite score, which an alarm could not report in JSON."""

_CALLED_AS = "rule is called as score(heads, tosses, bias) on three arrays of one length"


class ScoreMark(TypedDict):
    """What a saved state holds in place of the function."""

    name: str
    values: Floats


class OwnScore:
    """Equal to another only if it is the same function and still gives the same values, as it keys caches."""

    def __init__(self, function: ScoreFunction) -> None:
        self._function = function
        self._values = self(*_landmarks())

    def __call__(self, heads: ArrayLike, tosses: ArrayLike, bias: ArrayLike) -> Floats:
        """The arguments are broadcast, and the function gets flat copies that it is free to alter."""
        given = np.broadcast_arrays(heads, tosses, bias)
        try:
            with np.errstate(all="ignore"):
                scores = np.asarray(self._function(*(part.astype(float).ravel() for part in given)), float)
        except Exception as error:
            raise InputError(f"{_CALLED_AS}, and it raised {type(error).__name__}: {error}") from error
        if scores.shape != (given[0].size,):
            raise InputError(f"{_CALLED_AS}, and must return an array of that length too")
        if np.isnan(scores).any():
            heads, tosses, bias = (part.flat[np.isnan(scores).argmax()] for part in given)
            raise InputError(
                f"rule gives NaN for {heads:g} heads in {tosses:g} tosses at a bias of {bias:g}: return "
                "-inf for a window that must not alarm, and use scipy.special.xlogy for 0 log 0"
            )
        return np.asarray(scores.clip(-HUGE, HUGE).reshape(given[0].shape))

    def check_shape(self) -> None:
        """Windows of one length must alarm from some count outwards, or no boundary describes them."""
        for tosses in (5, 16, 50, 128, 1000):
            for bias in (0.1, 0.5, 0.75):
                scores = self(np.arange(tosses + 1), tosses, bias)
                outer = np.maximum(np.minimum.accumulate(scores), np.minimum.accumulate(scores[::-1])[::-1])
                if (peaks := scores > outer + 1e-6 * (1 + np.abs(outer))).any():
                    raise InputError(
                        "rule must score a window no higher than more extreme ones of its length, and it has "
                        f"a peak near {peaks.argmax()} heads in {tosses} tosses at a bias of {bias}"
                    )

    def mark(self) -> ScoreMark:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return {"name": str(name), "values": self._values.copy()}

    def matches(self, values: Floats) -> bool:
        """Whether a mark with these values is its own, allowing for the rounding of another machine."""
        return bool(np.allclose(self._values, values, rtol=1e-6, atol=1e-6))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, OwnScore)
            and self._function is other._function
            and np.array_equal(self._values, other._values)
        )

    def __hash__(self) -> int:
        return hash(self._values.tobytes())


@cache
def _landmarks() -> tuple[Floats, Floats, Floats]:
    """Windows of all lengths, from quiet to extreme. Their scores are saved, so they must never change."""
    tosses = np.array([1, 2, 3, 8, 20, 32, 50, 64, 100, 256, 500, 1024, 5000, 16_384, 65_536.0])[
        :, None, None
    ]
    bias = np.array([0.5, 0.1, 0.8])[:, None]
    spreads = np.array([-1000, -5, -2, 0, 2, 5, 1000]) * np.sqrt(tosses * bias * (1 - bias))
    return np.clip(np.rint(tosses * bias + spreads), 0, tosses), tosses, bias
