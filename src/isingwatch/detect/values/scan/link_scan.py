"""Links' limits, which are measured only for pairs that come near them."""

from functools import cached_property, lru_cache

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.vectors import in_panels
from isingwatch.detect.values.features.links import SHARES, Links
from isingwatch.detect.values.features.windows import Budget, link_windows
from isingwatch.detect.values.laws import limits
from isingwatch.detect.values.laws.limits import PooledPrior, Reach
from isingwatch.detect.values.laws.memory import Fit
from isingwatch.detect.values.laws.null_statistics import NullStatistics, null_statistics
from isingwatch.detect.values.scan.pair_series import PairSeries
from isingwatch.detect.values.scan.pairs import CORRELATION_UNIT
from isingwatch.stats.correlation import byte_correlations
from isingwatch.stats.products import MOST_ROWS, sums_beside

_PAIRS_IN_SAMPLE = 96
_MOST_TARGETS_IN_SHORT_BLOCKS = 128
_SURELY_LINKED = 3.5
_SOURCES_AT_ONCE = 512
_FEWEST_SHARED_ROWS = 20


def score_correlations(left: Values, right: Values) -> tuple[Floats, Floats]:
    """Left column x right column, and the rows behind each."""
    return byte_correlations(left, right)


def _moments(scores: Values) -> tuple[Floats, Floats]:
    """The mean and the spread of each column."""
    stretches = np.split(scores, range(MOST_ROWS, len(scores), MOST_ROWS))
    totals = np.sum([sums_beside(some, some[:, :0])[:, 0] for some in stretches], axis=0)
    means, squares = totals[1:] / np.maximum(totals[0], 1)
    return means, np.sqrt(np.maximum(squares - means**2, 0))


@lru_cache(maxsize=16)
def _draws(targets: int, sources: int) -> Integers:
    """Distinct pairs, in a fixed random order."""
    draws = np.random.default_rng(0).integers([targets, sources], size=(4 * _PAIRS_IN_SAMPLE, 2))
    return np.asarray(draws[np.sort(np.unique(draws, axis=0, return_index=True)[1])])


class LinkLaw:
    """What the baseline says of all links. It is all that a worker needs, and in a wide table has
    nothing for each pair."""

    def __init__(
        self, links: Links, baseline: Values, budget: Budget, share: float, min_change: float
    ) -> None:
        self.links, self.baseline, self.min_change = (
            links,
            baseline,
            float(np.arctanh(min(min_change, 0.999))),
        )
        self._beyond = budget.beyond
        self._correlations: dict[tuple[int, int], tuple[Values, Flags]] = {}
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
        return self._prior_of(self._null_statistics(self._sampled)) if len(self._sampled) else None

    @cached_property
    def _series(self) -> PairSeries:
        return PairSeries(self.baseline, self.means)

    def correlations(self, first: int, stop: int) -> tuple[Values, Flags]:
        """Of these targets with every source, as `Pairs` has them; and target x source, which are watched."""
        if (first, stop) in self._correlations:
            return self._correlations[first, stop]
        links, (scores, sources) = self.links, np.hsplit(self.baseline, [len(self.links.targets)])
        targets, places = np.arange(first, stop)[:, None], np.arange(len(links.columns))
        usual = np.empty((len(targets), len(places)), np.int16)
        is_watched, fewest = np.empty(usual.shape, np.bool_), min(_FEWEST_SHARED_ROWS, len(scores) // 2)
        for start in range(0, len(places), _SOURCES_AT_ONCE):
            some = slice(start, start + _SOURCES_AT_ONCE)
            found, shared = score_correlations(scores[:, first:stop], sources[:, some])
            usual[:, some] = np.rint(found / CORRELATION_UNIT)
            is_watched[:, some] = links.watched(targets, places[some]) & (shared >= fewest)
        both = in_panels(usual, np.int16), is_watched
        if len(links.targets) <= _MOST_TARGETS_IN_SHORT_BLOCKS:
            # The units of a pool share one law.
            self._correlations[first, stop] = both
        return both

    def inflations(self, pairs: Integers) -> Floats:
        """Pair x length."""
        lengths, null = self.windows.lengths, self._null_statistics(pairs)
        ends = self.links.targets[pairs[:, 0]], self.links.columns[pairs[:, 1]]
        reach = Reach(self._beyond, np.minimum(*(self.links.unevenness[columns] for columns in ends)))
        memory = self._series.shared_memory(self._ends(pairs))
        pooled = self._pooled or self._prior_of(null)
        widest = limits.symmetric(null, pooled, lengths, self.scores[0], reach, memory)
        return np.asarray(np.maximum(widest * (np.sqrt(lengths) / self.scores[0]), self.floor))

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

    def _prior_of(self, null: NullStatistics) -> PooledPrior:
        return PooledPrior.of(null, Fit(null), self.windows.lengths)

    def _null_statistics(self, pairs: Integers) -> NullStatistics:
        return null_statistics(self._series.influences(self._ends(pairs)), self.windows.lengths)

    def _ends(self, pairs: Integers) -> Integers:
        """Among the baseline's series, where the sources follow the targets."""
        return np.add(pairs, (0, len(self.links.targets)), order="C")
