"""A model learned from a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Values
from isingwatch.core.errors import InputError
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, Settings
from isingwatch.learned.columns.encoder import fit_encoding
from isingwatch.model.baseline import Baseline
from isingwatch.model.chow_liu import fit_forest
from isingwatch.model.ising import Ising
from isingwatch.model.pseudo_likelihood import fit_loopy
from isingwatch.reading.files import pieces
from isingwatch.reading.intake import Intake

MOST_NODES = 3_000
MOST_CELLS = 100_000_000
_FITS = {"forest": fit_forest, "loopy": fit_loopy}
_DECIMALS = 6


def fit(
    table: Any,
    *,
    structure: str = "forest",
    train: int | None = None,
    time: Node | None = None,
    ignore: Sequence[Node] = (),
    up: Sequence[float | str] = (),
    down: Sequence[float | str] = (),
    encode: str | Mapping[Any, str] = "auto",
    period: int | None = None,
) -> Ising:
    """Fit a model to the first `train` rows of a table, or to all. Columns are read as `watch` reads them.

    `structure` is "forest" (a pruned Chow-Liu forest) or "loopy" (sparse, by pseudo-likelihood).
    The model remembers its rows, so watching with it needs no training and keeps the false-alarm promise.
    """
    if structure not in _FITS:
        raise InputError(f"structure must be one of {', '.join(_FITS)}, not {structure!r}")
    settings = Settings(train=train, time=time, ignore=ignore, up=up, down=down, encode=encode, period=period)
    names, values = _read(table, settings, train)
    spins, encoding = fit_encoding(values, names, settings)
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


def _read(table: Any, settings: Settings, train: int | None) -> tuple[Sequence[Node], Values]:
    intake = Intake(settings)
    blocks, rows = [], 0
    for piece in pieces(table, settings):
        values, intake = intake.read(piece)[:2]
        values = values if train is None else values[: train - rows]
        rows += len(values)
        if values.shape[1] > MOST_NODES:
            raise InputError(
                f"a fit takes at most {MOST_NODES:,} columns, and this table has {values.shape[1]:,}"
            )
        if rows * values.shape[1] > MOST_CELLS:
            raise InputError(
                f"a fit takes at most {MOST_CELLS:,} cells: give train, of at most "
                f"{MOST_CELLS // values.shape[1]:,} rows"
            )
        if len(values):
            blocks.append(np.array(values))
        if rows == train:
            break
    if train and rows < train:
        raise InputError(f"the table has {rows:,} rows, fewer than train ({train:,})")
    if rows < FEWEST_TRAINING_ROWS or intake.names is None:
        raise InputError(f"a fit needs at least {FEWEST_TRAINING_ROWS} rows, and the table has {rows}")
    return intake.names, np.concatenate(blocks)
