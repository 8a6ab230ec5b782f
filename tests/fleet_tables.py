"""Fleets of like machines, each about levels of its own."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def machine(seed, rows, *, shift=None, start=0):
    """Hourly rows with some memory. From row `shift` on, b is higher by four."""
    random = np.random.default_rng(seed)
    values = lfilter([1], [1, -0.5], random.normal(size=(rows + 20, 4)), axis=0)[20:]
    values += 10 * random.normal(size=4)
    if shift is not None:
        values[shift:, 1] += 4
    times = pd.Timestamp("2025-01-06") + pd.to_timedelta(start + np.arange(rows), "h")
    return pd.DataFrame(values.round(4), columns=list("abcd")).assign(time=times)


def fleet(seed, units, rows, *, first=0, shifts=None):
    """`shifts` gives the row of each unit that has one."""
    machines = (
        machine([seed, unit], rows, shift=(shifts or {}).get(unit)).assign(unit=unit)
        for unit in range(first, first + units)
    )
    return pd.concat(machines).sort_values("time", kind="stable", ignore_index=True)
