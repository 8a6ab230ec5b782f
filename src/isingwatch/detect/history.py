"""The rows that the default monitor remembers, as they came and as spins."""

from typing import Protocol, TypedDict
from weakref import WeakSet

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins, Values
from isingwatch.core.bits import PackedSpins, spins_from_state, spins_to_state
from isingwatch.core.row_buffer import RowBuffer
from isingwatch.core.settings import Settings
from isingwatch.core.workers import HERE, Workers
from isingwatch.detect.signs.scan.windows import LONGEST_BASELINE

SEAM = 64
"""The blank rows between two recordings, across which nothing is predicted."""
_FEWEST_RAW_ROWS, _MOST_RAW_ROWS, _RAW_CELLS = 4096, 8192, 2**22
_FEWEST_TO_FIT = 2048
_CELLS_IN_CACHE = 2**14
_CYCLES_KEPT, _CYCLES_LEARNED = 4, 3
_CELLS_AT_ONCE, _MOST_CELLS, _MOST_ROWS = 2**20, 2**24, 16_384
_ROWS_AT_ONCE_IN_A_FLEET = 1024


class Stretch(TypedDict):
    """The rows before `stop`: many as spins, and the latest also as they came."""

    stop: int
    raw: Floats
    spins: PackedSpins
    coded: Integers
    """The columns of categories, whose cells do not fit in two bits."""
    codes: Spins


def stretch_of(stop: int, raw: Floats, spins: Spins) -> Stretch:
    coded = np.flatnonzero(spins.max(axis=0, initial=0) > 1)
    return Stretch(
        stop=stop, raw=np.array(raw), spins=spins_to_state(spins), coded=coded, codes=spins[:, coded]
    )


class Follower(Protocol):
    """Works something out from the rows, and must be told when some are taken back."""

    def forget_from(self, row: int) -> None: ...


class History:
    def __init__(self, columns: int, settings: Settings, first_row: int, workers: Workers = HERE) -> None:
        self._columns, self._workers = columns, workers
        self._beat = int(np.lcm(settings.period_rows or 1, 2))
        """Rows may be renumbered by multiples of this. Without shifts, they are taken in twos."""
        self.longest_baseline = max(LONGEST_BASELINE, _CYCLES_LEARNED * (settings.period_rows or 0))
        wanted = max(2 * settings.training_rows + 256, _CYCLES_KEPT * (settings.period_rows or 0))
        self.raw_rows = max(
            int(np.clip(_RAW_CELLS // columns, _FEWEST_RAW_ROWS, _MOST_RAW_ROWS)),
            min(wanted, 2 * self.longest_baseline),
        )
        self.rows_to_fit = min(max(_RAW_CELLS // columns, wanted, _FEWEST_TO_FIT), self.raw_rows)
        """The most that the values are learned from."""
        self.rows_at_once = 4096 if workers.remote else int(np.clip(_CELLS_AT_ONCE // columns, 1024, 4096))
        """Where any column is watched by its values."""
        if settings.by is not None:
            # The scans keep room for so many rows, which is half of a narrow unit's memory.
            self.rows_at_once = _ROWS_AT_ONCE_IN_A_FLEET
        self.most_at_once = max(min(_MOST_CELLS // columns, _MOST_ROWS), self.rows_at_once)
        """The most rows that may be appended and then taken back. Each search of coins has a fixed cost."""
        self.rows_in_cache = int(np.clip(_CELLS_IN_CACHE // columns, 32, 1024))
        """Each row passes through many steps, which are quickest on about so many at a time."""
        self.edition = 0
        """Rises whenever old rows are altered."""
        self.settled = first_row
        """No earlier row will be taken back."""
        self.phase = 0
        """The place of row 0 in the cycle."""
        self.followers: WeakSet[Follower] = WeakSet()
        self._clear(first_row, first_row)

    @property
    def stop(self) -> int:
        return self.spins.stop

    @property
    def raw_start(self) -> int:
        """It does not depend on rows that were appended and taken back."""
        return max(self.raw.start, self.stop - self.raw_rows)

    @property
    def whole_start(self) -> int:
        """The first row that is held both as it came and as spins."""
        return max(self.raw_start, self.spins.start)

    def append(self, values: Values, spins: Spins) -> None:
        """`values` may be left empty, and be given to `settle` before anything reads them."""
        self.raw.append(values)
        self.spins.append(spins, self._workers)

    def settle(self, values: Values) -> None:
        """No more of these rows, the last appended, will be taken back. So the older raw rows can go."""
        self.settled = self.stop
        self.raw.forget_before(self.stop - self.raw_rows)
        if self.raw.stop < self.stop:
            self.raw.append(values[: self.stop - self.raw.stop], self._workers)

    def truncate(self, stop: int) -> None:
        self.raw.stop, self.spins.stop = min(self.raw.stop, stop), stop
        for follower in self.followers:
            follower.forget_from(stop)

    def blank(self, start: int, stop: int, columns: slice | list[int]) -> None:
        self.raw.rows(start, stop)[:, columns], self.spins.rows(start, stop)[:, columns] = np.nan, 0
        self.edition += 1

    def stretch(self, start: int, stop: int, *, whole: bool = False) -> Stretch:
        """If `whole`, with even the raw rows from before `start`."""
        return stretch_of(
            stop,
            self.raw.rows(self.raw_start if whole else max(start, self.raw_start), stop),
            self.spins.rows(start, stop),
        )

    def restore(self, stretch: Stretch, stop: int | None = None) -> None:
        """Hold these rows alone, renumbered to end at `stop`."""
        stop, spins = stretch["stop"] if stop is None else stop, spins_from_state(stretch["spins"])
        spins[:, stretch["coded"]] = stretch["codes"]
        self._clear(stop - len(stretch["raw"]), stop - len(spins))
        self.append(stretch["raw"], spins)

    def put_before(self, older: Stretch, start: int) -> int:
        """Replace the rows before `start` by `older` ones and a seam, and return where those now begin.

        They keep their place in the cycle. `start` may be no earlier than `whole_start`.
        """
        raw, spins = (np.array(rows.rows(start, self.stop)) for rows in (self.raw, self.spins))
        gap = SEAM + (start - SEAM + self.phase - older["stop"]) % self._beat
        self.restore(older, start - gap)
        first = self.spins.start
        self.append(np.full((gap, self._columns), np.nan), np.zeros((gap, self._columns), np.int8))
        self.append(raw, spins)
        return first

    def _clear(self, first_raw_row: int, first_spin_row: int) -> None:
        self.raw = RowBuffer(self._columns, float, self.raw_rows + self.rows_at_once, first_raw_row)
        self.spins = RowBuffer(
            self._columns,
            np.int8,
            2 * self.longest_baseline + 2 * self._beat + self.most_at_once,
            first_spin_row,
        )
        self.edition += 1
