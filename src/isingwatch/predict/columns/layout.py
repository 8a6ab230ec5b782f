"""Which columns are watched as signs, which by their values, and which only explain others."""

from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Spins
from isingwatch.core.bits import tally
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import chosen
from isingwatch.core.watcher import Context
from isingwatch.predict.columns.encoder import Encoder
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.columns.splits import Method, is_one_of
from isingwatch.reading.roles import locate_all
from isingwatch.stats.correlation import correlations
from isingwatch.stats.pair_tables import is_rare
from isingwatch.stats.series import count_along

_FEWEST_VALUES = 30
_CLEAR = 4.0


class Layout(TypedDict):
    """Each has an entry for every column."""

    usable: Flags
    """It was not silent."""
    signs: Flags
    by_value: Flags
    explaining: Flags
    """It may predict those that are watched by value, as they do each other."""
    categories: Integers


def given_columns(context: Context) -> Flags:
    given = np.zeros(len(context.names), np.bool_)
    given[locate_all(context.settings.given, context.names, "given")] = True
    if given.all():
        raise InputError("given names every column, which leaves none to watch")
    return given


def ignored_columns(context: Context) -> Flags:
    """A resumed run may ignore a column that it has."""
    return chosen(context.settings.ignore, context.names)


def lay_out(context: Context, encoder: Encoder, raw: Floats, spins: Spins, *, signs_only: bool) -> Layout:
    """From the baseline's latest rows."""
    usable, categories, given, methods = (
        ~encoder.silent,
        encoder.category_counts,
        given_columns(context),
        encoder.methods,
    )
    nothing = np.zeros(len(usable), np.bool_)
    if signs_only or not (encoder.numeric | given).any():
        return Layout(
            usable=usable, signs=~given, by_value=nothing, explaining=nothing, categories=categories
        )
    fewest = min(_FEWEST_VALUES, len(raw) // 2 + 1, context.settings.training_rows // 2)
    varies = usable & (count_along((raw == raw).T) >= fewest) & (np.fmax.reduce(raw) > np.fmin.reduce(raw))
    varies &= ~is_one_of(methods, (Method.WAITING, Method.COUNTER)) | given
    is_encoded = ~encoder.numeric & ~is_one_of(methods, (Method.TWO_VALUED, Method.CATEGORY)) & ~given
    by_value = varies & encoder.numeric & ~given
    if (given & varies).any():
        # Coins cannot allow for a given column, so a two-valued one that follows it goes with the numbers.
        causes = Nodes.of(given & varies, categories).values(raw)
        found, rows = correlations(
            causes - causes[np.isnan(causes).argmin(axis=0), np.arange(causes.shape[1])], raw
        )
        by_value |= (
            varies
            & (methods == Method.TWO_VALUED)
            & ~given
            & (np.abs(found) * np.sqrt(rows) > _CLEAR).any(axis=0)
        )
    totals, counts = tally(spins)
    # The coins of rare events see them coincide sooner than products of their values do.
    mostly_one_value = encoder.numeric & (methods == Method.MEDIAN) & is_rare(totals / np.maximum(counts, 1))
    idle = is_one_of(methods, (Method.WAITING, Method.COUNTER))
    signs = ~given & ~idle & (mostly_one_value | ~(encoder.numeric | by_value))
    return Layout(
        usable=usable,
        signs=signs,
        by_value=by_value,
        explaining=varies & ~is_encoded & by_value.any(),
        categories=categories,
    )
