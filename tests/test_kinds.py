"""The word for a change fits the figures that are printed beside it."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import isingwatch as iw
from isingwatch.stats.naming import link_kind


def assert_fits(kind, before, after):
    assert {
        "added": abs(before) <= abs(after) / 2,
        "removed": abs(after) <= abs(before) / 2,
        "flipped": before * after < 0,
        "strengthened": before * after >= 0 and abs(after) > abs(before),
        "weakened": before * after >= 0 and abs(after) <= abs(before),
    }[kind], (kind, before, after)


@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(0, 1), st.floats(0, 1))
@example(-0.34, 0.39, 0.03, 0.2)
def test_any_figures_get_a_word_that_fits(before, after, error_before, error_after):
    assert_fits(link_kind(before, after, error_before, error_after), before, after)


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("later", [0, -0.4, 1.4])
def test_the_words_of_alarms_fit_their_figures(known, later):
    model = iw.Ising(6, {(1, 2): 0.5, (3, 4): 0.8})
    for seed in range(10):
        table = np.vstack([model.sample(700, seed), model.with_coupling(1, 2, later).sample(900, seed + 99)])
        [alarm] = iw.watch(table, model if known else None, first=True)
        for change in alarm.changes:
            if change.kind != "shifted":
                assert_fits(change.kind, change.before, change.after)
