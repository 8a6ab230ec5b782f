from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from isingwatch.reading.dates import label
from isingwatch.reading.files import pieces
from isingwatch.reading.intake import Intake
from isingwatch.settings import Settings


@pytest.fixture(scope="session")
def take():
    """What a monitor would receive from a table, a path or a source."""

    def take(table, **settings):
        settings = Settings(**settings)
        intake, values, times = Intake(settings), [], []
        for piece in pieces(table, settings):
            batch = intake.read(piece)
            intake = batch.intake
            values.append(batch.values)
            times += [] if batch.times is None else [label(time) for time in batch.times]
        return SimpleNamespace(values=np.concatenate(values), times=times, names=intake.names)

    return take


@pytest.fixture(params=[40, 400], ids=["line-by-line", "bulk"])
def frame(request):
    """A dated table with fractions, thousands, negative numbers and a gap."""
    rows, random = request.param, np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2021-03-01", periods=rows),
            "flow": random.normal(0, 3, rows).round(2),
            "load": random.normal(1200, 700, rows).round(1),
            "open": random.integers(0, 2, rows),
        }
    )
    frame.loc[7, "flow"] = np.nan
    return frame
