"""The search among links, spread over the workers: a screen for all pairs, and tests for the few that it
flags."""

from dataclasses import dataclass, field
from itertools import count, pairwise
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.mirror import Mirror
from isingwatch.core.vectors import WIDTH, aligned, in_panels
from isingwatch.core.workers import Workers
from isingwatch.detect.values.features.links import Links
from isingwatch.detect.values.scan import pairs as kernels
from isingwatch.detect.values.scan.link_scan import LinkLaw
from isingwatch.detect.values.scan.screen import BOUNDS, Scratch, screen

BYTES_PER_PRODUCT = 4

_MEASURED_AT_ONCE = 256
_PRODUCTS_PER_PART, _FEWEST_PER_PART = 2**22, 2**14
_MOST_PRODUCTS_WITH_BOUNDS = 2**24
"""With more, each search works the screen's bounds out again from the rows before it."""


class Excess(NamedTuple):
    row: int
    ratio: float
    target: int
    source: int
    length: int
    effect: float
    error: float


@dataclass
class _Part:
    """A range of targets, and what has been worked out about them. It can always be worked out again."""

    first: int
    stop: int
    pairs: kernels.Pairs | None = None
    measured: Integers = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    inflations: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    least: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    limits: tuple[dict[tuple[int, ...], float], kernels.Limits] | None = None
    """With the effects that they allow."""
    room: tuple[Values, Scratch] | None = None
    """For the screen of a single block, which takes little longer than making this."""
    bounds: Values | None = None
    screened: tuple[int, int] = (-1, -1)
    """The series of searches that the bounds belong to, and the row up to which they go."""


@dataclass
class _Shared:
    """What every worker holds."""

    law: LinkLaw
    scores: Values
    first_row: int = 0

    def write(self, first_row: int, scores: Values, kept_from: int) -> None:
        kept = self.scores[kept_from - self.first_row : first_row - self.first_row]
        self.scores, self.first_row = (
            np.vstack([kept, scores]) if first_row > kept_from else scores,
            kept_from,
        )


class _Question(NamedTuple):
    since: int
    bar: float
    allowed: dict[tuple[int, ...], float]
    series: int | None
    """If bounds are to be kept: a number that stays the same for as long as the earlier rows do."""
    wants_all: bool


class LinkScan:
    """`scores` are whole blocks from `first_row` on, with `WIDTH` spare columns. No window starts before
    them.

    `allowed` are effects that do not count.
    """

    def __init__(self, law: LinkLaw, workers: Workers) -> None:
        self.law, self._workers = law, workers
        products = len(law.links.targets) * len(law.links.columns)
        # Each part has a fixed cost, so there are no more than will keep every thread busy.
        threads = max(min(workers.all_threads, products // _FEWEST_PER_PART), 1)
        parts, work = (
            threads * (products // _PRODUCTS_PER_PART // threads + 1),
            np.cumsum(law.links.partners() + 1),
        )
        edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], parts + 1), "right")).tolist()
        self._parts = workers.keep([_Part(first, stop) for first, stop in pairwise(edges)])
        self._shared = _Shared(law, law.baseline[:0])
        self._mirror = Mirror(workers, self._shared)
        self._numbers, self._keeps_bounds = count(), products <= _MOST_PRODUCTS_WITH_BOUNDS
        self._last_ratios: tuple[object, Floats] = None, np.zeros(0)
        self.start_afresh()

    def start_afresh(self) -> None:
        """The rows that it has seen may have been altered."""
        self._series, self._sent = next(self._numbers), range(0)

    def first_excess(
        self, scores: Values, first_row: int, since: int, allowed: dict[tuple[int, ...], float]
    ) -> Excess | None:
        """Among the windows that end from `since` on."""
        found = self._search(scores, first_row, since, 1.0, allowed, wants_all=False)
        if found is None:
            return None
        blocks = np.flatnonzero(found[:, 0])
        ratio, target, source, length, effect, error = found[blocks[0]].tolist()
        row = first_row + (int(blocks[0]) + 1) * self.law.block - 1
        return Excess(row, ratio, int(target), int(source), int(length), effect, error)

    def ratios(
        self, scores: Values, first_row: int, since: int, bar: float, allowed: dict[tuple[int, ...], float]
    ) -> Floats:
        """For each block from `since` on: the highest window that ends with it, or 0 if none passes `bar`."""
        # One who asks after every row gets the same answer until a block ends.
        asked = self._series, first_row, len(scores), since, bar, dict(allowed)
        if asked != self._last_ratios[0]:
            found = self._search(scores, first_row, since, bar, allowed, wants_all=True)
            ratios = np.zeros(len(scores) // self.law.block) if found is None else found[:, 0]
            self._last_ratios = asked, ratios[max(since - first_row, 0) // self.law.block :]
        return self._last_ratios[1]

    def _search(
        self,
        scores: Values,
        first_row: int,
        since: int,
        bar: float,
        allowed: dict[tuple[int, ...], float],
        *,
        wants_all: bool,
    ) -> Floats | None:
        """None if no window passes."""
        links = self.law.links
        assert scores.shape[1] >= len(links.targets) + len(links.columns) + WIDTH
        self._show(scores, first_row)
        series = self._series if self._keeps_bounds and not wants_all else None
        question = _Question(max(since - first_row, 0), bar, allowed, series, wants_all)
        best = None
        for found in self._mirror.map(_search_part, question, self._parts):
            if found is not None:
                best = found if best is None else np.where(found[:, :1] > best[:, :1], found, best)
        return best

    def _show(self, scores: Values, first_row: int) -> None:
        if not self._workers.remote:
            self._shared.scores, self._shared.first_row = scores, first_row
            return
        goes_on = first_row in self._sent and not self._mirror.wants_all
        start = min(self._sent.stop, first_row + len(scores)) if goes_on else first_row
        self._mirror.edit(methodcaller("write", start, scores[start - first_row :].copy(), first_row))
        self._sent = range(first_row, first_row + len(scores))


def _search_part(shared: _Shared, question: _Question, part: _Part) -> Floats | None:
    law = shared.law
    rows = kernels.Rows(shared.scores, shared.first_row, law.block, len(law.links.targets))
    if part.pairs is None:
        _prepare(law, part)
    assert part.pairs is not None
    limits, blocks = _limits(law, question, part), len(rows.scores) // rows.block
    start, flags = _screened(rows, question, part, part.pairs, limits)
    if flags is None:
        return None
    while True:
        found, listed = np.zeros((blocks, 6)), np.empty((_MEASURED_AT_ONCE, 2), np.int64)
        search = kernels.Search(
            question.wants_all,
            found,
            listed,
            aligned(np.int32, blocks + 1, kernels.SUMS, WIDTH, cleared=False),
        )
        first, since = start // rows.block, question.since // rows.block
        listed = listed[
            : kernels.examine(rows, part.pairs, limits, flags, first, since, question.bar, search)
        ]
        if not len(listed):
            return found if found.any() else None
        if len(part.least) + len(listed) > np.iinfo(part.pairs.entries.dtype).max:
            part.pairs = part.pairs._replace(entries=part.pairs.entries.astype(np.int32))
        panels, lanes = np.divmod(listed[:, 1], WIDTH)
        part.pairs.entries[panels, listed[:, 0] - part.first, lanes] = len(part.least) + np.arange(
            len(listed)
        )
        part.measured = np.vstack([part.measured, listed])
        part.inflations = np.vstack([part.inflations, law.inflations(listed)])
        part.least, part.limits = np.vstack([part.least, law.least(listed)]), None
        limits = _limits(law, question, part)


def _screened(
    rows: kernels.Rows, question: _Question, part: _Part, pairs: kernels.Pairs, limits: kernels.Limits
) -> tuple[int, Values | None]:
    """The row that the flags start with, and the flags if there are any."""
    start = question.since - question.since % rows.block
    panels, targets, _ = pairs.entries.shape
    if question.series is None:
        start, bounds = 0, aligned(np.int16, 1, targets, BOUNDS, WIDTH)
    else:
        start *= part.screened == (question.series, rows.first_row + start)
        bounds = part.bounds = (
            aligned(np.int16, panels, targets, BOUNDS, WIDTH) if part.bounds is None else part.bounds
        )
        part.screened = question.series, rows.first_row + len(rows.scores)
    count, scale = len(rows.scores) - start, question.bar * min(limits.scores[0].tolist())
    if part.room is None or count != rows.block:
        words = -(-count // (rows.block * kernels.BLOCKS_PER_WORD))
        flags, scratch = (
            np.empty((panels, targets, words, 2), np.int64),
            Scratch.of(targets, rows.block, count),
        )
        part.room = (flags, scratch) if count == rows.block else None
    else:
        flags, scratch = part.room
    return start, flags if screen(rows, pairs, limits.lowest, scale, start, bounds, scratch, flags) else None


def _limits(law: LinkLaw, question: _Question, part: _Part) -> kernels.Limits:
    if part.limits is None or part.limits[0] != question.allowed:
        least = np.maximum(part.least, _allowed(question.allowed, law.links, part.measured)[:, None])
        windows, lowest = law.windows, part.inflations.min(axis=1) / law.floor.min()
        limits = kernels.Limits(
            windows.lengths, windows.strides, law.scores, law.links.kinds, part.inflations, lowest, least
        )
        part.limits = dict(question.allowed), limits
    return part.limits[1]


def _prepare(law: LinkLaw, part: _Part) -> None:
    links, (usual, is_watched) = law.links, law.correlations(part.first, part.stop)
    first_tests = np.append(
        np.ones(len(links.targets)), (law.scores / law.scores[0]).min(axis=1)[links.kinds]
    )
    series = np.pad(np.array([law.sizes, law.means, first_tests], np.float32), [(0, 0), (0, WIDTH)])
    part.pairs = kernels.Pairs(part.first, usual, in_panels(is_watched, np.int16), series)
    part.inflations, part.least = np.tile(law.floor, (2, 1)), np.full((2, 2), law.min_change)


def _allowed(allowed: dict[tuple[int, ...], float], links: Links, pairs: Integers) -> Floats:
    """For each entry of a part's table."""
    effects = np.full(len(pairs) + 2, allowed.get((), 0.0))
    ends = np.column_stack([links.targets[pairs[:, 0]], links.columns[pairs[:, 1]]])
    ends = links.table_columns[ends]
    for place, (low, high) in enumerate(np.sort(ends).tolist() if allowed else (), 2):
        effects[place] = max(effects[place], allowed.get((low, high), 0.0))
    return effects
