"""Every figure is worked out again with pandas, from the rows that it is about."""

from itertools import pairwise

import numeric_scenarios as laws
import numpy as np
import pandas as pd
import pytest
from steady_laws import remembered

import isingwatch as iw


def random_table(random):
    """Columns of many kinds and sizes, of which a few change at row 400 in any of many ways."""
    shocks, later = laws.STEADY["added"](random, 800)[:, :7], np.arange(800) >= 400
    for kind in random.choice(7, 2, replace=False):
        own, other = random.choice(7, 2, replace=False)
        source = [shocks[:, other], np.roll(shocks[:, other], 2), shocks[:, other] ** 2 - 1]
        changed = [
            *(0.6 * shocks[:, own] + 0.8 * each for each in source),
            shocks[:, own] + 3,
            shocks[:, own] * 3,
            shocks[:, own] * 0,
            shocks[:, own] + (np.arange(800) - 400) / 30,
        ][kind]
        shocks[later, own] = changed[later]
    table = pd.DataFrame(shocks * 10.0 ** random.integers(-4, 5, 7), columns=list("abcdefg"))
    table["a"] = 50 * np.exp(np.cumsum(shocks[:, 0] - shocks[:, 0].mean()) / 100)
    table["b"] = (100 + shocks[:, 1]).cumsum()
    table["c"] = (shocks[:, 2] > 0.3).astype(float)
    table["slow"] = remembered(random, 800, 0.95, 1)[:, 0]
    table.loc[random.random(800) < 0.05, "g"] = np.nan
    return table


def readings(rows, name):
    """A column as it is, by its steps and, as a price is read, by the steps of its logarithm."""
    own = rows[name]
    return [own, own.diff(), np.log(own.where(own > 0)).diff()]


def recomputed(change, rows, stepped, boundary):
    """The values that one side's figure may have, or None for one that rests on the fitted model."""
    first, *second = (readings(rows, name) for name in change.nodes)
    if change.measure == "spread":
        return [own.std() for own in first[change.nodes[0] in stepped :]]
    if change.kind == "shifted":
        seen = first[0].dropna()
        line = np.polynomial.Polynomial.fit(seen.index, seen, 1)
        plain = {None: [(seen == 1).mean()], "level": [seen.mean(), line(boundary)]}
        return (plain | {"increase": [line.deriv()(0), *(own.mean() for own in first[1:])]}).get(
            change.measure
        )
    if not second or change.measure == "unexplained":
        return None
    if change.measure == "square":
        return [((own - own.mean()) ** 2).corr(other) for own in first for other in second[0]]
    forms = slice(1, None) if change.measure == "steps" else slice(1)
    return [own.shift(change.lag).corr(other) for own in first[forms] for other in second[0][forms]]


def check(changes, regimes, sides):
    """Return how many figures were worked out again."""
    count = 0
    for change in (change for change in changes if change.nodes):
        scale = abs(change.after - change.before)
        if len(change.nodes) == 2 and change.kind != "shifted":
            assert abs(np.diff(np.arctanh(np.clip([change.before, change.after], -0.9999, 0.9999)))) > 0.1
            assert all(rows[name].nunique() > 1 for name in change.nodes for rows in sides)
        for figure, rows in zip((change.before, change.after), sides, strict=True):
            if values := recomputed(change, rows, regimes[0].stepped, sides[1].index[0]):
                # The mean step of a total counts the one into its first row.
                slack = (0.03 if change.measure == "increase" else 0.003) * scale
                assert np.nanmin(np.abs(np.subtract(values, figure))) < slack, change
                count += 1
    return count


def check_matrix(regime, rows, prices):
    rows = rows[list(regime.nodes)].astype(float)
    rows[prices] = np.log(rows[prices])
    rows[list(regime.stepped)] = rows[list(regime.stepped)].diff()
    np.testing.assert_allclose(regime.matrix, rows.corr(), atol=1e-6)


def check_history(table, history):
    sides = pairwise(table[regime.start : regime.stop] for regime in history.regimes)
    return sum(
        check(change.changes + change.runners_up, history.regimes, own)
        for change, own in zip(history.changes, sides, strict=True)
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_figure_of_any_table():
    count = 0
    for seed in range(6):
        table = random_table(np.random.default_rng(seed))
        count += check_history(table, iw.segment(table))
        found, sides = iw.compare(table, ranges=[(0, 390), (410, 800)]), (table[:390], table[410:])
        count += check(found, found.regimes, sides)
        for regime, rows in zip(found.regimes, sides, strict=True):
            is_logged = not np.isclose(regime.signals.values[5, 0], table["a"].diff()[5])
            check_matrix(regime, rows, ["a"] * is_logged)
    assert count > 30


def test_prices_are_all_correlated_by_their_steps(real_data):
    prices = pd.read_csv(real_data / "stocks_20" / "sp500_dataset.csv.gz", index_col=0, parse_dates=True)
    found = iw.compare(prices, ranges=[("2019-01-01", "2020-02-01"), ("2020-02-28", "2020-06-01")])
    assert found.before.stepped == tuple(prices)
    check_matrix(found.before, prices["2019-01-01":"2020-01-31"], list(prices))


def test_the_whole_networks_figures():
    table = pd.DataFrame(laws.table(laws.market, np.random.default_rng(0), 2500, 3200))
    table[3] = 1 / table[3]
    (change,) = iw.compare(table, at=2500)
    for figure, rows in ((change.before, table[:2500]), (change.after, table[2500:])):
        assert figure == pytest.approx((np.log(rows).diff().corr().abs().sum().sum() - 20) / 380, abs=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_neurons_that_fall_silent(real_data):
    history = iw.segment(iw.read(real_data / "spikes" / "spikes.csv.gz", events=("time_s", "unit"), bin=0.5))
    record = history.records[None]
    assert check_history(pd.DataFrame(record.values, columns=record.names), history) > 20
    assert "increase" not in {told.measure for change in history.changes for told in change.changes}
