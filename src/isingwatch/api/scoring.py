"""A score for every row of a table, and what that returns."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Values
from isingwatch.core.errors import InputError
from isingwatch.core.extras import require
from isingwatch.core.scores import ScoredRows
from isingwatch.model.ising import ModelSource
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.dates import ZONED
from isingwatch.reading.files import pieces
from isingwatch.reading.times import compact


class Scores:
    """How unusual each row is, judged from earlier rows only. The fields are those of `ScoredRows`."""

    def __init__(self, parts: Iterable[ScoredRows]) -> None:
        held = [part for part in parts if len(part.rows)]
        if not held:
            raise InputError("no rows have been scored")
        self.names = tuple(dict.fromkeys(name for part in held for name in part.names))
        held = [widened(part, self.names) for part in held]
        self.rows = np.concatenate([part.rows for part in held])
        self.units = _joined([part.units for part in held], held)
        self.times = _joined([plain_times(part.times) for part in held], held)
        self.total = np.concatenate([part.total for part in held])
        self.contributions = np.concatenate([part.contributions for part in held])
        self.expected = np.concatenate([part.expected for part in held])

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Scores of {len(self):,} rows x {len(self.names):,} columns>"

    def scored_rows(self) -> ScoredRows:
        return ScoredRows(*(getattr(self, name) for name in ScoredRows._fields))

    def to_frame(self) -> Any:
        """A pandas frame with the columns of the file that `isingwatch score` writes."""
        require("pandas", "to_frame")
        import pandas

        return pandas.DataFrame(flat_columns(self.scored_rows()))

    def plot(self, unit: Node | None = None) -> Any:
        """A Matplotlib figure of the total and the largest shares. Of a fleet, by default its worst unit."""
        from isingwatch.report.score_figure import plot_scores

        chosen = np.ones(len(self), bool)
        if self.units is not None:
            unit = self.units[np.nan_to_num(self.total).argmax()] if unit is None else unit
            chosen = np.array([str(each) == str(unit) for each in self.units])
        if unit is not None and (self.units is None or not chosen.any()):
            raise InputError(f"there is no unit {unit!r}")
        is_dated = self.times is not None and self.times.dtype.kind in "Mfi"
        places = (cast(Values, self.times) if is_dated else self.rows)[chosen]
        axis = "Time" if is_dated else "Row"
        return plot_scores(places, axis, self.total[chosen], self.contributions[chosen], self.names, unit)


def score(table: Any, model: ModelSource | None = None, **options: Any) -> Scores:
    """Score every row of a table. It takes whatever `Monitor` does."""
    options["score"] = True
    monitor, parts = Monitor(model, **options), []
    for piece in pieces(table, monitor.settings):
        monitor.read(piece, may_undo=False)
        parts.append(monitor.take_scores())
        if monitor.stopped:
            break
    monitor.finish()
    return Scores([*parts, monitor.take_scores()])


def widened(part: ScoredRows, names: Sequence[Node]) -> ScoredRows:
    """With these columns. One that had not yet come has no share, and nothing is expected of it."""
    if part.names == tuple(names):
        return part
    position = {name: place for place, name in enumerate(names)}
    own = [position[name] for name in part.names]
    contributions: Floats = np.outer(0 * part.total, np.ones(len(names)))
    expected = np.full(contributions.shape, np.nan)
    contributions[:, own], expected[:, own] = part.contributions, part.expected
    return part._replace(names=tuple(names), contributions=contributions, expected=expected)


def plain_times(times: Values | None) -> Values | None:
    """Times with zones are turned into UTC, as one array can hold no more than one zone."""
    times = None if times is None else compact(times)
    if times is not None and times.dtype == ZONED:
        return np.asarray(times["wall"] - times["offset"].astype("m8[s]"))
    return times


def flat_columns(part: ScoredRows) -> dict[str, Values]:
    labels = {"unit": part.units, "row": part.rows, "time": plain_times(part.times), "total": part.total}
    columns = {name: column for name, column in labels.items() if column is not None}
    for kind, cells in ("contribution", part.contributions), ("expected", part.expected):
        columns |= {f"{kind}:{name}": column for name, column in zip(part.names, cells.T, strict=True)}
    return columns


def _joined(labels: list[Values | None], parts: list[ScoredRows]) -> Values | None:
    given = [each for each in labels if each is not None]
    if not given:
        return None
    if (
        len(given) == len(labels)
        and len({each.dtype.kind in "iuf" or each.dtype.kind for each in given}) == 1
    ):
        return np.concatenate(given)
    filled = zip(labels, parts, strict=True)
    return np.concatenate(
        [np.full(len(part.rows), None) if each is None else each.astype(object) for each, part in filled]
    )
