"""A model learned from a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import by_name
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, Periods, Settings, Span
from isingwatch.model.baseline import Baseline
from isingwatch.model.chow_liu import fit_forest
from isingwatch.model.ising import Ising
from isingwatch.model.pseudo_likelihood import fit_loopy
from isingwatch.predict.columns.encoder import fit_encoding
from isingwatch.reading.stamps import INSTANT
from isingwatch.timing.pace import Pace
from isingwatch.timing.recording import WholeReader
from isingwatch.timing.rows import Rows, joined

MOST_NODES = 3_000
MOST_CELLS = 100_000_000
_FITS = {"forest": fit_forest, "loopy": fit_loopy}
_DECIMALS = 6


def fit(
    table: Any,
    *,
    structure: str = "forest",
    train: int | Span | None = None,
    time: Node | None = None,
    ignore: Sequence[Node] = (),
    missing: Sequence[float | str] = (),
    up: Sequence[float | str] = (),
    down: Sequence[float | str] = (),
    encode: str | Mapping[Any, str] = "auto",
    period: Periods | None = None,
    every: Span | None = None,
) -> Ising:
    """Fit a model to the first `train` rows of a table, or to all. Columns are read as `watch` reads them.

    `structure` is "forest" (a pruned Chow-Liu forest) or "loopy" (sparse, by pseudo-likelihood).
    The model remembers its rows, so watching with it needs no training and keeps the false-alarm promise.
    """
    if structure not in _FITS:
        raise InputError(f"structure must be one of {', '.join(_FITS)}, not {structure!r}")
    settings = Settings(
        train=train,
        time=time,
        ignore=ignore,
        missing=missing,
        up=up,
        down=down,
        encode=encode,
        period=period,
        every=every,
    )
    rows = _read(table, settings)
    names, pace = rows.naming.names, Pace.of(rows, settings, None) if settings.spans else None
    if not isinstance(settings.encode, str):
        settings = replace(settings, encode=by_name(settings.encode, names))
    spins, encoding = fit_encoding(rows.values, names, pace.in_rows(settings) if pace else settings)
    if settings.up:
        # The splits were learned on recoded values, so later rows must be recoded in the same way.
        codes = {"up": settings.up, "down": settings.down}
        encoding |= {name: [str(code) for code in given] for name, given in codes.items()}
    couplings, fields = _FITS[structure](spins)
    return Ising(
        names,
        {
            (names[first], names[second]): round(value, _DECIMALS)
            for (first, second), value in couplings.items()
        },
        fields.round(_DECIMALS),
        baseline=Baseline(len(spins), spins, encoding),
    )


def _read(table: Any, settings: Settings) -> Rows:
    parts: list[Rows] = []
    count, span, end = 0, microseconds(settings.train), math.nan
    wanted = settings.train if isinstance(settings.train, int) else None
    for _, rows in WholeReader(settings, most_categories=2).rows(table):
        if span and rows.stamps is not None:
            end = np.fmin(end, np.fmin.reduce(rows.stamps[:, INSTANT]) + span)
            is_past = rows.stamps[:, INSTANT] >= end
            wanted = count + int(is_past.argmax()) if is_past.any() else None
        parts.append((rows if wanted is None else rows[: wanted - count]).copy())
        count, columns = count + len(parts[-1]), rows.values.shape[1]
        if columns > MOST_NODES:
            raise InputError(f"a fit takes at most {MOST_NODES:,} columns, and this table has {columns:,}")
        if count * columns > MOST_CELLS:
            raise InputError(
                f"a fit takes at most {MOST_CELLS:,} cells: give train, of at most "
                f"{MOST_CELLS // columns:,} rows"
            )
        if count == wanted:
            break
    if settings.train and count != wanted:
        asked = settings.train if span else f"{settings.train:,}"
        raise InputError(f"the table has {count:,} rows, fewer than train ({asked})")
    if count < FEWEST_TRAINING_ROWS:
        raise InputError(f"a fit needs at least {FEWEST_TRAINING_ROWS} rows, and the table has {count}")
    return joined(parts)
