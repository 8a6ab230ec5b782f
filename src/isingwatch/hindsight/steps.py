"""The steps in one feature's mean, each with its chance under steady laws."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, stdtr

from isingwatch.core.arrays import Flags, Floats
from isingwatch.hindsight import kalman
from isingwatch.hindsight.evidence import (
    MOST_EPISODES,
    Step,
    Weight,
    brevity,
    longest_episode,
    needed_for,
    tail,
    with_tails,
)
from isingwatch.hindsight.laws import Laws
from isingwatch.hindsight.partition import clear_steps
from isingwatch.hindsight.steadiness import Blocks, Fit, Prior, Series

_WORTH_A_TRY, _SETBACK = 3.5, 8.0
"""In nats: what a further step must promise, and how far the search may fall behind its best."""
_HOPE = 0.4
"""Of the evidence that is needed: steps that have less are not worth a closer look."""
_FREEDOM_OF_A_SIDE = 10


class _Proposal(NamedTuple):
    worth: float
    rows: list[int]
    blocks: Blocks
    fit: Fit


class StepSearch:
    """A step counts only if it is larger than `least`: for a level, than so many spreads of its noise."""

    def __init__(
        self, values: Floats, laws: Laws, prior: Prior, least: float, *, is_level: bool = False
    ) -> None:
        self._series, self._laws, self._prior = Series(values), laws, prior
        self._values, self._least, self._is_level = values, least, is_level
        self._recur: list[int] = []
        """The steps that stand clear, if they are more than a few."""

    def at(self, row: int) -> Weight:
        """Of one step at this row."""
        counts = self._series.counts
        if min(counts[row], counts[-1] - counts[row]) < 2:
            return Weight()
        blocks = self._blocks([row])
        return self._weigh(blocks, [row], 0, blocks.fit([row]), is_sought=False)

    def against_one_side(self, row: int) -> Weight:
        """Of the difference between the two sides' means, by the laws that the calmer side alone allows.

        If nothing differs, each side shows the law of both. So one that swings cannot excuse its own level.
        """
        sides = [side[side == side] for side in np.split(self._values, [row])]
        if min(map(len, sides)) < _FREEDOM_OF_A_SIDE:
            return Weight()
        size = float(sides[1].mean() - sides[0].mean())
        # The other side's noise from row to row is no swing, and blurs its mean whatever its law.
        least = sum((np.diff(side) ** 2).mean() / 2 / len(side) for side in sides) ** 0.5
        doubts, found = self._laws.between_means(*map(len, sides))[: len(self._prior.laws)], []
        for side in np.split(self._values, [row]):
            series, laws = Series(side), self._laws.part(len(side))
            likelihoods, scales = Blocks(series, laws, laws.edges(), self._prior.laws).likelihoods()
            posterior = log_softmax(likelihoods + self._prior.laws)
            errors = np.maximum(np.sqrt(doubts * scales * series.noise) * series.unit, least)
            # A side may be calm by chance, so the tails are heavy; and there are two sides to choose from.
            chance = 2 * np.exp(posterior) @ stdtr(_FREEDOM_OF_A_SIDE, -abs(size) / errors)
            evidence = needed_for(float(np.clip(2 * chance, 1e-300, 1)))
            error = float(errors[posterior.argmax()])
            found.append(Weight(size, error, self._is_large(size), evidence, evidence, evidence))
        return max(found, key=lambda weight: weight.evidence)

    def candidates(self, found: list[Step], chance: float, count: int) -> list[Step]:
        """The next so many steps beside those that were `found`, each with the reason that it was not."""
        rows, needed, steps = [step.row for step in found], needed_for(chance / self._laws.places), []
        last = self._proposal(rows)
        for _ in range(count):
            gains = self._gains(last)[0]
            if not gains.max() > 0:
                break
            row = int(last.blocks.edges[gains.argmax()])
            rows = sorted([*last.rows, row])
            index = rows.index(row)
            self._settle(rows, index, index, last.fit)
            last = self._proposal(rows)
            weight = self._weigh(last.blocks, rows, index, last.fit)
            reason = weight.reason(needed)
            own = 1.0 if reason == "recurs" else self._laws.places * tail(weight.evidence)
            curve = self._curve(rows, index, last.fit)
            steps.append(Step(rows[index], weight.size, weight.evidence, own, *curve, reason))
        return steps

    def steps(self, chance: float, parted: Floats | None = None) -> list[Step]:
        """Those that are less likely than `chance`. Any that stand clear in `parted` may recur at will."""
        needed = needed_for(chance / self._laws.places)
        rows = self._proposed(
            needed, {} if parted is None else clear_steps(parted, self._laws.shortest, needed)
        )
        while rows:
            blocks = self._blocks(rows)
            fit = blocks.fit(rows)
            weights = [self._weigh(blocks, rows, index, fit) for index in range(len(rows))]
            plain, evidence = np.array([(own.against_laws, own.evidence * own.is_large) for own in weights]).T
            # Together they count for as much less as they do one by one.
            trust = 1 if self._recur else evidence.sum() / plain.sum()
            together = (fit.nats - blocks.fit().nats) * trust - self._cost(rows)
            # A step that pays its way stays, though it may be too weak to tell of.
            if together >= needed and evidence.min() >= min(needed, math.log(self._laws.places)):
                return [
                    Step(
                        row,
                        weights[index].size,
                        evidence[index],
                        self._laws.places * tail(min(evidence[index], together)),
                        *self._curve(rows, index, fit),
                    )
                    for index, row in enumerate(rows)
                    if evidence[index] >= needed
                ]
            weakest = int(evidence.argmin())
            del rows[weakest]
            self._settle(rows, weakest - 1, weakest, fit)
        return []

    def _cost(self, rows: list[int]) -> float:
        """Of choosing where the steps after the first are."""
        return (len(rows) - 1) * math.log(self._laws.places)

    def _episodes(self, rows: list[int]) -> int:
        return int(np.count_nonzero(np.diff([0, *rows, self._laws.rows]) < longest_episode(self._laws.rows)))

    def _proposed(self, needed: float, parts: dict[int, bool]) -> list[int]:
        """Added one at a time, or two for an episode. The first few may pay only once the rest have come."""
        last = self._proposal([])._replace(worth=_HOPE * needed)
        if parts:
            whole, self._series = self._series, Series(self._values, list(parts))
            if (proposal := self._proposal(list(parts))).worth > last.worth:
                last, apart = proposal, [row for row in parts if parts[row]]
                self._recur = apart * (len(apart) > MOST_EPISODES)
            else:
                self._series = whole
        best = last
        clear = last.rows
        while tried := [self._with(last, more) for more in self._moves(last)]:
            last = max(tried, key=lambda proposal: proposal.worth)
            if self._episodes(last.rows) > self._episodes(clear) + MOST_EPISODES:
                # So many short regimes are a habit of the feature.
                break
            if last.worth < best.worth - _HOPE * needed - _SETBACK:
                break
            best = max(best, last, key=lambda proposal: proposal.worth)
        return best.rows

    def _proposal(self, rows: list[int]) -> _Proposal:
        blocks = self._blocks(rows)
        fit = blocks.fit(rows)
        return _Proposal(fit.nats - blocks.fit().nats - self._cost(rows), rows, blocks, fit)

    def _gains(self, last: _Proposal) -> tuple[Floats, Flags]:
        """Of a further step at the start of each block; and the edges that are far enough from the others."""
        _, rows, blocks, fit = last
        counts, taken = self._series.counts[blocks.edges], self._series.counts[[0, *rows, -1]]
        after = taken.searchsorted(counts).clip(1)
        free = np.minimum(counts - taken[after - 1], taken[after] - counts) >= self._laws.shortest
        return blocks.further(rows, fit)[0] ** 2 / 2 * free[:-1], free

    def _moves(self, last: _Proposal) -> list[list[int]]:
        (_, rows, blocks, fit), (gains, free) = last, self._gains(last)
        singly = gains.max(), [int(blocks.edges[gains.argmax()])]
        # Neither end of an episode need show alone.
        gain, start, stop = blocks.episode(rows, free, self._laws.shortest)
        paired = gain / fit.scale, [start, stop]
        moves = []
        for (gain, more), least in ((singly, 0), (paired, singly[0] + math.log(self._laws.places))):
            every = sorted(rows + more)
            if gain > least and gain / self._loudness(every, every.index(more[0])) > least + _WORTH_A_TRY:
                moves.append(more)
        return moves

    def _with(self, last: _Proposal, more: list[int]) -> _Proposal:
        rows = sorted(last.rows + more)
        self._settle(rows, rows.index(more[0]), rows.index(more[-1]), last.fit)
        return self._proposal(rows)

    def _settle(self, rows: list[int], first: int, last: int, fit: Fit) -> None:
        """Move these steps to their best rows."""
        for index in range(max(first, 0), min(last + 1, len(rows))):
            start, curve = self._curve(rows, index, fit)
            rows[index] = start + int(curve.argmax())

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
        inside = (counts >= counts[0] + laws.shortest) & (counts <= series.counts[stop] - laws.shortest)
        return start, np.where(inside, scores**2 / 2 / fit.scale, -np.inf)

    def _loudness(self, rows: list[int], index: int) -> float:
        return self._series.loudness(*self._around(rows, index))

    def _around(self, rows: list[int], index: int) -> list[int]:
        return [0, *rows, self._laws.rows][index : index + 3]

    def _weigh(
        self, blocks: Blocks, rows: list[int], index: int, fit: Fit, *, is_sought: bool = True
    ) -> Weight:
        """One step beside the others."""
        others = rows[:index] + rows[index + 1 :]
        without = blocks.fit(others)
        plain = max(fit.nats - without.nats, 1e-9)
        score, error = (own[blocks.edges.searchsorted(rows[index])] for own in blocks.further(others, fit))
        size = score * error * self._series.unit
        # Steps that stand clear again and again are no bursts: their own regimes show what the noise is.
        recurs = any(abs(rows[index] - row) < self._laws.shortest for row in self._recur)
        # Louder noise weakens only the evidence against noise. But a search is drawn to the loud places.
        loudness = self._loudness(rows, index)
        against_noise = fit.of_noise - without.of_noise
        evidence = plain / loudness if is_sought else min(plain, max(plain, against_noise) / loudness)
        if is_sought and len(self._prior.laws) > self._laws.steady:
            # A walk has stretches that look like steps in noise. Such a step pays for being measured more
            # closely than the law that does without it would allow: Occam's factor.
            vague = blocks.further(others, without)[1][blocks.edges.searchsorted(rows[index])]
            evidence = max(evidence - math.log(max(vague / error, 1)), 1e-9)
            # A wild shock to a slow column starts as a step does, but it fades within the regime.
            shocked, (_, row, stop) = blocks.fit(others, rows[index]), self._around(rows, index)
            if shocked.nats > fit.nats and self._laws.memories[shocked.law] < stop - row:
                evidence = 1e-9
        if not recurs:
            evidence = with_tails(evidence, self._kurtosis(blocks, rows, index, error))
        return Weight(size, error * self._series.unit, self._is_large(size), against_noise, plain, evidence)

    def _is_large(self, size: float) -> bool:
        noise = min(self._series.noise**0.5 * self._series.unit, 1) if self._is_level else 1
        return bool(abs(size) > self._least * noise)

    def _kurtosis(self, blocks: Blocks, rows: list[int], index: int, error: float) -> float:
        """A step that rests on few blocks has the heavy tails of the feature's other moves."""
        variance, kurtosis = blocks.bursts(rows)
        kurtosis = max(kurtosis, self._prior.kurtosis) / max(variance / error**2, 1)
        # So has a short regime, though the feature may show no other like it.
        shortest = np.diff(self._series.counts[self._around(rows, index)]).min()
        return float(max(kurtosis, brevity(shortest, self._laws.rows, self._prior.burst)))
