"""The rules that alarm when one window of one coin scores enough: GLR, mixtures, fixed window and run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.core.workers import Workers
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.history import History
from isingwatch.known.scan.kernels import scores
from isingwatch.known.scan.kernels.packed import LANES, LONGEST_WINDOW, SHORT_WORD, ShortWords
from isingwatch.known.scan.kernels.screen import BAND, COUNTED, DUE, FAIR_KIND, FIRST, SECOND, UNTIL, screen
from isingwatch.known.scan.kernels.settle import NO_ROW, best_window, settle
from isingwatch.known.scan.own_score import OwnScore
from isingwatch.known.scan.rule import Evidence, Remembering
from isingwatch.known.scan.tracing import WindowTracer
from isingwatch.model.coins import ALONE

BETA_PRIOR = 4.0
"""The default rule mixes a fair coin's new bias over Beta(4, 4)."""

_BIAS_BINS = 1024
_WIDEST_BAND = 12
_FIRSTS_PER_TILE = 128
_LEVEL_STEP = 2
_FEWEST_TO_TRACE = 8
_NO_SUSPECTS = np.empty((0, UNTIL + 1))


@dataclass(frozen=True)
class Score:
    """How a window is scored. `name` is one of glr, mixture, beta, window, run and own."""

    name: str
    clamp: float = 0.0
    window: int = LONGEST_WINDOW
    function: OwnScore | None = None
    """The user's own. The kernels then compute the GLR, to find the windows that it must be asked about."""

    @cached_property
    def shape(self) -> Floats:
        family = {"mixture": scores.MIXTURE, "beta": scores.MIXTURE, "run": scores.RUN}.get(
            self.name, scores.GLR
        )
        floor, weight = (0.5, 2 * BETA_PRIOR - 1) if self.name == "beta" else (1.0, 0.0)
        shortest = self.window if self.name == "window" else 1
        # Past 50, a clamp leaves only the windows of equal tosses, as any larger one would.
        return np.array([family, min(self.clamp, 50), floor, weight, shortest, self.window], np.float64)


@dataclass(frozen=True)
class Tile:
    """The coins between a range of first columns and one chunk of second columns."""

    place: tuple[int, int, int]
    listed: Floats


@dataclass(frozen=True)
class Bands:
    """The lines under one threshold, and how coarsely each band of window lengths can be screened."""

    threshold: float
    tops: Floats
    levels: Floats
    """For each kind of coin and band, what the kernels' score must reach."""
    lines: Floats
    chords: Floats
    """Lines as in `lines`, but one for each octave of lengths."""
    plans: tuple[tuple[int, int, int, int], ...]
    """For each band: its number, its longest window, rows per block, and rows cleared ahead."""

    @property
    def boundary(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.levels, self.lines, self.chords, self.tops


class WindowRule:
    """A score and the coins that it is applied to, laid out for the screen."""

    def __init__(self, score: Score, coins: Coins) -> None:
        self.score, self.coins = score, coins
        kinds, self.extremes = _kinds(coins.biases)
        self.tiles = _tiles(coins, kinds)
        self._bands: dict[float, Bands] = {}

    def start(self, history: History, threshold: float, workers: Workers) -> "WindowDetector":
        return WindowDetector(self, history, threshold, workers)

    def listed(self) -> Iterator[Floats]:
        """All the coins, a tile at a time."""
        groups = self.coins.groups
        for tile in self.tiles:
            chunk, low, high = tile.place
            first, second = np.mgrid[low:high, chunk * LANES : min((chunk + 1) * LANES, len(groups))]
            fair = (first < second) & (groups[first] != groups[second])
            columns = np.broadcast_arrays(first[fair], second[fair], FAIR_KIND, 0.5)
            yield np.vstack([np.column_stack(columns), tile.listed])

    def bands(self, threshold: float) -> Bands:
        if threshold not in self._bands:
            self._bands[threshold] = self._draw_bands(threshold)
        return self._bands[threshold]

    def nats(self, threshold: float) -> float:
        """A typical level of the kernels' score at this threshold."""
        return threshold

    def _levels(self, threshold: float, tops: Floats) -> Floats:
        return np.full((len(self.extremes), len(tops)), threshold)

    def _draw_bands(self, threshold: float) -> Bands:
        shape, longest = self.score.shape, float(self.score.window)
        nats = typical = self.nats(threshold)
        if self.score.name == "run":
            longest, nats = min(longest, math.floor(threshold) + 1.0), threshold * math.log(2)
        shortest = max(scores.shortest_alarm(shape, 0.5, True, typical, longest), 4.0)
        first_top = longest if threshold <= 0 else min(max(5 * shortest, shape[scores.SHORTEST]), longest)
        tops = np.geomspace(first_top, longest, 1 + math.ceil(math.log(longest / first_top, _WIDEST_BAND)))
        tops = np.rint(tops).astype(np.float64)
        octaves = longest / 2.0 ** np.arange(max(int(math.log2(longest)) - 3, 0), -1, -1)
        lines, chords = (np.empty((len(self.extremes), len(knots), 4)) for knots in (tops, octaves))
        levels = self._levels(threshold, tops)
        # An octave may lie across two bands.
        below, above = np.searchsorted(tops, [0, *octaves[:-1]], "right"), np.searchsorted(tops, octaves)
        octave_levels = np.ascontiguousarray(np.minimum(levels[:, below], levels[:, above]))
        scores.fill_lines(shape, self.extremes, levels, tops, lines)
        scores.fill_lines(shape, self.extremes, octave_levels, octaves, chords)

        # These choices affect speed alone. A line keeps about three quarters of the threshold's nats. Blocks
        # may use up all but 8 of them, and blocks with the rows ahead all but 5: flags are about that rare.
        kept = max(0.75 * nats, 1.0)
        limits = np.median(lines[:, :, 1::2].min(axis=2), axis=0).clip(1, LONGEST_WINDOW)
        plans = []
        for band, (top, limit) in enumerate(zip(tops, limits, strict=True)):
            # A flag costs more to settle where windows are long.
            share = min(max(1 - 8 / kept, 0.2), 0.7 if band < 2 else 0.55)
            block = 2 ** int(math.log2(min(max(limit * share, 4), 256)))
            horizon = max(int(limit * max(1 - 5 / kept, 0.3) - block / 2), 1)
            plans.append((band, int(top), block, horizon))
        return Bands(threshold, tops, levels, lines, chords, tuple(plans))


@dataclass(frozen=True)
class _Job:
    """All that a worker needs besides its tile. Rows count from the first word sent."""

    ups: ShortWords
    valid: ShortWords
    rows: tuple[int, int, int, int]
    groups: Integers
    shape: Floats
    bands: Bands
    plans: list[tuple[int, int, int, int]]


def _screen_tile(job: _Job, tile: Tile) -> Floats:
    found = np.empty((2 * (tile.place[2] - tile.place[1]) * job.ups.shape[2], UNTIL + 1))
    parts = []
    for plan in job.plans:
        count = screen(
            job.ups, job.valid, job.rows, job.groups, tile.place, tile.listed, job.bands.lines, plan, found
        )
        parts.append(found[:count].copy())
    return np.concatenate(parts)


def _settle_tile(job: _Job, tile: Tile) -> Floats:
    """The tile's coins that are not cleared, settled up to the first of them that alarms."""
    suspects = _screen_tile(job, tile)
    if not len(suspects):
        return suspects
    origin, _, _, stop = job.rows
    settle(job.ups, job.valid, origin, stop, suspects, job.shape, *job.bands.boundary)
    left: Floats = suspects[suspects[:, DUE] <= suspects[:, UNTIL]]
    return left


class WindowDetector(Remembering):
    """Screens each band a little past the rows that have come, so that most one-row calls do nothing."""

    def __init__(self, rule: WindowRule, history: History, threshold: float, workers: Workers) -> None:
        super().__init__(history)
        self._rule, self._workers = rule, workers
        self._bands = rule.bands(float(threshold))
        self._cleared = [0] * len(self._bands.plans)
        self._suspects = _NO_SUSPECTS
        self._base = history.first_word * SHORT_WORD
        """The row from which the suspects' rows count."""
        self._quiet_until = 0
        self._alarming: tuple[int, Floats] | None = None
        """The end of the windows that alarmed, and their coins."""
        self._level = math.log(len(rule.coins)) // _LEVEL_STEP * _LEVEL_STEP
        self._tracer = WindowTracer(
            rule.score.shape, rule.extremes, rule.listed, math.log(len(rule.coins)) + 1
        )

    def scan(self, spins: Spins) -> int | None:
        start, stop = self._end, self._history.rows
        self._end = stop
        if stop <= self._quiet_until:
            return None
        history, bands = self._history, self._bands
        if (base := history.first_word * SHORT_WORD) != self._base:
            self._suspects[:, COUNTED:] -= base - self._base
            self._base = base
        if stale := [plan for plan in bands.plans if self._cleared[plan[0]] < stop]:
            self._screen(start, stale)
        suspects, shape = self._suspects, self._rule.score.shape
        while True:
            end, next_due = settle(
                history.ups, history.valid, self._oldest, stop - base, suspects, shape, *bands.boundary
            )
            if end == NO_ROW:
                self._quiet_until = min(*self._cleared, base + next_due - 1)
                return None
            due = suspects[:, DUE] == end
            if self._confirms(suspects[due], end):
                self._end, self._alarming = base + end, (base + end, suspects[due])
                return self._end - 1
            suspects[due, DUE] += 1

    def evidence(self) -> Evidence | None:
        if self._alarming is not None and self._alarming[0] == self._end:
            return self._best(self._alarming[1], self._bands)
        if self._end - self._origin < self._rule.score.shape[scores.SHORTEST]:
            return None
        # The screen needs a level to test for. Begin at the last statistic, and go down to no level at all.
        level = self._level
        while (best := self.best_reaching(level)) is None and level > 0:
            level -= _LEVEL_STEP
        self._level = 0.0 if best is None else min(max(best.statistic, 0.0) // _LEVEL_STEP * _LEVEL_STEP, 100)
        return best

    def statistics(self, start: int, stop: int) -> Floats:
        if stop - start < _FEWEST_TO_TRACE or self._rule.score.function is not None:
            return super().statistics(start, stop)
        found = self._tracer.statistics(self._history, self._origin, start, stop)
        found[np.isnan(found)] = self._one_by_one((start + np.flatnonzero(np.isnan(found))).tolist())
        return found

    def best_reaching(self, level: float) -> Evidence | None:
        """The evidence after the last row, if it reaches `level`. Level 0 stands for any."""
        bands = self._rule.bands(float(level))
        job = self._job(self._end - 1, bands, [(band, top, block, 0) for band, top, block, _ in bands.plans])
        find = _settle_tile if level else _screen_tile
        suspects = np.concatenate([find(job, tile) for tile in self._rule.tiles])
        return self._best(suspects, bands)

    @property
    def _oldest(self) -> int:
        """The origin, as the kernels count rows."""
        return max(self._origin - self._history.first_word * SHORT_WORD, 0)

    def _confirms(self, suspects: Floats, end: int) -> bool:
        """Whether reaching the kernels' level at `end` is an alarm."""
        return True

    def _best_window(self, coins: Floats, end: int, bands: Bands) -> tuple[float, int, int]:
        history, least = self._history, bands.threshold or -math.inf
        return best_window(
            history.ups, history.valid, self._oldest, end, coins, self._rule.score.shape, least
        )

    def _screen(self, start: int, plans: list[tuple[int, int, int, int]]) -> None:
        job = self._job(start, self._bands, plans)
        tiles = self._rule.tiles
        rows = self._end - start
        if rows >= 2 * SHORT_WORD and (self._workers.remote or rows * len(self._rule.coins) > 1e7):
            found = self._workers.map(_settle_tile, job, tiles)
        else:
            found = [_settle_tile(job, tile) for tile in tiles]
        kept = self._suspects
        for band, _, _, horizon in plans:
            self._cleared[band] = self._end + horizon
            kept = kept[kept[:, BAND] != band]
        self._suspects = np.concatenate([kept, *found])

    def _job(self, start: int, bands: Bands, plans: list[tuple[int, int, int, int]]) -> _Job:
        history = self._history
        base = history.first_word * SHORT_WORD
        rows = (self._oldest, history.complete_from - base, start - base, self._end - base)
        rule = self._rule
        return _Job(history.ups, history.valid, rows, rule.coins.groups, rule.score.shape, bands, plans)

    def _best(self, suspects: Floats, bands: Bands) -> Evidence | None:
        history = self._history
        base = history.first_word * SHORT_WORD
        order = np.unique(
            suspects[:, FIRST] * (history.columns + 1) + suspects[:, SECOND], return_index=True
        )[1]
        coins = suspects[order]
        statistic, start, index = self._best_window(coins, self._end - base, bands)
        if index < 0:
            return None
        first, second = int(coins[index, FIRST]), int(coins[index, SECOND])
        return Evidence(statistic, base + start, ((first, ALONE if second == history.columns else second),))


def _kinds(biases: Floats) -> tuple[Integers, Floats]:
    """Coins of nearly equal bias share their lines. Returns each coin's kind, and each kind's range."""
    # On this scale a bin is the same share of a standard deviation at every bias.
    bins = np.round(np.arcsin(np.sqrt(biases)) * (2 / np.pi) * _BIAS_BINS)
    keys = bins * (scores.PRIOR_STEPS + 1) + np.floor(biases * scores.PRIOR_STEPS + 0.5)
    used, kinds = np.unique(keys, return_inverse=True)
    kinds = kinds + FAIR_KIND + 1
    extremes = np.tile([1.0, 0.0], (len(used) + 1, 1))
    extremes[FAIR_KIND] = 0.5
    np.minimum.at(extremes[:, 0], kinds, biases)
    np.maximum.at(extremes[:, 1], kinds, biases)
    return kinds, extremes


def _tiles(coins: Coins, kinds: Integers) -> list[Tile]:
    firsts = coins.pairs[:, 0]
    seconds = np.where(coins.pairs[:, 1] == ALONE, coins.columns, coins.pairs[:, 1])
    places = seconds // LANES * coins.columns + firsts
    order = np.argsort(places, kind="stable")
    listed = np.column_stack([firsts, seconds, kinds, coins.biases])[order]
    places = places[order]
    tiles = []
    for chunk in range(coins.columns // LANES + 1):
        reach = min((chunk + 1) * LANES, coins.columns)
        for low in range(0, reach, _FIRSTS_PER_TILE):
            high = min(low + _FIRSTS_PER_TILE, reach)
            begin, end = np.searchsorted(places, [chunk * coins.columns + low, chunk * coins.columns + high])
            if coins.across or end > begin:
                tiles.append(Tile((chunk, low, high), listed[begin:end]))
    return tiles
