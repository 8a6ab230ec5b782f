import numeric_scenarios
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def no_near_misses(monkeypatch):
    """Saying what came closest takes as long as finding nothing."""
    monkeypatch.setattr("isingwatch.hindsight.segmenting._Table.strongest", lambda *_: [])
    monkeypatch.setattr("isingwatch.hindsight.contrast.Contrast.closest", lambda *_: None)
    for module in ("segmenting", "comparing"):
        monkeypatch.setattr(f"isingwatch.hindsight.{module}.sensitivity", lambda *_: None)


@pytest.fixture(scope="session")
def table():
    """Hourly. From row 400, e follows b; from row 800, a reads high."""
    values = numeric_scenarios.STEADY["added"](np.random.default_rng(0), 1200)[:, [0, 1, 2, 5, 10]]
    values[400:, 4] = 0.8 * values[400:, 1] + 0.6 * values[400:, 4]
    values[800:, 0] += 3
    frame = pd.DataFrame(values, columns=list("abcde"))
    frame.insert(0, "time", pd.date_range("2024-01-01", periods=len(frame), freq="h"))
    return frame
