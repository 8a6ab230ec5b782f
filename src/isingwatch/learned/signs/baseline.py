"""The stored spins as the coins see them."""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Integers, Spins
from isingwatch.core.settings import Settings
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.signs.features.memory import Memory
from isingwatch.learned.signs.features.signals import moves

_PHASE_GROUPS, _ROWS_PER_GROUP = 48, 20


@dataclass
class Schedule:
    """Row numbers. The baseline is `origin:fitted_at`."""

    origin: int
    earliest_change: int
    first_start: int
    fitted_at: int
    next_fit: int


def watched_spins(settings: Settings, spins: RowBuffer, start: int, stop: int) -> Spins:
    rows: Spins = spins.rows(start, stop)
    if settings.shifts:
        return rows
    return moves(rows, start, spins.rows(start - 1, start) if start > spins.start else None)


def estimate_memory(settings: Settings, spins: RowBuffer, start: int, stop: int) -> Memory:
    groups = phase_groups(start, stop, settings.period) if settings.period else None
    return Memory.of_spins(watched_spins(settings, spins, start, stop), groups)


def phase_groups(start: int, stop: int, period: int) -> Integers:
    """For each row, its group of neighbouring phases."""
    groups = max(1, min(period, _PHASE_GROUPS, (stop - start) // _ROWS_PER_GROUP))
    return np.arange(start, stop) % period * groups // period
