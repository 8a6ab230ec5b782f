"""The default monitor's views of every row, from one fit to the whole table."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.errors import InputError
from isingwatch.core.memory import require_memory
from isingwatch.core.settings import Settings
from isingwatch.core.watcher import Context
from isingwatch.core.words import list_names
from isingwatch.core.workers import Workers
from isingwatch.detect.values.model import lags_for
from isingwatch.diagnose.values.hypotheses import Hypothesis
from isingwatch.hindsight.record import Record
from isingwatch.predict import robust
from isingwatch.predict.columns.column_types import has_many_levels, keeps_its_direction, ticks_evenly
from isingwatch.predict.columns.layout import given_columns
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.past import REACH
from isingwatch.predict.viewer import Viewer
from isingwatch.predict.views import Predictor, Roles, View
from isingwatch.stats.correlation import correlation

_FEWEST_VALUES = 20
"""Of a column, unless that is more than two thirds of the rows."""
MOST_NODES = 5000
_PARTS_OF_A_CURVE = [0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98]
_MOST_ON_A_CURVE = 3
_BYTES_PER_CELL = 400
_PRICE_SPAN = 1.1
"""Over a narrower range, a column and its logarithm have the same steps."""
_ROWS_OF_A_PRICE, _MEMORY_OF_STEPS = 100, 0.2
"""Fewer rows cannot show that the autocorrelation of its steps is under this."""
_SLOW, _SHARE_OF_PRICES = 3.0, 1 / 3
_ROWS_A_WALK_SPANS = 60
"""A walk's variance is that of one step times about a sixth of its rows, and seldom under this part."""


class Viewed:
    """Its rows are places on the clock. Its columns are nodes: a column of categories has one for each."""

    def __init__(self, record: Record, settings: Settings) -> None:
        self.settings = settings
        self.context = Context(
            settings, record.names, Workers(), lambda row, text: None, lambda: record.categories
        )
        given = given_columns(self.context)
        self.notes: list[str] = []
        if record.places[-1] + 1 < 2 * (settings.period_rows or 0):
            raise InputError(f"a period of {settings.period_rows:,} rows needs a table of twice as many")
        usable, totals, prices = self._sort_columns(record, given)
        if not (usable & ~given).any():
            raise InputError(" ".join(["no column is left to examine.", *self.notes]))
        counts = np.array([len(record.categories.get(column, ())) for column in range(len(given))])
        self.nodes = nodes = Nodes.of(usable, np.where(counts > 2, counts, 0))
        if len(nodes) > MOST_NODES:
            raise InputError(
                f"at most {MOST_NODES:,} columns can be examined, not {len(nodes):,}: leave some out "
                "(--ignore) or, if the signals are the table's rows, use --transpose"
            )
        self.logged: Flags = prices[nodes.columns]
        """Prices, which are read by their relative steps."""
        self.places = record.places
        require_memory(_BYTES_PER_CELL * (record.places[-1] + 1) * len(nodes), len(nodes))
        raw = self._raw = np.full((record.places[-1] + 1, len(nodes)), np.nan)
        raw[record.places] = nodes.values(record.values)
        raw[:, self.logged] = np.log(raw[:, self.logged])
        lows, highs = np.fmin.reduce(raw), np.fmax.reduce(raw)
        self.two_valued: Flags = ((raw == lows) | (raw == highs) | (raw != raw)).all(axis=0)
        self.ups: Floats = highs
        watched = ~given[nodes.columns]
        self._roles = Roles(watched, ~watched, (totals | prices)[nodes.columns])
        self._fit(raw)
        self.trends: dict[int, Floats] = {}
        """For each node that has one, in the column's units. No view keeps it."""
        self.quantities = self.predictor.quantities(np.vstack([np.full((REACH, len(nodes)), np.nan), raw]))
        """In the columns' own units. Those of totals and prices are their steps."""

    def set_aside(self, offsets: Floats, trends: Mapping[int, Floats]) -> None:
        """Fit again without these steps of the values (row x node, in spreads), which only their view keeps.

        A step in a level would pass for memory, and echo in every other view. So would the `trends`.
        """
        units = self.units
        offsets = offsets * units
        self.trends = {node: line * units[node] for node, line in trends.items()}
        raw = self._raw - np.where(self._roles.stepped, offsets.cumsum(axis=0), offsets)
        for node, line in self.trends.items():
            raw[:, node] -= line
        self._fit(raw)
        self.views[:, View.VALUE] += offsets / self.units

    @property
    def node_names(self) -> list[Node]:
        """A category's is such as "status=idle"."""
        names, words = self.context.names, self.context.categories()
        return [
            f"{names[column]}={words[column][code - 1]}" if code else names[column]
            for column, code in zip(self.nodes.columns.tolist(), self.nodes.codes.tolist(), strict=True)
        ]

    @property
    def units(self) -> Floats:
        """Of each node's values: a spread, in the column's own."""
        return np.asarray(self.predictor.units * self.predictor.spreads[View.VALUE])

    @cached_property
    def values(self) -> Floats:
        """The `quantities`, less any cycle and what the given columns explain. Ask only after `set_aside`."""
        predictor = self.predictor
        if predictor.cycle is None and predictor.given is None:
            return self.quantities
        centres = predictor.centres + predictor.offsets[View.VALUE] * predictor.units
        values = self.views[:, View.VALUE] * self.units + centres
        for node, line in self.trends.items():
            values[:, node] += line
        return np.asarray(values)

    @property
    def walks(self) -> Flags:
        """The nodes whose `values` wander, so that only their steps have a correlation."""
        past, numeric = self.predictor.past, self._roles.watched & ~self.two_valued & ~self._roles.stepped
        walks = numeric & past.steps_alone & past.wanders
        # Beside a walk, a slow column that happens to return is one too: its level would not compare.
        return np.asarray(walks | numeric & past.steps_alone & past.is_slow & (walks | self.logged).any())

    def less_curves(self, story: Hypothesis, values: Floats, rows: Integers | slice = slice(None)) -> Floats:
        """A feature's series on these rows, less what is usual for where its columns are on their curves.

        A relation that bends has other sizes and links at each end, however seldom it goes there.
        """
        if story[:2] == ("level", View.VALUE):
            return values
        seen = values == values
        for node in dict.fromkeys(other for own in story.columns for other in self._curves.get(own, ())):
            if node not in self._parts:
                level = self.views[:, View.VALUE, node]
                self._parts[node] = robust.quantiles(level[:, None], _PARTS_OF_A_CURVE)[:, 0].searchsorted(
                    level
                )
            parts = self._parts[node][rows]
            counts = np.bincount(parts[seen], minlength=len(_PARTS_OF_A_CURVE) + 1)
            values = (
                values - (np.bincount(parts[seen], values[seen], len(counts)) / np.maximum(counts, 1))[parts]
            )
        return values

    def _fit(self, raw: Floats) -> None:
        # A category is not predicted from the others: its siblings would give it away.
        roles = replace(self._roles, watched=self._roles.watched & (self.nodes.codes == 0))
        lags = lags_for(self.settings, raw.shape[1])
        predictor = self.predictor = Predictor(raw, np.arange(len(raw)), roles, lags, self.settings.cycles)
        # The monitor's pace looks only backwards. Here the sizes have laws of their own.
        predictor.roles, predictor.paced = self._roles, predictor.paced[:0]
        self.views = Viewer(predictor).views(raw)
        """Row x view x node. All rows have one fit: fits to other rows would differ where blocks meet."""
        self._curves, self._parts = _curves(predictor), dict[int, Integers]()
        # Until a column's past is known, its predictions are worse than later ones.
        for node in np.flatnonzero(predictor.past.remembers).tolist():
            reach = np.flatnonzero(predictor.past.weights[:, node])[-1] + 1
            rows = np.flatnonzero(raw[:, node] == raw[:, node])
            for start in rows[np.diff(rows, prepend=-2 * REACH) > REACH].tolist():
                self.views[start : start + reach, View.INNOVATION :, node] = np.nan

    def _sort_columns(self, record: Record, given: Flags) -> tuple[Flags, Flags, Flags]:
        """Which can be used, which are running totals, and which are prices."""
        few, constant, clocks, totals, prices = np.zeros((5, len(given)), np.bool_)
        series, fewest = np.ascontiguousarray(record.values.T), min(_FEWEST_VALUES, 2 * len(record) // 3)
        likely = prices.copy()
        is_directed = keeps_its_direction(series) & has_many_levels(series)
        for column, own in enumerate(series):
            cells = own[own == own]
            if len(cells) < fewest:
                few[column] = True
            elif cells.min() == cells.max():
                constant[column] = True
            elif column in record.categories:
                continue
            elif is_directed[column]:
                is_clock = any(ticks_evenly(own, times) for times in (np.arange(len(own)), record.places))
                clocks[column], totals[column] = is_clock and not given[column], not is_clock
            else:
                likely[column], prices[column] = _is_price(cells)
        # One price may stay in a narrow range or swing back and forth, by chance. Its fellows say what it is.
        if _SHARE_OF_PRICES * likely.sum() <= prices.sum() > 0:
            prices = likely
        reasons = {f"under {fewest} values": few, "constant": constant, "row numbers": clocks}
        self.notes += [
            f"Left out ({reason}): {list_names(list(compress(record.names, flags)))}."
            for reason, flags in reasons.items()
            if flags.any()
        ]
        if names := list(compress(record.names, prices)):
            self.notes.append(f"Read by relative steps, as prices are (0.01 is 1%): {list_names(names)}.")
        return ~(few | constant | clocks), totals, prices


def _curves(predictor: Predictor) -> dict[int, list[int]]:
    """For each node that is in a relation which bends: itself, and those that predict it most."""
    sources = predictor.balance.terms["source"]
    members = {
        node: list(dict.fromkeys(own for own in [node, *sources[node].tolist()] if 0 <= own < len(sources)))[
            :_MOST_ON_A_CURVE
        ]
        for node in np.flatnonzero(predictor.past.remembers).tolist()
    }
    bent = {own for node in predictor.bends for own in members.get(node, ())}
    return {node: own for node, own in members.items() if bent.intersection(own)}


def _is_price(cells: Floats) -> tuple[bool, bool]:
    """Whether its logarithm may be a random walk with no noise on top, and whether it plainly is one."""
    if cells.min() <= 0 or len(cells) < _ROWS_OF_A_PRICE:
        return False, False
    logs = np.log(cells)
    steps = np.diff(logs)
    usual = np.abs(steps).mean()
    if np.count_nonzero(steps) < len(steps) / 2 or logs.var() < _SLOW * usual**2:
        return False, False
    tamed = steps.clip(-3 * usual, 3 * usual)
    memory = abs(correlation(tamed[1:], tamed[:-1])[0])
    # A walk roams by its ordinary steps. A column that owes its range to a few jumps has levels.
    roams = (
        cells.max() >= _PRICE_SPAN * cells.min()
        and logs.var() >= usual**2 * len(logs) / _ROWS_A_WALK_SPANS
        and tamed.cumsum().std() >= logs.std() / 2
    )
    return memory < 2 * _MEMORY_OF_STEPS, bool(roams and memory < _MEMORY_OF_STEPS)
