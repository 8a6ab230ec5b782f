"""The best sum of scores over new edges that keep the graph a forest, at one start after another.

A toss moves a pair's counts by at most one. So if the best forest is still under a level when every pair
is granted `margin` more tosses in its favour, that many nearby starts and ends need no look at all.
"""

import math

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel, popcount
from isingwatch.known.scan.kernels.packed import LANES, SHORT_WORD, ShortWords, row_mask
from isingwatch.known.scan.kernels.scores import score

_HALF, _QUARTIC = np.float32(0.5005), np.float32(math.log(2) - 0.5)


@kernel
def walk_starts(
    ups: ShortWords,
    valid: ShortWords,
    rows: tuple[int, int, int],
    groups: Integers,
    shape: Floats,
    exactly: bool,
    level: float,
    maximise: bool,
    chosen: Integers,
) -> tuple[int, float, int]:
    """Look at the starts from `latest` back to `oldest`, for forests of up to `len(chosen)` edges.

    Returns how many further rows cannot reach `level`, or -1 if some start does. With `maximise` it goes
    on to the best start, and returns its sum and row; `chosen` then holds its pairs, padded with -1.
    """
    oldest, latest, end = rows
    nodes = len(groups)
    counts = np.zeros((2, nodes, nodes), np.int32)
    candidates, scores = np.empty((nodes * nodes // 2, 2), np.int64), np.empty(nodes * nodes // 2)
    forest = np.empty_like(chosen)
    _add_rows(ups, valid, latest, end, counts)
    start, best_start, room = latest, -1, end - latest if latest < end else end + SHORT_WORD
    margin = 2 + int(math.sqrt(end - latest) + min(max(level, 0.0), 1e4) / len(chosen))
    while True:
        floor = 0.5 * level / len(chosen) if level > 0 else -math.inf
        while True:
            value = _best_forest(counts, groups, shape, exactly, margin, floor, candidates, scores, forest)
            if value < level or margin == 0:
                break
            margin = 2 * margin // 3
        if value >= level and start < end:
            value = _best_forest(
                counts, groups, shape, exactly, margin, -math.inf, candidates, scores, forest
            )
            if value >= level and not maximise:
                return -1, value, start
            if value > level:
                level, best_start = value, start
                for edge in range(len(chosen)):
                    chosen[edge, 0], chosen[edge, 1] = forest[edge, 0], forest[edge, 1]
        room = 0 if maximise else min(room, margin // 2)
        if start == oldest:
            return room, level, best_start
        earlier = max(oldest, start - (margin - room + 1))
        _add_rows(ups, valid, earlier, start, counts)
        start, margin = earlier, margin + 1 + margin // 8


@kernel
def _add_rows(ups: ShortWords, valid: ShortWords, start: int, stop: int, counts: NDArray[np.int32]) -> None:
    """Add each pair's tosses to `counts[0]`, and its downs to `counts[1]`."""
    nodes = counts.shape[1]
    for word in range(start // SHORT_WORD, (stop + SHORT_WORD - 1) // SHORT_WORD):
        for first in range(nodes):
            mine = ups[first // LANES, word, first % LANES]
            present = valid[first // LANES, word, first % LANES] & row_mask(word, start, stop)
            for chunk in range(first // LANES, len(ups)):
                left = chunk * LANES
                for lane in range(np.uint64(max(first - left, 0)), np.uint64(min(nodes - left, LANES))):
                    seen = np.uint32(present & valid[chunk, word, lane])
                    second = np.uint64(left) + np.uint64(lane)
                    counts[0, first, second] += popcount(seen)
                    counts[1, first, second] += popcount(np.uint32(seen & (mine ^ ups[chunk, word, lane])))


@kernel
def _may_pass(length: int, downs: int, margin: int, floor: np.float32) -> bool:
    """I(rho) <= rho^2/2 + (ln 2 - 1/2) rho^4, which needs no logarithm."""
    excess = np.float32(abs(np.int32(length - 2 * downs)) + margin)
    rho = excess / np.float32(max(np.int32(length + margin), np.int32(1)))
    return bool(excess * rho * (_HALF + _QUARTIC * rho * rho) > floor)


@kernel
def _best_forest(
    counts: NDArray[np.int32],
    groups: Integers,
    shape: Floats,
    exactly: bool,
    margin: int,
    floor: float,
    candidates: Integers,
    scores: Floats,
    forest: Integers,
) -> float:
    """Kruskal's greedy choice, as an upper bound: a pair that scores under `floor` counts as `floor`."""
    nodes, found, low = len(groups), 0, np.float32(floor)
    for first in range(nodes):
        passing = False
        for second in range(np.uint64(first + 1), np.uint64(nodes)):
            passing |= _may_pass(counts[0, first, second], counts[1, first, second], margin, low)
        if not passing:
            continue
        for second in range(first + 1, nodes):
            length, downs = counts[0, first, second], counts[1, first, second]
            if groups[first] != groups[second] and _may_pass(length, downs, margin, low):
                minority = min(downs, length - downs)
                scores[found] = score(shape, 0.5, float(length - minority + margin), float(minority))
                candidates[found, 0], candidates[found, 1] = first, second
                found += 1
    trees = groups.copy()
    total = 0.0
    for edge in range(len(forest)):
        best, best_score = -1, floor
        for index in range(found):
            if scores[index] > best_score and trees[candidates[index, 0]] != trees[candidates[index, 1]]:
                best, best_score = index, scores[index]
        forest[edge, 0] = forest[edge, 1] = -1
        if edge > 0 and not exactly and best_score <= 0:
            continue
        total += best_score
        if best >= 0:
            forest[edge, 0], forest[edge, 1] = candidates[best, 0], candidates[best, 1]
            kept, merged = trees[candidates[best, 0]], trees[candidates[best, 1]]
            for node in range(nodes):
                trees[node] = kept if trees[node] == merged else trees[node]
    return total
