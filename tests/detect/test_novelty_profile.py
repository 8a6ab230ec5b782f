"""The streaming profile against a slow twin, and the rows' scores."""

import numpy as np
import pytest

from isingwatch.detect.novelty.columns import FARTHEST, SHARE_OF_SPREAD, Design
from isingwatch.detect.novelty.profile import Profile
from isingwatch.detect.novelty.scorer import RowScorer, Viewed
from isingwatch.monitor.saving import read_state, write_state
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.viewer import Viewer
from isingwatch.predict.views import Predictor, Roles

SMALL = Design(1, 300, 40, 90, 100, 8, 4, 24, 1.0)


def messy(rows):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((rows, 9))
    table[:, 1] = 1e9 + np.sin(np.arange(rows) / 5) + 0.1 * table[:, 1]
    table[rng.random(rows) < 0.3, 2] = np.nan
    table[:, 3], table[:, 4] = 7, table[:, 4].cumsum() > 0
    table[:333, 5] = table[700:900, 6] = table[1000:1050] = np.nan
    table[:, 7] *= 1e25
    table[[0, 600, 601], 8] = 1e300, np.inf, -1e300
    table[500:650, [0, 1, 2, 3, 5]] += 9
    table[1300:1320, 8] += 9
    return table


def slow_distances(series, present, first, last):
    """Every candidate is compared in full."""
    padded, found = np.array([series[0]] * 32 + series), []
    for length in 8, 32:
        counts = np.array(([False] * 32 + present)[-length:])
        others = np.lib.stride_tricks.sliding_window_view(padded, length)[33 - length :][max(first, 0) : last]
        squares = (others - padded[-length:])[:, counts] ** 2
        found.append(np.sqrt(squares.mean(axis=1).min()) if 2 * counts.sum() >= length else 0)
    return np.array(found)


def slow_spread(values):
    some = sorted(values[:: max(len(values) // 16, 1)])
    return min(np.std(values), 10 * (some[-2] - some[1]) or np.inf)


def slow_novelty(column, design):
    series, present, samples, novelties = [], [], [], []
    library = sample_at = revise_at = spread = 0
    usual = np.zeros(2)
    for row, reading in enumerate(column, 1):
        if np.isfinite(reading) or any(present[-32:]):
            present.append(bool(np.isfinite(reading)))
            series.append(reading if present[-1] else series[-1])
        if row % design.every:
            continue
        steps, ratios = np.abs(np.diff(series)), np.ones(2)
        if len(samples) >= design.fewest_samples and steps.any():
            distances = slow_distances(series, present, library - design.library, library)
            ratios = np.clip(
                distances / np.maximum(usual, steps[steps > 0].min() / 2), design.floor, FARTHEST
            )
            ratios /= design.floor
        novelties.append(np.log(ratios).sum())
        is_at_fault = ratios[1] * design.floor > 3
        age = design.hold if is_at_fault else min(design.delay, (len(series) + 1) // 2)
        library = max(library, len(series) - age)
        is_held = is_at_fault and design.hold > design.delay
        if len(series) >= sample_at and library >= 8 and present[-1] and not is_held:
            sample_at = len(series) + min(len(series) // 32, design.sample_every)
            samples.append(slow_distances(series, present, library - design.probe, library))
            if len(samples) >= revise_at:
                revise_at = len(samples) + min(len(samples), design.most_samples) // 4
                spread = slow_spread(series[:library][-design.library :]) or spread
                kept = samples[len(samples) // 3 :][-design.most_samples :]
                kept = kept[: len(kept) - min(len(samples) // 3, design.delay // design.sample_every)]
                usual = np.sort(kept, axis=0)[-1 - int((1 - 0.9) * len(kept))] + SHARE_OF_SPREAD * spread
    return novelties


@pytest.mark.parametrize("design", [SMALL, SMALL._replace(every=8, floor=1.5, hold=40)])
def test_the_profile_is_that_of_its_slow_twin(design):
    table = messy(1600)[:, :8]
    fast = Profile(8, design).scores(table)
    slow = np.transpose([slow_novelty(column, design) for column in table.T])
    assert (slow > 1).any()
    np.testing.assert_allclose(fast, slow, atol=2e-3)


def test_scores_do_not_depend_on_cuts_or_on_saving(tmp_path):
    table, rng = messy(5000), np.random.default_rng(1)
    whole = RowScorer(9).score(table)[0]
    scorer, parts = RowScorer(9), []
    for part in np.split(table, [1, 2, 2, 9, 335, *np.sort(rng.integers(335, 5000, 12))]):
        parts.append(scorer.score(part)[0])
        write_state(tmp_path / "state", scorer.state())
        scorer = RowScorer(9)
        scorer.restore(read_state(tmp_path / "state"))
    assert np.isfinite(whole).all()
    np.testing.assert_array_equal(np.vstack(parts), whole)


def test_a_wild_first_reading_does_not_blind_its_column():
    column = np.random.default_rng(0).standard_normal((3000, 1))
    column[0], column[2800:] = 1e30, column[2800:] + 10
    assert RowScorer(1).score(column)[0][2850:].min() > 1


def test_a_lasting_fault_stays_high_and_in_its_column():
    table = np.random.default_rng(2).standard_normal((2000, 3))
    table[1000:, 1] += 10
    shares = RowScorer(3).score(table)[0]
    assert shares[1040:, 1].min() > 5 * max(shares[200:1000].max(), shares[200:, [0, 2]].max())


def test_a_switch_that_is_seldom_used_is_not_news():
    rng = np.random.default_rng(3)
    assert RowScorer(5).score(rng.random((3000, 5)) < 0.01)[0].max() < 0.1


def test_the_score_grows_with_wear():
    wear = 8 * np.exp((np.arange(200) - 200) / 40)
    totals = (
        RowScorer(10).score(wear[:, None] + np.random.default_rng(4).standard_normal((200, 10)))[0].sum(1)
    )
    assert (np.diff(totals[100:].reshape(4, -1).mean(axis=1)) > 0).all()


def test_rows_after_a_reference_need_not_follow_on():
    wave = np.sin(np.arange(4200) / 20)[:, None]
    joined, parted = RowScorer(1), RowScorer(1)
    for scorer in joined, parted:
        scorer.score(wave[:4178])
    parted.part()
    assert parted.score(-wave[31:200])[0].max() < 0.1 < joined.score(-wave[31:200])[0].max()


def test_a_renewed_column_starts_afresh_and_the_others_go_on():
    table = messy(1600)
    scorer = RowScorer(2)
    scorer.score(table[:400, :2])
    scorer.renew(3, [0])
    shares = scorer.score(table[400:, :3])[0]
    np.testing.assert_array_equal(shares[:, 1], RowScorer(9).score(table)[0][400:, 1])
    np.testing.assert_array_equal(shares[:, [0, 2]], RowScorer(2).score(table[400:, [0, 2]])[0])


def test_a_cut_link_shows_and_values_are_expected_in_their_own_units():
    rng = np.random.default_rng(5)
    load, noise = rng.standard_normal((2, 1400))
    price = 100 * np.exp(0.01 * rng.standard_normal(1400).cumsum())
    table = np.column_stack([np.zeros(1400), load, 500 + 40 * load + 2 * noise, price])
    table[1200:, 2] = 500 + 40 * noise[1200:]
    roles = Roles(np.ones(3, bool), np.zeros(3, bool), np.zeros(3, bool))
    predictor = Predictor(table[:1000, 1:].copy(), np.arange(1000), roles, 0, ())
    nodes = Nodes(np.arange(1, 4), np.zeros(3, int))
    viewed = Viewed(Viewer(predictor).views(table[:, 1:].copy()), predictor, nodes, predictor.paced)
    shares, expected = RowScorer(4).score(table, viewed)
    assert shares[1220:, 1:3].sum(axis=1).min() > 2 * shares[200:1200, 1:3].sum(axis=1).max()
    assert np.abs(expected[1000:, 2] - (500 + 40 * load[1000:])).mean() < 2
    np.testing.assert_allclose(expected[1000:, 3], price[999:-1], rtol=0.005)
    assert np.isnan(expected[:, 0]).all()
