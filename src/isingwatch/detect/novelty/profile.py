"""A streaming left matrix profile of each column, over what is usual for that column.

See Yeh et al., "Matrix Profile I" (ICDM 2016), and for DAMP, Lu et al., "Matrix Profile XXIV" (KDD 2022).
"""

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Json, Values
from isingwatch.detect.novelty.columns import COLUMN, SPARE_ROWS, Design, measure, read
from isingwatch.detect.novelty.search import ALL_PRESENT, BLOCK, LONG

_FIELDS = COLUMN.names or ()


class Profile:
    """A column's novelty is `log(short) + log(long)`: its two distances, each in `floor` usual distances and
    at least 1."""

    def __init__(self, columns: int, design: Design) -> None:
        self._design, self._fields = design, tuple(design)
        self._kept = design.library + design.hold + design.every + LONG
        self.rows = 0
        self._put_off: list[Floats] = []
        """Single rows that are not scored. Reading them together costs as much as one alone."""
        self._columns = np.zeros(columns, COLUMN)
        # The zeros before a column's first reading stand for that reading, so every subsequence is whole.
        self._columns["stop"], self._columns["resolution"] = LONG, np.inf
        self._series = np.zeros((columns, self._kept + SPARE_ROWS), np.float32)
        self._samples = np.zeros((columns, 2, design.most_samples), np.float32)
        self._work = np.empty(max(BLOCK, design.most_samples), np.float32)
        self.scored = np.zeros(columns)
        """Each column's novelty on the row at which `until_novel` stopped."""

    def count(self, rows: int) -> None:
        """So many rows pass unread."""
        self._catch_up()
        self.rows += rows

    def scores(self, values: Values) -> Floats:
        """Read rows. Row x column: the novelty on those of them that are scored."""
        every = self._design.every
        count = (self.rows % every + len(values)) // every
        novelty = np.empty((count + 1, len(self._columns)))
        self._read(values, novelty, False)
        return novelty[:count]

    def until_novel(self, values: Values) -> tuple[int, float]:
        """Read rows, up to the first scored one with any novelty. Returns how many, and that total or 0."""
        if len(values) == 1 and (self.rows + 1) % self._design.every:
            self._put_off.append(np.array(values, float))
            self.rows += 1
            return 1, 0.0
        return self._read(values, self.scored[None], True)

    def _catch_up(self) -> None:
        if self._put_off:
            rows, self._put_off = np.concatenate(self._put_off), []
            self.rows -= len(rows)
            self._read(rows, self.scored[None], True)

    def _read(self, values: Values, novelty: Floats, stops: bool) -> tuple[int, float]:
        self._catch_up()
        rows = np.ascontiguousarray(values, float)
        found = read(
            rows,
            self.rows,
            self._fields,
            self._columns,
            self._series,
            self._samples,
            novelty,
            stops,
            self._work,
        )
        self.rows += found[0]
        return found

    def latest(self, readings: int = ALL_PRESENT) -> Floats:
        """Each column's novelty on the last row that was read. Bit `k` says whether to count the reading `k`
        rows back."""
        self._catch_up()
        novelty, columns = np.empty(len(self._columns)), self._columns.copy()
        columns["present"] &= readings
        measure(self._fields, columns, self._series, novelty)
        return novelty

    def renew(self, columns: int, fresh: list[int]) -> Integers:
        """Go on with so many columns, and forget all about the `fresh` ones. Returns the others."""
        self._catch_up()
        new = Profile(columns, self._design)
        kept = np.setdiff1d(np.arange(min(columns, len(self._columns))), fresh)
        for name in "_columns", "_series", "_samples":
            getattr(new, name)[kept] = getattr(self, name)[kept]
            setattr(self, name, getattr(new, name))
        self.scored = new.scored
        return kept

    def state(self) -> Json:
        self._catch_up()
        columns = self._columns.copy()
        stops = columns["stop"].tolist()
        columns["stop"] = np.minimum(np.minimum(columns["count"] + LONG, stops), self._kept)
        series = np.zeros((len(columns), columns["stop"].max(initial=0)), np.float32)
        for out, own, stop, kept in zip(series, self._series, stops, columns["stop"].tolist(), strict=True):
            out[:kept] = own[stop - kept : stop]
        samples = self._samples[:, :, : columns["samples"].max(initial=0)].copy()
        fields = {name: columns[name].copy() for name in _FIELDS}
        return {"rows": self.rows, "columns": fields, "series": series, "samples": samples}

    def restore(self, state: Json) -> None:
        self.rows, series, samples = state["rows"], state["series"], state["samples"]
        for name in _FIELDS:
            self._columns[name] = state["columns"][name]
        self._series[:, : series.shape[1]], self._samples[:, :, : samples.shape[2]] = series, samples
