"""The steps in one feature's mean, each with its chance under steady laws."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erfcinv

from isingwatch.core.arrays import Floats
from isingwatch.hindsight import kalman
from isingwatch.hindsight.laws import Laws
from isingwatch.hindsight.steadiness import Blocks, Fit, Prior, Series

SHORTEST_REGIME = 8
_WORTH_A_TRY, _SETBACK = 3.5, 8.0
"""In nats: what a further step must promise, and how far the search may fall behind its best."""
_HOPE = 0.4
"""Of the evidence that is needed: steps that have less are not worth a closer look."""
_LONG, _PARTS_IF_SHORT, _MOST_EPISODES = 100, 8, 3
"""A regime of fewer rows, and under this part of the table, is an episode.
A feature that has more than a few is in the habit of them."""
_UNDONE = 0.4
"""Of a step: another that takes back this much of it ends its episode."""
_NEAR, _NEAR_BY_CHANCE = 24, 1.25
"""So many rows on each side of a step may well be this much noisier than the rest."""
_FEWEST_ON_A_SIDE = 30
"""Values, if the side has twice as many rows."""
_BRIEFEST_KURTOSIS = 1.0
_PLAIN_KURTOSIS = 0.5
"""Normal moves show as much by chance."""


@dataclass(frozen=True, eq=False)
class Step:
    row: int
    size: float
    evidence: float
    """In nats."""
    chance: float
    """Of as much evidence anywhere in this one feature."""
    start: int
    curve: Floats
    """The evidence for it at each row from `start`, between its neighbours."""
    is_noise: bool
    """Whether the feature has no slow part."""


class _Proposal(NamedTuple):
    worth: float
    rows: list[int]
    blocks: Blocks
    fit: Fit


def tail(evidence: float) -> float:
    """The chance of so many nats for a step at a given row."""
    return math.erfc(math.sqrt(max(evidence, 0)))


class StepSearch:
    """A step counts only if it is larger than `least`."""

    def __init__(self, values: Floats, laws: Laws, prior: Prior, least: float) -> None:
        self._series, self._laws, self._prior, self._least = Series(values), laws, prior, least
        self._long = min(_LONG, laws.rows / _PARTS_IF_SHORT)
        self._places = 2 * laws.rows / laws.block
        """As many independent tries as a search over all rows amounts to."""

    def at(self, row: int) -> tuple[float, float]:
        """The evidence for one step at this row, and its size."""
        counts = self._series.counts
        sides = (counts[row], row), (counts[-1] - counts[row], self._laws.rows - row)
        if any(values < min(_FEWEST_ON_A_SIDE, rows / 2) for values, rows in sides):
            return 0.0, 0.0
        blocks = self._blocks([row])
        plain, trust, size = self._weigh(blocks, [row], 0, blocks.fit([row]), is_sought=False)
        return plain * trust, size

    def steps(self, chance: float) -> list[Step]:
        """Those that are less likely than `chance`."""
        needed = float(erfcinv(chance / self._places)) ** 2
        rows = self._proposed(needed)
        while rows:
            blocks = self._blocks(rows)
            fit = blocks.fit(rows)
            plain, trust, sizes = np.array([self._weigh(blocks, rows, k, fit) for k in range(len(rows))]).T
            evidence = plain * trust
            together = (fit.nats - blocks.fit().nats) * evidence.sum() / plain.sum() - self._cost(rows)
            # A step that pays its way stays, though it may be too weak to tell of.
            if together >= needed and evidence.min() >= min(needed, math.log(self._places)):
                # The end of an episode is told with its start.
                undoes = -sizes[:, None] * np.sign(sizes) > _UNDONE * np.abs(sizes)
                beside = evidence * undoes * (np.abs(np.subtract.outer(rows, rows)) < self._long)
                evidence = np.where(evidence < needed, np.minimum(beside.max(axis=1), needed), evidence)
                return [
                    Step(
                        row,
                        sizes[index],
                        evidence[index],
                        self._places * tail(min(evidence[index], together)),
                        *self._curve(rows, index, fit),
                        fit.law == 0,
                    )
                    for index, row in enumerate(rows)
                    if evidence[index] >= needed
                ]
            # Far from each other, steps that are plainly not needed can go together.
            padded = np.pad(evidence, 1, constant_values=np.inf)
            weak = (evidence < _WORTH_A_TRY) & (evidence < padded[:-2]) & (evidence <= padded[2:])
            for index in sorted({*np.flatnonzero(weak).tolist(), int(evidence.argmin())}, reverse=True):
                del rows[index]
                self._settle(rows, index - 1, index, fit)
        return []

    def _cost(self, rows: list[int]) -> float:
        """Of choosing where the steps after the first are."""
        return (len(rows) - 1) * math.log(self._places)

    def _episodes(self, rows: list[int]) -> int:
        return int(np.count_nonzero(np.diff([0, *rows, self._laws.rows]) < self._long))

    def _proposed(self, needed: float) -> list[int]:
        """Added one at a time, or two for an episode. The first few may pay only once the rest have come."""
        blocks = self._blocks([])
        best = few = last = _Proposal(_HOPE * needed, [], blocks, blocks.fit())
        while tried := [self._with(last, more) for more in self._moves(last)]:
            last = max(tried, key=lambda proposal: proposal.worth)
            if self._episodes(last.rows) > _MOST_EPISODES:
                # If it still pays to go on, such steps are a habit, and only what stands out of them counts.
                return few.rows if last.worth > best.worth else best.rows
            if last.worth < best.worth - _HOPE * needed - _SETBACK:
                break
            best = max(best, last, key=lambda proposal: proposal.worth)
            few = best if len(best.rows) <= 2 else few
        return best.rows

    def _moves(self, last: _Proposal) -> list[list[int]]:
        _, rows, blocks, fit = last
        counts, taken = self._series.counts[blocks.edges], self._series.counts[[0, *rows, -1]]
        after = taken.searchsorted(counts).clip(1)
        free = np.minimum(counts - taken[after - 1], taken[after] - counts) >= SHORTEST_REGIME
        gains = blocks.further(rows, fit)[0] ** 2 / 2 * free[:-1]
        singly = gains.max(), [int(blocks.edges[gains.argmax()])]
        # Neither end of an episode need show alone.
        gain, start, stop = blocks.episode(rows, free, SHORTEST_REGIME)
        paired = gain / fit.scale, [start, stop]
        moves = []
        for (gain, more), least in ((singly, 0), (paired, singly[0] + math.log(self._places))):
            every = sorted(rows + more)
            if gain > least and gain / self._loudness(every, every.index(more[0])) > least + _WORTH_A_TRY:
                moves.append(more)
        return moves

    def _with(self, last: _Proposal, more: list[int]) -> _Proposal:
        rows = sorted(last.rows + more)
        first, final = rows.index(more[0]), rows.index(more[-1])
        self._settle(rows, first, final, last.fit)
        blocks = self._blocks(rows)
        fit = blocks.fit(rows)
        if self._settle(rows, first - 1, final + 1, fit):
            blocks = self._blocks(rows)
            fit = blocks.fit(rows)
        return _Proposal(fit.nats - blocks.fit().nats - self._cost(rows), rows, blocks, fit)

    def _settle(self, rows: list[int], first: int, last: int, fit: Fit) -> bool:
        """Move these steps to their best rows, and say whether any moved."""
        old = rows.copy()
        for index in range(max(first, 0), min(last + 1, len(rows))):
            start, curve = self._curve(rows, index, fit)
            rows[index] = start + int(curve.argmax())
        return rows != old

    def _blocks(self, rows: list[int]) -> Blocks:
        return Blocks(self._series, self._laws, self._laws.edges(rows), self._prior.laws)

    def _curve(self, rows: list[int], index: int, fit: Fit) -> tuple[int, Floats]:
        series, laws = self._series, self._laws
        start, _, stop = self._around(rows, index)
        scores, _ = kalman.step_scores(
            series.values[start:stop],
            np.full(stop - start, series.noise),
            np.zeros(stop - start, np.bool_),
            -1,
            math.exp(-1 / laws.memories[fit.law]),
            laws.variances[fit.law] * series.noise,
            laws.drifts[fit.law] * series.noise,
        )
        counts = series.counts[start:stop]
        inside = (counts >= counts[0] + SHORTEST_REGIME) & (counts <= series.counts[stop] - SHORTEST_REGIME)
        return start, np.where(inside, scores**2 / 2 / fit.scale, -np.inf)

    def _loudness(self, rows: list[int], index: int) -> float:
        return self._series.loudness(*self._around(rows, index))

    def _around(self, rows: list[int], index: int) -> list[int]:
        return [0, *rows, self._laws.rows][index : index + 3]

    def _weigh(
        self, blocks: Blocks, rows: list[int], index: int, fit: Fit, *, is_sought: bool = True
    ) -> tuple[float, float, float]:
        """One step beside the others: its evidence under normal laws, the share to trust, and its size."""
        others = rows[:index] + rows[index + 1 :]
        plain = max(fit.nats - blocks.fit(others).nats, 1e-9)
        score, error = (own[blocks.edges.searchsorted(rows[index])] for own in blocks.further(others, fit))
        size = score * error * self._series.unit
        loudness = self._loudness(rows, index)
        if fit.law:
            # Under a slow law the nearest rows count most, and so does their noise.
            start, row, stop = self._around(rows, index)
            near = self._series.loudness(max(start, row - _NEAR), row, min(stop, row + _NEAR))
            loudness = max(loudness, near / _NEAR_BY_CHANCE if near < np.inf else 1)
        # Louder noise weakens only the evidence against noise. But a search is drawn to the loud places.
        evidence = plain / loudness if is_sought else min(plain, max(plain, score**2 / 2) / loudness)
        evidence *= abs(size) > self._least
        # A step that rests on few blocks has the heavy tails of the feature's other moves: Student's.
        variance, kurtosis = blocks.bursts(rows)
        kurtosis = (max(kurtosis, self._prior.kurtosis) - _PLAIN_KURTOSIS) / max(variance / error**2, 1)
        # So has a short regime, though the feature may show no other like it.
        shortest = np.diff(self._series.counts[self._around(rows, index)]).min()
        brevity = min((self._prior.burst * self._long / _LONG / max(shortest, 1)) ** 2, _BRIEFEST_KURTOSIS)
        if (kurtosis := max(kurtosis, brevity)) > 0:
            freedom = 4 + 6 / kurtosis
            evidence = min((freedom + 1) / 2 * math.log1p(2 * evidence / (freedom - 2)), evidence)
        return plain, evidence / plain, size
