"""Every change in a finished table, and what differs between two."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from isingwatch.api.hindsight_results import Comparison, History
from isingwatch.api.minding import changes_that_matter, differences_that_matter
from isingwatch.api.whole_tables import Unit, read_units
from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.files import check_outputs
from isingwatch.core.one_thread import one_thread
from isingwatch.core.settings import DEFAULT_ALPHA, Periods, Settings, Span
from isingwatch.core.words import list_names
from isingwatch.hindsight import comparing, segmenting
from isingwatch.hindsight.choosing import in_conditions, in_ranges
from isingwatch.hindsight.findings import Miss
from isingwatch.hindsight.sides import Sides, join
from isingwatch.reading.files import paths_of
from isingwatch.reading.roles import locate

Result = TypeVar("Result")


def segment(
    table: Any,
    alpha: float = DEFAULT_ALPHA,
    *,
    changes: int | None = None,
    report: str | PathLike[str] | None = None,
    given: Sequence[Node] = (),
    lags: int | None = None,
    period: Periods | None = None,
    by: Node | None = None,
    min_change: float | None = None,
    shifts: bool = True,
    direction: Mapping[Node, str] | str | None = None,
    tolerance: Mapping[Node, float | str] | float | str | None = None,
    exclude: Sequence[Any] = (),
    when: str | None = None,
    settle: int | Span | None = None,
    time: Node | None = None,
    every: Span | None = None,
    ignore: Sequence[Node] = (),
    categorical: Sequence[Node] = (),
    missing: Sequence[float | str] = (),
    up: Sequence[float | str] = (),
    down: Sequence[float | str] = (),
) -> History:
    """Every change in a table, and the regimes between them.

    `alpha` is the chance of reporting any change if there is none. With `changes`, the strongest so many are
    given, each with its p-value, whether or not they pass. The other options are those of `watch`.

    >>> import numpy as np
    >>> table = np.random.default_rng(0).standard_normal((1000, 5))
    >>> table[600:, 3] = 0.6 * table[600:, 3] + 0.8 * table[600:, 1]
    >>> [change.changes[0].nodes for change in segment(table).changes]
    [(1, 3)]
    """
    settings = _settings(locals())
    if changes is not None and (
        not isinstance(changes, Integral) or isinstance(changes, bool) or changes < 1
    ):
        raise InputError(f"changes is how many to give, from 1 up, not {changes!r}")
    inputs = _inputs([table], report)
    units, in_trials, notes = read_units(table, settings)
    if in_trials:
        raise InputError("segment takes a table of rows x columns, not a 3-D array: compare takes trials")

    def look(name: Any) -> segmenting.Segmented:
        record = units[name].trials[0]
        found = segmenting.segment(record, units[name].settings, alpha, name, len(units), changes)
        return changes_that_matter(found, settings, record.names)

    found = _for_each(units, look, notes)
    history = History(
        changes=[change for own in found.values() for change in own.changes],
        regimes=[regime for own in found.values() for regime in own.regimes],
        alpha=alpha,
        notes=notes + _notes({name: own.notes for name, own in found.items()}),
        misses=_misses(found),
        records={name: units[name].trials[0] for name in found},
        inputs=inputs,
    )
    history._explain_if_empty()
    if report is not None:
        history.report(report)
    return history


def compare(
    before: Any,
    after: Any = None,
    alpha: float = DEFAULT_ALPHA,
    *,
    at: Any = None,
    ranges: Sequence[Any] | None = None,
    condition: Node | Sequence[Any] | None = None,
    trial: Node | None = None,
    report: str | PathLike[str] | None = None,
    given: Sequence[Node] = (),
    lags: int | None = None,
    period: Periods | None = None,
    by: Node | None = None,
    min_change: float | None = None,
    shifts: bool = True,
    direction: Mapping[Node, str] | str | None = None,
    tolerance: Mapping[Node, float | str] | float | str | None = None,
    exclude: Sequence[Any] = (),
    when: str | None = None,
    settle: int | Span | None = None,
    time: Node | None = None,
    every: Span | None = None,
    ignore: Sequence[Node] = (),
    categorical: Sequence[Node] = (),
    missing: Sequence[float | str] = (),
    up: Sequence[float | str] = (),
    down: Sequence[float | str] = (),
) -> Comparison:
    """What differs between two tables, or between two parts of one, the strongest first.

    One table is parted `at` a time or row, into two `ranges` of (start, stop), or by a `condition`: a column
    that has two values, or (column, one value, another). With a `trial` column, or arrays of trial x row x
    column, trials are the independent units. `alpha` is the chance of reporting anything if nothing differs.
    The other options are those of `watch`.

    >>> import numpy as np
    >>> table = np.random.default_rng(0).standard_normal((1000, 5))
    >>> table[600:, 2] += 1
    >>> [(change.nodes, change.kind) for change in compare(table, at=600)]
    [((2,), 'shifted')]
    """
    settings = _settings(locals())
    if sum(way is not None for way in (after, at, ranges, condition)) != 1:
        raise InputError("give a second table or, to part one table, one of at, ranges and condition")
    named: Sequence[Any] = condition if isinstance(condition, list | tuple) else [condition]
    column, *wanted = named
    if column is not None:
        settings = replace(settings, categorical=[*settings.categorical, column])
    tables = [before] if after is None else [before, after]
    inputs = _inputs(tables, report)
    reads = [read_units(table, settings, trial) for table in tables]
    if reads[0].in_trials != reads[-1].in_trials:
        raise InputError("give trials on both sides, or on neither")
    notes = list(dict.fromkeys(note for read in reads for note in read.notes))
    names = list(dict.fromkeys(name for read in reads for name in read.units))
    labels, sides, used = _labels(tables), dict[Any, Sides](), dict[Any, Settings]()

    def look(name: Any) -> comparing.Compared:
        if not all(name in read.units for read in reads):
            raise InputError("it is on one side only")
        units: list[Unit] = [read.units[name] for read in reads]
        own = max(units, key=lambda unit: sum(map(len, unit.trials))).settings
        parts = [record for unit in units for record in unit.trials]
        record, owners, left_out = join(parts, own, as_trials=reads[0].in_trials)
        if after is not None:
            chosen = [owners < len(units[0].trials), owners >= len(units[0].trials)]
        elif column is not None:
            place = locate(column, record.names, "condition")
            chosen, labels[:] = in_conditions(record, place, wanted)
            record = record.without(place)
        else:
            # With trials, the ranges are of each trial's own time.
            chosen = list(
                np.hstack(
                    [
                        in_ranges(part, [(None, at), (at, None)] if ranges is None else ranges)
                        for part in parts
                    ]
                )
            )
        first, second = (np.flatnonzero(side) for side in chosen)
        own_sides = Sides(record, first, second, owners if reads[0].in_trials else None)
        compared = comparing.compare(own_sides, own, alpha, name, len(names))
        compared = differences_that_matter(compared, settings, record.names)
        sides[name], used[name] = own_sides, own
        return compared._replace(notes=left_out + compared.notes)

    found = _for_each(names, look, notes)
    comparison = Comparison(
        (change for own in found.values() for change in own.changes),
        regimes=[regime for own in found.values() for regime in own.regimes],
        alpha=alpha,
        notes=notes + _notes({name: own.notes for name, own in found.items()}),
        misses=_misses(found),
        sides=sides,
        settings=used,
        labels=(labels[0], labels[1]),
        inputs=inputs,
    )
    comparison._explain_if_empty()
    if report is not None:
        comparison.report(report)
    return comparison


def _settings(arguments: Mapping[str, Any]) -> Settings:
    alpha = arguments["alpha"]
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise InputError(f"alpha is a chance, between 0 and 1, not {alpha!r}")
    return Settings(
        **{field.name: arguments[field.name] for field in fields(Settings) if field.name in arguments}
    )


def _inputs(tables: list[Any], report: str | PathLike[str] | None) -> list[Path]:
    inputs = [Path(path) for table in tables for path in paths_of(table)]
    check_outputs({"the report": report}, inputs)
    return inputs


def _for_each(units: Iterable[Any], look: Callable[[Any], Result], notes: list[str]) -> dict[Any, Result]:
    """A unit that cannot be examined gets a note, unless none can."""
    found, refused = {}, dict[str, list[Any]]()
    with one_thread():
        for unit in units:
            try:
                found[unit] = look(unit)
            except InputError as error:
                refused.setdefault(str(error), []).append(unit)
    if not found:
        raise InputError(next(iter(refused)))
    notes += [f"Not examined ({reason}): {list_names(names)}." for reason, names in refused.items()]
    return found


def _misses(found: Mapping[Any, segmenting.Segmented | comparing.Compared]) -> dict[Any, Miss]:
    return {unit: own.miss for unit, own in found.items() if own.miss is not None}


def _notes(by_unit: Mapping[Any, list[str]]) -> list[str]:
    units: dict[str, list[Any]] = {}
    for unit, notes in by_unit.items():
        for note in notes:
            units.setdefault(note, []).append(unit)
    return [
        note if len(own) == len(by_unit) else f"In {list_names(own)}: {note}" for note, own in units.items()
    ]


def _labels(tables: list[Any]) -> list[str]:
    """The files' names, if they tell the sides apart."""
    names = [Path(paths[0]).name for table in tables if (paths := paths_of(table))]
    return names if len(set(names)) == 2 else ["before", "after"]
