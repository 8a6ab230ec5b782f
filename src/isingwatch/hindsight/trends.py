"""A column's trend: a line that may bend, under noise that may have any of many memories.

The column is taken in blocks, few enough for generalised least squares under each law.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.hindsight.evidence import Step, brevity, needed_for, tail, with_tails

_BLOCKS, _KNOTS = 128, 384
_MOST_TERMS, _BLOCKS_PER_TERM, _SHORTEST = 12, 6, 3
_SETBACK, _SETTLED, _ROUNDS = 2, 3, 6
_WORTH_A_FIT = 1.25
"""Lines in plain noise are weighed once their error is within this factor of a steady law's."""
_RATIOS = 6.0 ** np.arange(-1, 6)
"""Of the slow part's variance to the noise's."""
_MOMENTA = 0.0, 0.4, 0.7
"""The autocorrelation of a walk's steps."""


class Trend(NamedTuple):
    line: Floats
    """For each row. It has no jumps: those are steps, and are sought in what it leaves."""
    bends: list[Step]
    """The size of each is the change of the slope."""


class _Model(NamedTuple):
    terms: list[int]
    nats: float
    law: int


@lru_cache(maxsize=8)
def noise_laws(count: int) -> tuple[Floats, Floats, Floats]:
    """For each: the matrix that whitens it, that matrix's log determinant, and its memory in blocks."""
    places = np.arange(count)
    lags = np.abs(places[:, None] - places)
    memories = count / 3.0 ** np.arange(1, np.log(1.5 * count) / np.log(3))
    slow = [(np.exp(-lags / memory), memory) for memory in memories]
    slow += [
        ((keep**lags).cumsum(axis=0).cumsum(axis=1) * 4 * (1 - keep) / count, count) for keep in _MOMENTA
    ]
    laws = [(0 * lags, 0.0), *((ratio * part, memory) for part, memory in slow for ratio in _RATIOS)]
    factors = np.linalg.cholesky(np.array([part for part, _ in laws]) + np.eye(count))
    volumes = -np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    return np.linalg.inv(factors), volumes, np.array([memory for _, memory in laws])


class TrendSearch:
    """Its terms are bends at the knots, and then a jump in each block. A jump only keeps the line true."""

    def __init__(self, values: Floats) -> None:
        self._rows, seen = len(values), np.flatnonzero(values == values)
        count = len(seen) // -(-len(seen) // _BLOCKS)
        edges = np.arange(count + 1) * len(seen) // count
        sizes, cells = np.diff(edges), values[seen]
        self._means = np.add.reduceat(cells - cells.mean(), edges[:-1]) / sizes
        self._rounding = 1e-6 * float(np.abs(self._means).max()) + 1e-100
        margin, self._seen = edges[_SHORTEST], len(seen)
        knots = np.unique(np.linspace(margin, len(seen) - margin - 1, _KNOTS).astype(np.int64))
        moves = np.abs(np.diff(cells, prepend=cells[0]))
        jumps = np.array([a + moves[a:b].argmax() for a, b in pairwise(edges[1:])])
        self._knots, self._places, self._gap = seen[knots], np.append(knots, jumps), margin

        # Each term's mean in each block, from the running sums of the rows' numbers.
        firsts, sums = self._places.clip(edges[:-1, None], edges[1:, None]), np.append(0, seen.cumsum())
        later = edges[1:, None] - firsts
        bends = (sums[edges[1:], None] - sums[firsts] - later * seen[self._places]) / self._rows
        self._is_bend = np.arange(len(self._places)) < len(knots)
        self._terms = np.where(self._is_bend, bends, later) / sizes[:, None]
        self._line = np.column_stack([np.ones(count), np.diff(sums[edges]) / sizes / self._rows])
        self._whiteners, self._volumes, self._memories = noise_laws(count)
        self._whitened: dict[int, tuple[Floats, Floats]] = {}
        self._whitened_terms: dict[int, Floats] = {}
        """Under every law: the search fits the same terms again and again."""
        self._fixed = self._whiten(np.column_stack([self._line, self._means]))
        self._straight = self._fit([], is_first=True)

    def trend(self, chance: float, least: float) -> Trend | None:
        """With the bends that are less likely than `chance`, and that move the line by `least`.

        It is None if the column has neither a bend nor a slope.
        """
        # However few the blocks: the laws are then told apart less surely, which is as good as more tries.
        places = _BLOCKS
        needed, straight = needed_for(chance / places), self._straight
        # Bends look like a long memory. Most columns have none, and need no search.
        best = straight
        if self._memories[straight.law] >= _SHORTEST:
            best = self._search((needed + math.log(places)) / 2)
        while True:
            evidence = np.array([self._evidence(best, term) for term in best.terms])
            lifts = np.array([self._lift(best, term) for term in best.terms])
            weak = (evidence < needed) | (lifts < least)
            if not weak.any():
                break
            worst = best.terms[int(np.where(weak, evidence, np.inf).argmin())]
            rest = sorted(
                set(best.terms) - {worst}, key=lambda term: -abs(self._places[term] - self._places[worst])
            )
            best = self._fit(self._settled(rest, best.law))
        slopes, rows = self._slopes(best), np.arange(self._rows)
        line, bends = slopes[1] * rows, []
        for term, slope, nats in zip(best.terms, slopes[2:], evidence, strict=False):
            if self._is_bend[term]:
                row, chance = int(self._knots[term]), places * tail(nats)
                line += slope * (rows - row).clip(0)
                bends.append(Step(row, slope, nats, chance, *self._curve(best, term)))
        if not bends and best.nats - self._fit(best.terms, sloped=False).nats < needed_for(chance):
            return None
        return Trend(line - line.mean(), sorted(bends, key=lambda bend: bend.row))

    def _search(self, cost: float) -> _Model:
        """Terms are added one at a time. A slow law absorbs the first few, so plain noise proposes too.

        It proposes only bends, or it would start a ramp with a jump, and end with a staircase.
        """
        best = last = self._straight
        plain: list[int] = []
        error = self._error([], best.law)
        for count in range(1, min(_MOST_TERMS, len(self._means) // _BLOCKS_PER_TERM) + 1):
            plain = self._grown(plain, 0, self._is_bend)
            proposals = [plain] * (self._error(plain, 0) < _WORTH_A_FIT * error)
            if count <= len(best.terms) + _SETBACK:
                proposals.append(self._grown(last.terms, last.law))
            last = max(map(self._fit, proposals), key=lambda model: model.nats, default=last)
            best = max(best, last, key=lambda model: model.nats - cost * len(model.terms))
        return best

    def _grown(self, terms: list[int], law: int, allowed: Flags | bool = True) -> list[int]:
        new = int((self._gains(terms, law) * allowed).argmax())
        ordered = sorted([*terms, new], key=lambda term: -abs(self._places[term] - self._places[new]))
        return self._settled(ordered, law, allowed)

    def _settled(self, terms: list[int], law: int, allowed: Flags | bool = True) -> list[int]:
        """Each of the last few in turn is exchanged for the best beside the others, until none moves."""
        terms, few = terms.copy(), range(max(len(terms) - _SETTLED, 0), len(terms))
        for _ in range(_ROUNDS):
            old = terms.copy()
            for index in few:
                terms[index] = int((self._gains(terms[:index] + terms[index + 1 :], law) * allowed).argmax())
            if terms == old:
                break
        return terms

    def _error(self, terms: list[int], law: int) -> float:
        """The squared error of a forecast one block ahead."""
        left = self._under(law, terms)[2]
        return float(left @ left * np.exp(-2 * self._volumes[law] / len(left)))

    def _whiten(self, columns: Floats) -> Floats:
        """Law x block x column."""
        count = len(columns)
        return np.asarray(self._whiteners.reshape(-1, count) @ columns).reshape(len(self._volumes), count, -1)

    def _under(self, law: int, terms: list[int]) -> tuple[Floats, Floats, Floats]:
        """Whitened: all terms, an orthonormal basis of the line with these terms, and what that leaves."""
        if law not in self._whitened:
            every = self._whiteners[law] @ self._terms
            self._whitened[law] = every, (every**2).sum(axis=0)
        every, fixed = self._whitened[law][0], self._fixed[law]
        basis = np.linalg.qr(np.hstack([fixed[:, :2], every[:, terms]]))[0]
        return every, basis, fixed[:, 2] - basis @ (basis.T @ fixed[:, 2])

    def _gains(self, terms: list[int], law: int) -> Floats:
        """The share of the squared error that each further term would explain."""
        every, basis, left = self._under(law, terms)
        lengths = self._whitened[law][1]
        spare = np.maximum(lengths - ((basis.T @ every) ** 2).sum(axis=0), 1e-9 * lengths)
        gains = (left @ every) ** 2 / spare / (left @ left + 1e-300)
        is_near = np.abs(self._places[:, None] - self._places[terms]) < self._gap
        return np.where((is_near & (self._is_bend[:, None] == self._is_bend[terms])).any(axis=1), -1, gains)

    def _fit(self, terms: list[int], *, sloped: bool = True, is_first: bool = False) -> _Model:
        fixed = self._fixed
        if new := [term for term in terms if term not in self._whitened_terms]:
            self._whitened_terms.update(
                zip(new, np.dsplit(self._whiten(self._terms[:, new]), len(new)), strict=True)
            )
        design = np.dstack(
            [fixed[..., : 1 + sloped], *map(self._whitened_terms.__getitem__, terms), fixed[..., 2:]]
        )
        logs = np.log(np.abs(np.diagonal(np.linalg.qr(design, "r"), axis1=1, axis2=2)) + self._rounding)
        count = len(self._means)
        restricted = self._volumes - logs[:, :-1].sum(axis=1) - (count - logs.shape[1] + 1) * logs[:, -1]
        law = int(restricted.argmax())
        # A term's size has a flat prior, as wide as its standard error under the law that does without any.
        usual = logs[law if is_first else self._straight.law]
        nats = restricted[law] + usual[1:-1].sum() - (len(usual) - 1) * usual[-1]
        return _Model(terms, float(nats), law)

    def _evidence(self, model: _Model, term: int) -> float:
        """For this term beside the others. One that rests on a short piece has heavy tails."""
        if self._is_bend[term] and self._is_burst(model, term):
            return 0.0
        without = self._fit([other for other in model.terms if other != term])
        rows = sorted([0, *self._places[model.terms], self._seen])
        index = rows.index(self._places[term])
        shortest = np.diff(rows[index - 1 : index + 2]).min()
        # It counts for less where the column is noisier (White, 1980), by the law that does without it.
        left = self._under(without.law, model.terms)[2]
        weights = (self._under(without.law, without.terms)[2] - left) ** 2 + 1e-300
        loudness = max(np.average(left**2, weights=weights) / ((left**2).mean() + 1e-300), 1)
        return with_tails((model.nats - without.nats) / loudness, brevity(shortest, self._rows))

    def _is_burst(self, model: _Model, term: int) -> bool:
        """Whether as many wild blocks would do as well as this term and its close neighbours."""
        far = [own for own in model.terms if abs(self._places[own] - self._places[term]) > self._gap]
        errors = []
        for law in (model.law, self._fit(far).law):
            _, basis, left = self._under(law, far)
            bursts = self._whiteners[law] - basis @ (basis.T @ self._whiteners[law])
            gains = (left @ bursts) ** 2 / ((bursts**2).sum(axis=0) + 1e-12)
            wildest = bursts[:, gains.argsort()[len(far) - len(model.terms) :]]
            rest = left - wildest @ np.linalg.lstsq(wildest, left)[0]
            errors.append(self._error(far, law) * (rest @ rest) / (left @ left + 1e-300))
        return bool(min(errors) < self._error(model.terms, model.law))

    def _slopes(self, model: _Model) -> Floats:
        """Of the constant, the line and each term, for a row."""
        design = np.hstack([self._fixed[model.law, :, :2], self._under(model.law, [])[0][:, model.terms]])
        return np.asarray(np.linalg.lstsq(design, self._fixed[model.law, :, 2])[0] / self._rows)

    def _lift(self, model: _Model, term: int) -> float:
        """How far a bend is from the chord between its neighbours."""
        if not self._is_bend[term]:
            return np.inf
        before, row, after = self._around(model, term)
        slope = self._slopes(model)[2 + model.terms.index(term)]
        return float(abs(slope) * (row - before) * (after - row) / (after - before))

    def _around(self, model: _Model, term: int) -> list[int]:
        rows = [0, *sorted(int(self._knots[own]) for own in model.terms if self._is_bend[own]), self._rows]
        index = rows.index(self._knots[term], 1)
        return rows[index - 1 : index + 2]

    def _curve(self, model: _Model, term: int) -> tuple[int, Floats]:
        start, _, stop = self._around(model, term)
        gains = self._gains([other for other in model.terms if other != term], model.law)[self._is_bend]
        nats = -(len(self._means) - 2 - len(model.terms)) / 2 * np.log1p(-gains.clip(0, 1 - 1e-12))
        return start, np.interp(np.arange(start, stop), self._knots, nats, 0, 0)
