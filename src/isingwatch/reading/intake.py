"""The door through which every row enters a monitor."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress
from typing import Any, NamedTuple, TypedDict

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Json, Values
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.reading.cells import is_missing, listed, quoted
from isingwatch.reading.clock import Clock, date_orders
from isingwatch.reading.frames import as_table
from isingwatch.reading.roles import INDEX, Roles, assign_roles, is_among, time_column
from isingwatch.reading.signals import TextColumn, Vocabulary, categories_of, code_values, recode
from isingwatch.reading.table import HEADER, NUMERIC, Column, Faults, Table

_MOST_STRANGERS = 1000


class Batch(NamedTuple):
    values: Values
    """Rows x signals. It may be the caller's own array, so it must not be altered."""
    times: Column | None
    intake: "Intake"
    """The intake after these rows."""


class Reference(TypedDict):
    """How the rows that are known to be good were read. The watched ones must be read alike."""

    names: list[Node]
    words: list[Any]
    """For each node, the items of its vocabulary."""
    coded: list[bool]
    ignored: list[Node]
    """Of the names to ignore, those that it had. The watched table need not have them."""
    rows: int
    checksum: int


class IntakeState(TypedDict):
    rows: int
    has_numbers: Flags
    strangers: list[str]
    roles: Json | None
    clock: Json | None
    words: list[Any]


class Intake:
    """Reads tables as rows of one stream. It never changes: `read` returns its successor."""

    def __init__(
        self,
        settings: Settings,
        needed: Sequence[Node] | None = None,
        all_nodes: Sequence[Node] | None = None,
        *,
        keep_counts: bool = False,
        most_categories: int = 2,
        reference: Reference | None = None,
    ) -> None:
        """With `needed`, a count of events is read as whether there was any, unless `keep_counts`."""
        self._reference, self._most_categories = reference, most_categories
        self._keep_counts = keep_counts or needed is None
        self._settings = settings
        self._needed = needed
        self._all_nodes = all_nodes or needed or ()
        self._codes = code_values(settings)
        self._rows = 0
        self._roles: Roles | None = None
        self._clock: Clock | None = None
        self._words: dict[int, Vocabulary] = {}
        vocabularies = enumerate(reference["words"] if reference else ())
        self.categories = {node: categories_of(dict(words)) for node, words in vocabularies if words}
        """For each node that holds words, the one that each of its values stands for."""
        self._has_numbers: Flags = np.zeros(0, bool)
        self._strangers: tuple[str, ...] = ()
        """Columns that came too late to be watched, so that a live stream speaks of each only once."""
        self._plain_width: int | None = None
        """A numeric array of this width has nothing to select, recode or learn from."""

    @property
    def names(self) -> tuple[Node, ...] | None:
        return None if self._roles is None else self._roles.names

    @property
    def _owner(self) -> str:
        return "the model" if self._reference is None else "the reference"

    def unwatched(self) -> list[str]:
        roles = self._roles
        if roles is None or self._reference is None:
            return []
        names = [roles.columns[position] for position, why in roles.left_out if why.endswith(self._owner)]
        return [f"{list_names(names)} (not in the reference)"] * bool(names)

    def as_reference(self, ignored: list[Node], checksum: int) -> Reference:
        assert self._roles is not None
        positions = [source[0] for source in self._roles.sources]
        return Reference(
            names=list(self._roles.names),
            words=_nested(list, [list(self._words.get(position, {}).items()) for position in positions]),
            coded=[position in self._roles.coded for position in positions],
            ignored=ignored,
            rows=self._rows,
            checksum=checksum,
        )

    def read(self, table: Any) -> Batch:
        successor = object.__new__(Intake)
        successor.__dict__ = self.__dict__.copy()
        if type(table) is np.ndarray and 0 < table.ndim <= 2 and table.shape[-1] == self._plain_width:
            kind = table.dtype.kind
            if kind in "biu" or (kind == "f" and not np.count_nonzero(np.isinf(table))):
                values = table if table.ndim == 2 else table[None]
                successor._rows += len(values)
                return Batch(values, None, successor)
        table = as_table(table, self._rows)
        if not len(table):
            return Batch(np.empty((0, len(self.names or ()))), None, self)
        return Batch(*successor._take(table), successor)

    def _take(self, table: Table) -> tuple[Values, Column | None]:
        """Only ever called on a successor that nobody else has seen yet."""
        faults = Faults(table, self._rows)
        if self._roles is None:
            self._start(_with_awaited(table, self._needed or (), self._owner, faults))
        assert self._roles is not None
        columns = self._aligned(table, self._roles, faults)
        blind = bool(self._codes) and not self._has_numbers.any()
        values = self._signals(columns, self._roles, faults)
        if blind:
            self._check_codes_occur(values, faults)
        if table.counts and not self._keep_counts:
            values = np.minimum(values, 1)
        times = self._read_times(replace(table, columns=columns), self._roles, faults)
        faults.settle()
        self._rows += len(table)
        self._find_shortcut()
        return values, times

    def _read_times(self, table: Table, roles: Roles, faults: Faults) -> Column | None:
        if self._clock is None or roles.time is None or (roles.time == INDEX and table.index is None):
            return None
        times, self._clock = self._clock.read(time_column(table, roles.time, dict(roles.left_out)), faults)
        return times

    def _start(self, table: Table) -> None:
        settings, reference = self._settings, self._reference
        if reference is not None:
            ignore = [
                name for name in settings.ignore if name not in reference["ignored"] or is_among(name, table)
            ]
            settings = replace(settings, ignore=ignore)
        roles = assign_roles(table, settings, self._needed, self._all_nodes, self._owner)
        if reference is not None:
            positions = [source[0] for source in roles.sources]
            roles = replace(roles, coded=tuple(compress(positions, reference["coded"])))
            self._learn(
                dict(zip(positions, map(dict, _nested(tuple, reference["words"])), strict=True)), roles
            )
        self._roles = roles = roles if self._most_categories > 2 else replace(roles, coded=())
        self._has_numbers = np.zeros(len(roles.columns), bool)
        if roles.time is not None:
            name = table.index_name if roles.time == INDEX else roles.columns[roles.time]
            called = "the index" if name is None else f"column {quoted(name)}"
            if name == HEADER and table.index_is_time:
                called = HEADER
            self._clock = Clock(called, date_orders(table.day_first))

    def _learn(self, words: dict[int, Vocabulary], roles: Roles) -> None:
        self._words = {position: own for position, own in (self._words | words).items() if own}
        sources = enumerate(source[0] for source in roles.sources)
        self.categories = {
            node: categories_of(self._words[own]) for node, own in sources if own in self._words
        }

    def _find_shortcut(self) -> None:
        roles = self._roles
        if roles is None or self._codes or self._words or roles.coded:
            self._plain_width = None
        elif roles.sources == tuple((position,) for position in range(len(roles.columns))):
            # A column that has had no value yet must be seen to get its first.
            self._plain_width = len(roles.columns) if self._has_numbers.all() else None

    def _aligned(self, table: Table, roles: Roles, faults: Faults) -> Sequence[Column] | Column:
        """The table's columns in the order of the stream's first row."""
        width = len(table.columns)
        by_position = table.names is None or (not roles.named and not table.sparse)
        if table.names == roles.columns or (by_position and width == len(roles.columns)):
            return table.columns
        place = table.place(0, self._rows)
        if by_position:
            if width != len(roles.names) or (not roles.named and self._needed is None):
                raise InputError(f"{place} has {width} values, where earlier rows have {len(roles.columns)}")
            labels = [roles.columns[source[0]] for source in roles.sources]
        else:
            labels = list(table.labels)
        given = {str(name): column for name, column in zip(labels, table.columns, strict=True)}
        absent = [roles.columns[source[0]] for source in roles.sources]
        absent = [name for name in absent if str(name) not in given]
        if absent and not table.sparse:
            raise InputError(f"{place} lacks the column {listed(absent)}, which earlier rows have")
        known = {str(name) for name in (*roles.columns, *self._settings.ignore, *self._strangers)}
        for name, column in given.items():
            if name in known or self._needed is not None:
                continue
            arrived = [
                cell > 0 if table.counts else not (table.sparse and is_missing(cell)) for cell in column
            ]
            if any(arrived):
                text = f"column {quoted(name)} was not in the first rows"
                faults.add(arrived.index(True), text, outcome="it is not watched")
                self._strangers = (*self._strangers[-_MOST_STRANGERS:], name)
        blank = table.blank()
        return [given.get(str(name), blank) for name in roles.columns]

    def _signals(self, columns: Sequence[Column] | Column, roles: Roles, faults: Faults) -> Values:
        positions = [position for source in roles.sources for position in source]
        self._has_numbers = self._has_numbers.copy()
        if (
            isinstance(columns, np.ndarray)
            and columns.dtype.kind in NUMERIC
            and not (self._words or roles.coded)
        ):
            values = columns.T if positions == list(range(len(columns))) else columns.T[:, positions]
            values = recode(values, self._codes) if self._codes else values
        else:
            read = [self._numbers(columns[position], position, roles, faults) for position in positions]
            values = np.ascontiguousarray(np.array(read).T)
        unsure = np.flatnonzero(~self._has_numbers[positions]).tolist()
        unsure = [column for column in unsure if positions[column] not in self._words]
        if unsure:
            self._has_numbers[np.array(positions)[unsure]] = _have_values(values, unsure)
        if values.dtype.kind == "f" and np.isinf(values).any():
            for row, column in np.argwhere(np.isinf(values)):
                if not faults.add(int(row), f"column {quoted(roles.columns[positions[column]])} is infinite"):
                    break
            values = np.where(np.isinf(values), np.nan, values)
        return values if len(positions) == len(roles.names) else _merged(values, roles, faults)

    def _numbers(self, column: Column, position: int, roles: Roles, faults: Faults) -> Column:
        if self._codes:
            return recode(column, self._codes)
        coded = position in roles.coded
        if column.dtype.kind in NUMERIC and position not in self._words and not coded:
            return column
        words = self._words.get(position, {})
        text = TextColumn(
            roles.columns[position],
            words,
            faults,
            has_numbers=bool(self._has_numbers[position]),
            most=self._most_categories,
            coded=coded,
        )
        values = text.read(column)
        if text.words != words:
            self._learn({position: text.words}, roles)
        return values

    def _check_codes_occur(self, values: Values, faults: Faults) -> None:
        """Codes that match no cell would leave the monitor blind. The verdict falls on one fixed row."""
        rows = self._settings.training_rows - self._rows
        if 0 < rows <= len(values) and np.isnan(values[:rows]).all():
            text = f"no cell so far holds any of the codes of up and down, {listed(self._codes)}"
            faults.add(rows - 1, text, outcome=None)

    def describe(self) -> list[str]:
        roles = self._roles
        if roles is None:
            return []
        lines = [] if self._clock is None else [f"Rows are labelled by {self._clock.name}."]
        for reason in dict.fromkeys(why for _, why in roles.left_out):
            names = [roles.columns[position] for position, why in roles.left_out if why == reason]
            lines.append(f"Left out ({reason}): {listed(names)}.")
        for source in roles.sources:
            if len(source) > 1:
                lines.append(f"Merged into one node: {listed(roles.columns[p] for p in source)}.")
        if self._codes:
            up, down = (listed(c for c, v in self._codes.items() if v == sign) for sign in (1, -1))
            lines.append(f"Codes: up is {up}; down is {down}; any other is missing.")
        readings: dict[str, list[Node]] = {}
        for position, words in sorted(self._words.items()):
            if len(categories_of(words)) > 2:
                lines.append(
                    f"The categories of {quoted(roles.columns[position])} are {listed(categories_of(words))}."
                )
                continue
            parts = [f"{quoted(word)} as {value:.0f}" for word, (value, _) in sorted(words.items())]
            readings.setdefault(" and ".join(parts), []).append(roles.columns[position])
        return lines + [f"Text is read with {how}: {listed(group)}." for how, group in readings.items()]

    def state(self) -> IntakeState:
        return {
            "rows": self._rows,
            "has_numbers": self._has_numbers.copy(),
            "strangers": list(self._strangers),
            "roles": _nested(list, asdict(self._roles)) if self._roles else None,
            "clock": _nested(list, asdict(self._clock)) if self._clock else None,
            "words": _nested(
                list, [(position, tuple(words.items())) for position, words in sorted(self._words.items())]
            ),
        }

    def restored(self, state: IntakeState) -> "Intake":
        """This intake must have read nothing."""
        intake = copy.copy(self)
        intake._rows = state["rows"]
        intake._roles = Roles(**_nested(tuple, state["roles"])) if state["roles"] else None
        intake._clock = Clock(**_nested(tuple, state["clock"])) if state["clock"] else None
        if intake._roles is not None:
            intake._learn(
                {position: dict(words) for position, words in _nested(tuple, state["words"])}, intake._roles
            )
        intake._has_numbers = np.array(state["has_numbers"], bool)
        intake._strangers = tuple(state["strangers"])
        intake._find_shortcut()
        return intake


def _with_awaited(table: Table, needed: Sequence[Node], owner: str, faults: Faults) -> Table:
    """A live stream of records may name some of a model's nodes only later."""
    present = {str(name) for name in table.labels}
    awaited = [node for node in needed if str(node) not in present]
    if not (table.sparse and faults.tolerated and 0 < len(awaited) < len(needed)):
        return table
    faults.add(0, f"nothing has come yet for {owner}'s {listed(awaited)}", outcome="watching goes on")
    columns = [*table.columns, *(table.blank() for _ in awaited)]
    return replace(table, columns=columns, names=(*table.labels, *awaited))


def _have_values(values: Values, columns: list[int]) -> Flags:
    """The first rows settle almost every column, which spares a large table a copy."""
    found = np.asarray(~np.isnan(values[:64, columns]).all(axis=0))
    for position in np.flatnonzero(~found) if len(values) > 64 else ():
        found[position] = not np.isnan(values[:, columns[position]]).all()
    return found


def _merged(values: Values, roles: Roles, faults: Faults) -> Values:
    """One column for each node, from whichever of its sources has a value."""
    starts = np.cumsum([0, *map(len, roles.sources)])[:-1]
    merged = values[:, starts].astype(np.float64)
    for node, source in enumerate(roles.sources):
        for offset in range(1, len(source)):
            mine, other = merged[:, node], values[:, starts[node] + offset].astype(np.float64)
            clash = np.abs(mine - other) > 0
            merged[:, node] = np.where(clash, np.nan, np.fmax(mine, other))
            text = (
                f"the merged columns {listed(roles.columns[p] for p in source)} have different values "
                "(if some codes mean absent, give --up and --down)"
            )
            for row in np.flatnonzero(clash):
                if not faults.add(int(row), text):
                    break
    return merged


def _nested(kind: Any, value: Any) -> Any:
    """The value with every list or tuple in it made a `kind`: JSON has only lists."""
    if isinstance(value, dict):
        return {name: _nested(kind, item) for name, item in value.items()}
    return kind(_nested(kind, item) for item in value) if isinstance(value, list | tuple) else value
