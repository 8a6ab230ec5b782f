"""Links' limits, which are measured only for pairs that come near them."""

from functools import cached_property, lru_cache

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.one_thread import one_thread
from isingwatch.detect.values.features.links import MISSING, SHARES, Links
from isingwatch.detect.values.features.windows import Budget, link_windows
from isingwatch.detect.values.laws import limits
from isingwatch.detect.values.laws.limits import PooledPrior, Reach
from isingwatch.detect.values.laws.null_statistics import NullStatistics
from isingwatch.detect.values.scan import pairs as kernels
from isingwatch.predict.past import REACH
from isingwatch.stats.correlation import byte_correlations
from isingwatch.stats.products import MOST_ROWS, sums_beside

_PAIRS_IN_SAMPLE = 96
_MOST_TARGETS_IN_SHORT_BLOCKS = 128
_SURELY_LINKED = 3.5
_ROWS_FOR_MEMORY, _CLEAR = 2048, 2.5


def influences(baseline: Values, lefts: Integers, rights: Integers) -> Floats:
    """Row x pair: how far each row moves the pair's correlation, on Fisher's scale."""
    sides = (np.ascontiguousarray(baseline[:, columns].T) for columns in (lefts, rights))
    return kernels.influences(*sides).T


def score_correlations(left: Values, right: Values) -> tuple[Floats, Floats]:
    """Left column x right column, and the rows behind each."""
    return byte_correlations(left, right)


def _moments(scores: Values) -> tuple[Floats, Floats]:
    """The mean and the spread of each column."""
    stretches = np.split(scores, range(MOST_ROWS, len(scores), MOST_ROWS))
    totals = np.sum(
        [sums_beside(some, np.zeros((len(some), 1), np.bool_))[:, 0] for some in stretches], axis=0
    )
    means, squares = totals[1:] / np.maximum(totals[0], 1)
    return means, np.sqrt(np.maximum(squares - means**2, 0))


@lru_cache(maxsize=16)
def _draws(targets: int, sources: int) -> Integers:
    """Distinct pairs, in a fixed random order."""
    draws = np.random.default_rng(0).integers([targets, sources], size=(4 * _PAIRS_IN_SAMPLE, 2))
    return np.asarray(draws[np.sort(np.unique(draws, axis=0, return_index=True)[1])])


class LinkLaw:
    """What the baseline says of all links. It is all that a worker needs, and has nothing for each pair."""

    def __init__(
        self, links: Links, baseline: Values, budget: Budget, share: float, min_change: float
    ) -> None:
        self.links, self.baseline, self.min_change = (
            links,
            baseline,
            float(np.arctanh(min(min_change, 0.999))),
        )
        self._beyond = budget.beyond
        self._autocorrelations: dict[int, Floats] = {}
        self.block = 8 if len(links.targets) <= _MOST_TARGETS_IN_SHORT_BLOCKS else 16
        self.windows, counts = link_windows(self.block), links.counts()
        shares = share * SHARES / max(SHARES[counts > 0].sum(), 1e-9)
        self.scores = np.array(
            [budget.scores(self.windows, *kind) for kind in zip(shares, counts, strict=True)]
        )
        self.means, self.sizes = _moments(baseline)

        draws = _draws(len(links.targets), len(links.columns))
        self._sampled = draws[links.watched(*draws.T)][:_PAIRS_IN_SAMPLE]
        self.floor = limits.least_caution(budget.beyond) * np.sqrt(1 + self.windows.lengths / len(baseline))
        """For each length, the least inflation of any pair."""

    @cached_property
    def _pooled(self) -> PooledPrior | None:
        if not len(self._sampled):
            return None
        return PooledPrior.of(self._null_statistics(self._sampled), self.windows.lengths)

    @one_thread()
    def inflations(self, pairs: Integers) -> Floats:
        """Pair x length."""
        lengths, null = self.windows.lengths, self._null_statistics(pairs)
        ends = self.links.targets[pairs[:, 0]], self.links.columns[pairs[:, 1]]
        reach = Reach(self._beyond, np.minimum(*(self.links.unevenness[columns] for columns in ends)))
        pooled = self._pooled or PooledPrior.of(null, lengths)
        widest = limits.symmetric(null, pooled, lengths, self.scores[0], reach, self._shared_memory(pairs))
        # Rounded, for the last digits depend on which pairs are measured together.
        return np.asarray(np.maximum(widest * np.sqrt(lengths) / self.scores[0], self.floor).round(5))

    @one_thread()
    def least(self, pairs: Integers) -> Floats:
        """Pair x (fall, rise). A direction that is not looked for has infinity."""
        least, links = np.full((len(pairs), 2), self.min_change), self.links
        for place, (target, source) in enumerate(pairs.tolist() if links.look_for != "any" else ()):
            # With `look_for`, the first sources are the innovations of the present.
            own = int(np.searchsorted(links.columns[links.lags == 0], links.targets[target]))
            sides = (self.baseline[:, [len(links.targets) + series]] for series in (own, source))
            correlation, rows = score_correlations(*sides)
            strength = (correlation * np.sqrt(rows)).item() / self.floor[0]
            towards_zero = np.array([strength, -strength]) > _SURELY_LINKED
            least[place, towards_zero != (links.look_for == "removed")] = np.inf
        return least

    def _shared_memory(self, pairs: Integers) -> Floats:
        """The root of Bartlett's ratio. A pair's two ends show it more surely than their product does."""
        series, ends = np.unique(pairs + np.array([0, len(self.links.targets)]), return_inverse=True)
        if new := [each for each in series.tolist() if each not in self._autocorrelations]:
            scores = self.baseline[-_ROWS_FOR_MEMORY:, new].T
            centred = np.where(scores == MISSING, 0, scores - self.means[new, None])
            sums = np.fft.irfft(np.abs(np.fft.rfft(centred, _ROWS_FOR_MEMORY)) ** 2)[:, : REACH + 1]
            likeness = sums[:, 1:] / np.maximum(sums[:, :1], 1e-9)
            likeness *= np.abs(likeness) > _CLEAR / np.sqrt(centred.shape[1])
            self._autocorrelations.update(zip(new, likeness, strict=True))
        likeness = np.array([self._autocorrelations[each] for each in series.tolist()])
        ratios = 1 + 2 * likeness[ends.reshape(-1, 2)].prod(axis=1).sum(axis=1)
        return np.asarray(np.sqrt(np.maximum(ratios, 1)))

    def _null_statistics(self, pairs: Integers) -> NullStatistics:
        return NullStatistics.of(
            influences(self.baseline, pairs[:, 0], len(self.links.targets) + pairs[:, 1]),
            self.windows.lengths,
        )
