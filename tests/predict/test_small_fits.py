"""The short cuts that a fleet's many small fits take, each beside the long way."""

import numpy as np
import pytest

from isingwatch.predict.columns.splits import NUMERIC, Method, is_one_of
from isingwatch.stats import axes
from isingwatch.stats.series import quantile


def test_narrow_tables_have_the_same_axes(monkeypatch):
    random = np.random.default_rng(0)
    tables = [
        (random.normal(size=(500, 10)) + strength * random.normal(size=(500, 1))).astype(np.float32)
        for strength in np.linspace(0, 0.4, 30)
    ]
    quick = [axes.principal_axes(rows, 10, 1.0, 4) for rows in tables]
    assert {found.shape[1] for found in quick} == {0, 1}
    monkeypatch.setattr(axes, "_NARROW", 0)
    for rows, found in zip(tables, quick, strict=True):
        iterated = axes.principal_axes(rows, 10, 1.0, 4)
        assert iterated.shape == found.shape and (np.abs(np.sum(found * iterated, axis=0)) > 0.99).all()


@pytest.mark.parametrize("rows", [1, 2, 7, 100])
def test_quantiles_are_numpys(rows):
    counts = np.random.default_rng(rows).integers(10, size=(rows, 4))
    np.testing.assert_array_equal(quantile(counts, 0.75), np.quantile(counts, 0.75, axis=0))


def test_methods_are_looked_up_as_by_numpy():
    methods = np.array(list(Method))
    np.testing.assert_array_equal(is_one_of(methods, NUMERIC), np.isin(methods, NUMERIC))
