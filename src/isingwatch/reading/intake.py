"""The door through which every row enters a monitor."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress
from typing import Any, NamedTuple, TypedDict

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Flags, Floats, Json, Values
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import names_chosen, spelled_out
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.reading.cells import PLAIN_NUMBERS, is_missing, listed, quoted
from isingwatch.reading.clock import Clock
from isingwatch.reading.condition import clauses_of, truths, unread
from isingwatch.reading.frames import as_numbers, as_table
from isingwatch.reading.missing import Missing
from isingwatch.reading.orders import TWO_WAYS, find_orders, keys_of
from isingwatch.reading.roles import (
    INDEX,
    Roles,
    assign_roles,
    ignoring,
    is_among,
    time_column,
    with_arrivals,
)
from isingwatch.reading.signals import Vocabulary, categories_of
from isingwatch.reading.stacking import check_not_stacked
from isingwatch.reading.stamps import INSTANT, Scale
from isingwatch.reading.table import HEADER, NUMERIC, Column, Faults, Table
from isingwatch.reading.values import ValueReader


class Batch(NamedTuple):
    values: Values
    """Rows x signals. It may be the caller's own array, so it must not be altered."""
    intake: "Intake"
    """The intake after these rows."""
    times: Column | None = None
    stamps: Floats | None = None
    units: Column | None = None
    """The cells of the column that `by` names."""
    table: Table | None = None
    """As it came, unless it held only plain numbers."""
    notes: Sequence[Note] = ()
    """Of how its cells were read. Their rows count all that the intake was given."""
    truths: Floats | None = None
    """Row x clause of `when`."""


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
    roles: Json | None
    clock: Json | None
    words: list[Any]
    missing: Json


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
        clauses_of(settings.when)
        # A model may have the condition's column for a node.
        self._settings = settings if all_nodes else replace(settings, ignore=unread(settings))
        self._needed = needed
        self._all_nodes = all_nodes or needed or ()
        self._values = ValueReader(settings, most_categories)
        self._last_labels: list[Column] = []
        """For `check_not_stacked`."""
        self.rows = 0
        self._roles: Roles | None = None
        self._clock: Clock | None = None
        vocabularies = zip(reference["names"], reference["words"], strict=True) if reference else ()
        self.words = {name: categories_of(dict(words)) for name, words in vocabularies if words}
        """For each node that holds words, the one that each of its values stands for."""
        self._muted: tuple[int, ...] = ()
        """The positions of nodes that came to be ignored after they were first read."""
        self._plain_width: int | None = None
        """A numeric array of this width has nothing to select, recode or learn from."""

    @property
    def names(self) -> tuple[Node, ...] | None:
        return None if self._roles is None else self._roles.names

    @property
    def columns(self) -> tuple[Node, ...]:
        """All that it has seen, signals or not."""
        return () if self._roles is None else self._roles.columns

    @property
    def clock(self) -> Clock | None:
        return self._clock

    @property
    def scale(self) -> Scale | None:
        """What kind of times its rows have, once one has had any."""
        return None if self._clock is None else self._clock.scale

    @property
    def muted(self) -> list[Node]:
        """The nodes that it no longer reads, as `ignore` has changed."""
        roles = self._roles
        return [] if roles is None else [roles.columns[position] for position in self._muted]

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
            words=_nested(
                list, [list(self._values.words.get(position, {}).items()) for position in positions]
            ),
            coded=[position in self._roles.coded for position in positions],
            ignored=ignored,
            rows=self.rows,
            checksum=checksum,
        )

    def read(self, table: Any) -> Batch:
        successor = object.__new__(Intake)
        successor.__dict__ = self.__dict__.copy()
        successor._values = self._values.successor()
        values = self._plain_values(table)
        if values is not None and values.dtype.kind in NUMERIC and successor._values.passes(values):
            successor.rows += len(values)
            return Batch(values, successor)
        table = as_table(table, self.rows)
        if not len(table):
            return Batch(np.empty((0, len(self.names or ()))), self, table=table)
        return successor._take(table)

    def _plain_values(self, table: Any) -> Values | None:
        """Rows x signals, if it is an array or a record with just the signals, in their order."""
        if type(table) is np.ndarray and 0 < table.ndim <= 2 and table.shape[-1] == self._plain_width:
            return table if table.ndim == 2 else table[None]
        if (
            type(table) is dict
            and len(table) == self._plain_width
            and self._roles
            and tuple(table) == self._roles.columns
        ):
            cells = list(table.values())
            return as_numbers(cells)[None] if PLAIN_NUMBERS.issuperset(map(type, cells)) else None
        return None

    def closing_notes(self) -> list[str]:
        """What there is to say once the input has ended. Refuses a column that has proved mostly text."""
        return self._values.missing.closing_notes(self.rows)

    def _take(self, table: Table) -> Batch:
        """Only ever called on a successor that nobody else has seen yet."""
        faults = Faults(table, self.rows)
        if table.index_name is not None and table.index_name == self._settings.by:
            table = table.with_index_as_column()
        holds = (
            None if self._settings.when is None else truths(self._settings, table, self._named(table), faults)
        )
        if self._roles is None:
            self._start(_with_awaited(table, self._needed or (), self._owner, faults))
        columns, roles = self._aligned(table), self._roles
        assert roles is not None
        words = self._values.words
        values = self._values.read(table, columns, roles, faults)
        if self._values.words is not words:
            self._learn(self._values.words, roles)
        if table.counts and not self._keep_counts:
            values = np.minimum(values, 1)
        times = stamps = None
        if self._clock and roles.time is not None and (roles.time != INDEX or table.index is not None):
            aligned = (
                table if columns is table.columns else replace(table, columns=columns, names=roles.columns)
            )
            cells = time_column(aligned, roles.time, roles.time_parts)
            times, stamps, self._clock = self._clock.read(cells, faults)
            if times.dtype == object and (spans := self._settings.spans):
                for position in np.flatnonzero(np.isnan(stamps[:, INSTANT]) & times.astype(bool)):
                    text = f"{quoted(times[position])} in {self._clock.name} is not read as a time"
                    faults.add(int(position), f"{text}, which {spans[0]} needs", outcome="it labels its row")
            if table.labelling and roles.unit is None:
                self._last_labels = check_not_stacked(
                    aligned, roles, stamps[:, INSTANT], self._last_labels, faults
                )
        faults.settle()
        self.rows += len(table)
        self._find_shortcut()
        units = None if roles.unit is None else columns[roles.unit]
        notes = self._values.notes
        if table.notes or notes:
            notes = sorted(
                [*(Note(faults.first_row, text) for text in table.notes), *notes], key=lambda n: n.row
            )
        return Batch(values, self, times, stamps, units, table, notes, holds)

    def _named(self, table: Table) -> Sequence[Node]:
        """A table without names may follow one that had them."""
        return (
            self.columns if table.names is None and len(table.columns) == len(self.columns) else table.labels
        )

    def _start(self, table: Table) -> None:
        settings, reference = self._settings, self._reference
        if reference is not None:
            names = spelled_out(settings.ignore, [*table.labels, *reference["ignored"]])
            ignore = [name for name in names if name not in reference["ignored"] or is_among(name, table)]
            settings = replace(settings, ignore=ignore)
        roles = assign_roles(table, settings, self._needed, self._all_nodes, self._owner)
        if reference is not None:
            positions = [source[0] for source in roles.sources]
            roles = replace(roles, coded=tuple(compress(positions, reference["coded"])))
            self._learn(
                dict(zip(positions, map(dict, _nested(tuple, reference["words"])), strict=True)), roles
            )
        self._roles = roles = roles if self._most_categories > 2 else replace(roles, coded=())
        self._values.keep(np.zeros(len(roles.columns), bool), roles)
        if roles.time is not None:
            name = table.index_name if roles.time == INDEX else roles.columns[roles.time]
            called = "the index" if name in (None, "") else f"column {quoted(name)}"
            if name == HEADER and table.index_is_time:
                called = HEADER
            self._clock = Clock(called, table.orders)
            # A step is labelled by its start, which cannot be left as it was written.
            first = time_column(table[:1], roles.time, roles.time_parts)
            if settings.every and not find_orders([keys_of(first)], table.orders)[1]:
                raise InputError(f"{quoted(first[0])} in {called} {TWO_WAYS}")

    def _learn(self, words: dict[int, Vocabulary], roles: Roles) -> None:
        self._values.words = words = {position: own for position, own in words.items() if own}
        sources = zip(roles.names, roles.sources, strict=True)
        self.words = {name: categories_of(words[own[0]]) for name, own in sources if own[0] in words}

    def _find_shortcut(self) -> None:
        roles = self._roles
        is_plain = roles and roles.is_plain and not (roles.coded or self._muted or self._settings.when)
        self._plain_width = (
            len(self.names or ()) if is_plain and self._values.takes_numbers_as_they_are else None
        )

    def _aligned(self, table: Table) -> Sequence[Column] | Column:
        """The table's columns in the order of the stream's, which gains those that are new."""
        roles, width = self._roles, len(table.columns)
        assert roles is not None
        by_position = table.names is None or (not roles.named and not table.sparse)
        is_same = table.names == roles.columns or (by_position and width == len(roles.columns))
        if is_same and not self._muted:
            return table.columns
        labels, place = list(table.labels), table.place(0, self.rows)
        if is_same:
            labels = list(roles.columns)
        elif by_position:
            if width != len(roles.names) or (not roles.named and self._needed is None):
                raise InputError(f"{place} has {width} values, where earlier rows have {len(roles.columns)}")
            labels = [roles.columns[source[0]] for source in roles.sources]
        given = {str(name): column for name, column in zip(labels, table.columns, strict=True)}
        absent = [
            s[0] for s in roles.sources if str(roles.columns[s[0]]) not in given and s[0] not in self._muted
        ]
        if absent and not table.sparse and (self._needed is not None or len(absent) == len(roles.names)):
            names = listed(roles.columns[position] for position in absent)
            raise InputError(f"{place} lacks the column {names}, which earlier rows have")
        if self._needed is None and not by_position:
            self._welcome(
                table, given, [position for position in absent if position not in self._values.words]
            )
        blank = table.blank()
        return [
            np.full(len(table), np.nan) if position in self._muted else given.get(str(name), blank)
            for position, name in enumerate(self._roles.columns if self._roles else ())
        ]

    def _welcome(self, table: Table, given: dict[str, Column], absent: list[int]) -> None:
        """Take in the columns that have their first value here."""
        assert self._roles is not None
        known, arrivals = {str(name) for name in self._roles.columns}, []
        if self._settings.ignore and not known.issuperset(given):
            known.update(map(str, names_chosen(self._settings.ignore, table.labels)))
        for position, name in enumerate(table.labels):
            column = table.columns[position]
            if str(name) in known or (not column.any() if table.counts else all(map(is_missing, column))):
                continue
            arrivals.append(position)
            if table.counts:
                # Whether it was counted before its first event must not depend on where the table begins.
                given[str(name)] = np.where(np.logical_or.accumulate(column > 0), column, np.nan)
        if arrivals:
            old = self._roles.columns
            self._roles = with_arrivals(
                self._roles, table, arrivals, [] if table.counts else absent, self._settings
            )
            kept = [
                position < len(old) and old[position] == name
                for position, name in enumerate(self._roles.columns)
            ]
            self._values.keep(np.array(kept), self._roles)

    def describe(self) -> list[str]:
        roles = self._roles
        if roles is None:
            return []
        parts = [roles.columns[position] for position in sorted(roles.time_parts.values())]
        joined = f", with {listed(parts)}" * bool(parts)
        lines = [] if self._clock is None else [f"Rows are labelled by {self._clock.name}{joined}."]
        for reason in dict.fromkeys(why for _, why in roles.left_out if why not in roles.time_parts):
            names = [roles.columns[position] for position, why in roles.left_out if why == reason]
            lines.append(f"Left out ({reason}): {listed(names)}.")
        for source in roles.sources:
            if len(source) > 1:
                lines.append(f"Merged into one node: {listed(roles.columns[p] for p in source)}.")
        return lines + self._values.describe(roles)

    def state(self) -> IntakeState:
        return {
            "rows": self.rows,
            "has_numbers": self._values.has_numbers.copy(),
            "missing": self._values.missing.state(),
            "roles": _nested(list, asdict(self._roles)) if self._roles else None,
            "clock": _nested(list, asdict(self._clock)) if self._clock else None,
            "words": _nested(
                list,
                [(position, tuple(words.items())) for position, words in sorted(self._values.words.items())],
            ),
        }

    def restored(self, state: IntakeState) -> "Intake":
        """This intake must have read nothing."""
        intake = copy.copy(self)
        intake.rows, intake._values = state["rows"], self._values.successor()
        if state["clock"]:
            clock = _nested(tuple, state["clock"])
            intake._clock = Clock(**clock | {"scale": clock["scale"] and Scale(*clock["scale"])})
        if state["roles"]:
            roles, intake._muted = ignoring(
                Roles(**_nested(tuple, state["roles"])), self._settings.ignore, may_grow=self._needed is None
            )
            intake._roles = roles
            intake._learn(
                {position: dict(words) for position, words in _nested(tuple, state["words"])}, roles
            )
            intake._values.has_numbers = np.array(state["has_numbers"], bool)
            intake._values.missing = Missing.restored(state["missing"])
            intake._values.keep(np.ones(len(roles.columns), bool), roles)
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


def _nested(kind: Any, value: Any) -> Any:
    """The value with every list or tuple in it made a `kind`: JSON has only lists."""
    if isinstance(value, dict):
        return {name: _nested(kind, item) for name, item in value.items()}
    return kind(_nested(kind, item) for item in value) if isinstance(value, list | tuple) else value
