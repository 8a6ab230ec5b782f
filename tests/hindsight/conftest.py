import numeric_scenarios
import numpy as np
import pandas as pd
import pytest
from reading.conftest import command

__all__ = ["command"]


@pytest.fixture(scope="session")
def table():
    """Hourly. From row 400, e follows b; from row 800, a reads high."""
    values = numeric_scenarios.STEADY["added"](np.random.default_rng(0), 1200)[:, [0, 1, 2, 5, 10]]
    values[400:, 4] = 0.8 * values[400:, 1] + 0.6 * values[400:, 4]
    values[800:, 0] += 3
    frame = pd.DataFrame(values, columns=list("abcde"))
    frame.insert(0, "time", pd.date_range("2024-01-01", periods=len(frame), freq="h"))
    return frame
