import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def plant():
    """A row a minute from four steady sensors."""
    values = np.random.default_rng(0).normal(100, 1, (1500, 4))
    times = pd.date_range("2025-03-03", periods=len(values), freq="min", name="time")
    return pd.DataFrame(values, times, ["pump_flow", "pump_heat", "fan", "tank"])
