from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.core.settings import Settings
from isingwatch.reading.dates import label
from isingwatch.reading.files import pieces
from isingwatch.reading.intake import Intake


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


@pytest.fixture(scope="session")
def stream():
    """Five signals in which b follows a, then d follows c, and so on by turns, with its alarms."""
    values = np.random.default_rng(3).choice([-1, 1], (2400, 5))
    for turn, start in enumerate(range(600, 2400, 600)):
        values[start : start + 600, turn % 2 * 2 + 1] = values[start : start + 600, turn % 2 * 2]
    table = pd.DataFrame(values, columns=list("abcde"))
    table.insert(0, "time", pd.date_range("2024-01-01", periods=len(table), freq="h"))
    alarms = [alarm.to_dict() for alarm in iw.watch(table, train=300)]
    assert len(alarms) >= 3
    lines = table.to_csv(index=False).splitlines(keepends=True)
    return SimpleNamespace(table=table, lines=lines, alarms=alarms, options=("--train", "300", "--json"))


@pytest.fixture
def stream_file(stream, tmp_path):
    path = tmp_path / "stream.csv"
    path.write_text("".join(stream.lines))
    return path
