from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw


@pytest.fixture(scope="session")
def sensors():
    """Four columns with some memory, on a clock. From row `link` on, b follows a."""

    def sensors(rows, step="5min", *, link=None, daily=0, weekly=0, seed=0, start="2024-01-08", zone=None):
        random = np.random.default_rng(seed)
        values = random.normal(size=(rows, 4))
        if link is not None:
            values[link:, 1] = 0.8 * values[link:, 0] + 0.6 * values[link:, 1]
        values[1:] += 0.4 * values[:-1]
        times = pd.date_range(start, periods=rows, freq=step, tz=zone)
        hours = np.array(times.hour + times.minute / 60 + times.second / 3600)[:, None]
        values += daily * np.tanh(3 * np.sin(2 * np.pi * (hours / 24 + np.arange(4) / 9)))
        values += weekly * np.array(times.day_of_week >= 5)[:, None]
        return pd.DataFrame({"time": times, **dict(zip("abcd", values.T, strict=True))})

    return sensors


@pytest.fixture
def in_pieces(tmp_path):
    """Feeds a monitor pieces of many sizes, and saves and loads it at the rows `saved_at`."""

    def in_pieces(table, saved_at=(), **settings):
        monitor, alarms, notes = iw.Monitor(**settings), [], []
        cuts = np.cumsum(np.random.default_rng(1).choice([1, 1, 2, 7, 150, 400], len(table)))
        cuts = sorted({0, *cuts[cuts < len(table)].tolist(), *saved_at, len(table)})
        for start, stop in pairwise(cuts):
            if start in saved_at:
                monitor.save(tmp_path / "state")
                monitor = iw.Monitor.load(tmp_path / "state")
            alarms += monitor.update(table[start:stop])
            notes += monitor.take_notes()
        return SimpleNamespace(alarms=alarms + monitor.finish(), notes=notes, monitor=monitor)

    return in_pieces
