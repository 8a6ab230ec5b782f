"""The compiled robust figures, against NumPy's on one column at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isingwatch.predict import robust
from isingwatch.predict.candidates import _rounded
from isingwatch.predict.columns.column_types import _rough_ranks
from isingwatch.predict.spurious import _spectra
from isingwatch.stats.series import centred

cells = st.floats(allow_infinity=False) | st.sampled_from([0.0, 1.0, np.nextafter(1, 2), np.nan])


def nearest(values, share):
    return np.quantile(values[values == values], share, method="nearest")


@given(st.lists(cells, max_size=70), st.floats(0, 1))
def test_a_quantile_is_that_of_a_sort(values, share):
    ordered = np.sort([value for value in values if value == value])
    expected = ordered[round(share * (len(ordered) - 1))] if len(ordered) else np.nan
    np.testing.assert_equal(robust.quantiles(np.array(values)[:, None], [share]).item(), expected)


@pytest.fixture
def table():
    """Normal, heavy-tailed, coarse, seldom moving and constant columns, with gaps and wild cells."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((3, 701))
    columns = [noise[0], rng.standard_cauchy(701), np.rint(noise[1]), noise[2] > 2.2, np.full(701, 3)]
    table = np.column_stack(columns)
    table[::140, :3] += 100
    return np.where(rng.random(table.shape) < 0.2, np.nan, table)


def huber(sizes):
    wild = 3 * nearest(sizes, 0.98) or np.inf
    least = 0.3 * np.sqrt(np.nanmean(sizes.clip(max=wild) ** 2))
    spread = max(nearest(sizes, 0.8) / 1.28, least)
    for _ in range(3):
        spread = max(np.sqrt(np.nanmean(sizes.clip(max=min(3 * spread, wild)) ** 2) / 0.995), least)
    return spread


def test_centres_and_spreads_are_hubers(table):
    for column, centre, spread in zip(table.T, robust.centres(table), robust.spreads(table), strict=True):
        off = column - nearest(column, 0.5)
        reach = 3 * huber(np.abs(off)) * (nearest(np.abs(off), 0.98) > 0)
        assert centre == pytest.approx(nearest(column, 0.5) + np.nanmean(off.clip(-reach, reach)))
        assert spread == pytest.approx(huber(np.abs(column)))


def test_a_spike_is_far_from_both_neighbours_or_from_the_median_in_place_of_one(table):
    for column, found in zip(table.T, robust.spikes(table).T, strict=True):
        limit, padded = 3 * nearest(np.abs(np.diff(column)), 0.98), np.pad(column, 1, constant_values=np.nan)
        moves = column - np.nan_to_num([padded[:-2], padded[2:]], nan=nearest(column, 0.5))
        expected = (moves.min(axis=0) > limit) | (moves.max(axis=0) < -limit)
        np.testing.assert_array_equal(found, expected & (limit > 0))
    assert robust.spikes(table)[:, 0].sum() >= 4


def test_series_are_centred_rounded_and_analysed_as_by_numpy(table):
    series = table.T[:4, :600]
    plain = np.nan_to_num(series - np.nanmean(series, axis=1, keepdims=True))
    np.testing.assert_allclose(centred(series), plain, atol=1e-4)
    rounded, scales = _rounded(series)
    np.testing.assert_allclose(rounded, 127 * plain / np.abs(plain).max(axis=1, keepdims=True), atol=0.501)
    np.testing.assert_allclose(np.linalg.norm(rounded, axis=1) * scales, 1, rtol=1e-5)
    powers = np.abs(np.fft.rfft(plain)) ** 2
    np.testing.assert_allclose(_spectra(series), powers / powers.sum(axis=1, keepdims=True), atol=1e-6)


def test_rough_ranks_count_the_quantiles_that_a_value_passes():
    series = np.rint(3 * np.random.default_rng(0).standard_normal((2, 256)))
    cuts = np.sort(series)[:, 8::16, None]
    expected = (series[:, None] >= cuts[:, ::2]).sum(axis=1) + (series[:, None] > cuts[:, 1::2]).sum(axis=1)
    np.testing.assert_array_equal(_rough_ranks(series, np.array([256, 256])), expected)


def test_quantiles_pass_over_infinite_cells():
    table = np.array([[2, far, 1, far, far, 3, far] for far in (np.inf, -np.inf)]).T
    assert robust.quantiles(table, [0, 0.5, 1]).T.tolist() == [[1, 2, 3]] * 2


def test_a_series_of_an_awkward_length_is_analysed_with_zeros_after_it():
    series = np.random.default_rng(0).standard_normal((2, 601))
    powers = np.abs(np.fft.rfft(series - series.mean(axis=1, keepdims=True), 625)) ** 2
    np.testing.assert_allclose(_spectra(series), powers / powers.sum(axis=1, keepdims=True), atol=1e-6)
