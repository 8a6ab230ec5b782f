"""How columns of every kind become spins."""

import copy

import numpy as np
import pandas as pd
import pytest
import scenarios
from hypothesis import example, given
from hypothesis import strategies as st

import isingwatch as iw
from isingwatch.core.settings import Settings
from isingwatch.predict.columns.encoder import fit_encoding

QUIET = {"train": 400, "arl": 1e6}


def linked_later(seed=0, rows=2500, change=1500):
    """Five normal columns; the last begins to follow the first."""
    values = np.random.default_rng(seed).standard_normal((rows, 5))
    values[change:, 4] = 0.8 * values[change:, 0] + 0.6 * values[change:, 4]
    return values


def assert_finds_only_the_link(alarms, nodes=(0, 4)):
    assert [(alarm.changes[0].nodes, alarm.changes[0].kind) for alarm in alarms] == [(nodes, "added")]
    assert 1500 <= alarms[0].row < 1900


def test_each_kind_of_column_is_split_as_plain_numpy_would():
    rng = np.random.default_rng(0)
    noise, steps, sizes = rng.standard_normal(600), rng.integers(-1, 2, 600), rng.exponential(size=600)
    ties = rng.choice([0, 1, 2.5], 600, p=[0.2, 0.7, 0.1])
    table = np.column_stack(
        [np.where(noise > 0, 7, 3), noise, steps.cumsum(), sizes.cumsum(), ties, np.arange(600)]
    )
    table[100, 1] = np.nan
    spins, _ = fit_encoding(table, list(range(6)), Settings())
    assert np.array_equal(spins[:, 0], np.sign(noise))
    assert spins[100, 1] == 0
    assert np.sum(np.delete(spins[:, 1] != np.sign(table[:, 1] - np.nanmedian(table[:, 1])), 100)) <= 1
    assert np.array_equal(spins[1:, 2], steps[1:])
    assert np.sum(spins[1:, 3] != np.sign(sizes[1:] - np.median(sizes[1:]))) <= 1
    assert np.array_equal(spins[:, 4], np.where(ties > 0, 1, -1))
    assert not spins[:, 5].any()


@pytest.mark.parametrize(
    "recode",
    [
        lambda x: x > 0,
        lambda x: (x > 0).astype(np.float32),
        lambda x: np.where(x > 0, 2, 1),
        lambda x: x * 5.5 + 100,
    ],
)
def test_any_coding_of_two_values_gives_the_same_alarms(recode):
    table = scenarios.table(scenarios.added, np.random.default_rng(3), rows=2000)
    alarms = iw.watch(table, train=1000)
    assert alarms
    assert iw.watch(recode(table), train=1000) == alarms


@pytest.mark.parametrize(
    "shape",
    [lambda x: x, lambda x: 100 + x.cumsum(axis=0), lambda x: np.exp(x).cumsum(axis=0)],
    ids=["level", "price", "total"],
)
def test_levels_prices_and_running_totals_show_the_same_link(shape):
    assert_finds_only_the_link(iw.watch(shape(linked_later()), **QUIET))


def test_the_choice_is_shown_and_can_be_overridden():
    frame = pd.DataFrame(linked_later(), columns=list("abcde"))
    described = iw.watch(frame, encode={"b": "step"}, **QUIET).monitor.describe()
    assert any("values" in line and line.endswith("a, c, d, e.") for line in described)
    assert any("step" in line and line.endswith(": b.") for line in described)
    with pytest.raises(iw.InputError, match="'z'"):
        iw.watch(frame, encode={"z": "step"})


def test_an_unnamed_row_number_is_not_watched():
    table = np.column_stack([linked_later(), 1e9 + 0.1 * np.arange(2500)])
    assert_finds_only_the_link(iw.watch(table, **QUIET))


def test_missing_cells_do_not_blind_it():
    table = linked_later()
    table[np.random.default_rng(1).random(table.shape) < 0.2] = np.nan
    assert_finds_only_the_link(iw.watch(table, **QUIET))


@pytest.mark.parametrize("lead", [0, 6000])
def test_a_column_that_starts_late_is_trained_when_it_arrives(lead):
    table = linked_later(rows=2500 + lead, change=1500 + lead) + 50
    table[: 900 + lead, 4] = np.nan
    [alarm] = iw.watch(table, **QUIET)
    assert alarm.changes[0].nodes == (0, 4)
    assert alarm.change_interval[0] - 20 <= 1500 + lead <= alarm.row


@pytest.mark.parametrize("early", [lambda x: 0 * x + 3, lambda x: np.sign(x)], ids=["constant", "two-valued"])
def test_a_column_that_outgrows_its_training_is_still_read_rightly(early):
    table = linked_later()
    table[:600, 4] = early(table[:600, 4])
    table[600:, 4] += 40
    alarms = iw.watch(table, **QUIET)
    assert (alarms[0].changes[0].nodes, alarms[0].changes[0].kind) == ((4,), "shifted")
    assert_finds_only_the_link(alarms[1:])


def test_a_constant_column_is_named_and_harmless():
    alarms = iw.watch(np.column_stack([linked_later(), np.zeros(2500)]), trace=True, **QUIET)
    assert_finds_only_the_link(alarms)
    assert any("constant" in line and line.endswith(": 5.") for line in alarms.monitor.describe())
    assert np.isfinite(alarms.statistics[400 : alarms[0].row]).all()


@pytest.mark.parametrize(("value", "words"), [(np.nan, "silent"), (7.0, "stuck")])
def test_the_user_is_told_of_a_column_that_fails_and_recovers(value, words):
    table = np.random.default_rng(4).standard_normal((3000, 4))
    table[1000:1500, 2] = value
    notes = [note for note in iw.watch(table, **QUIET).notes if note.text.startswith("2: ")]
    assert words in notes[0].text
    assert 1000 < notes[0].row < 1100
    assert [note.row for note in notes if "working again" in note.text] == [1500]


def test_a_sensor_that_drops_out_of_a_factor_is_told_as_silent_and_nothing_else():
    table = scenarios.node(np.random.default_rng(5), 5000, False).astype(float)
    table[1500:, :8] = np.nan
    [alarm] = iw.watch(table, train=1000, arl=1e6)
    assert {change.kind for change in alarm.changes} == {"silent"}


def test_shared_codes_are_refused_but_counts_are_not():
    rng = np.random.default_rng(6)
    votes = rng.choice([1, 6, 9], (300, 6))
    monitor = iw.Monitor(train=100)
    monitor.update(votes[:50])
    with pytest.raises(iw.InputError, match="1, 6, 9"):
        monitor.update(votes[50:])
    assert monitor.rows == 50
    assert iw.watch(votes, train=100, up=[1], down=[6], arl=1e6) == []
    assert iw.watch(rng.poisson(0.7, (300, 6)), train=100, arl=1e6) == []


def test_without_shifts_a_jump_in_level_neither_alarms_nor_blinds():
    table = linked_later(rows=9000, change=7500)
    table[6000:] += 20
    [alarm] = iw.watch(table, shifts=False, **QUIET)
    assert alarm.row > 7500
    assert alarm.changes[0].nodes == (0, 4)


def odd_column(rng, rows):
    """A few stretches, each of another nature."""
    natures = [
        lambda: rng.standard_normal(rows) * 10.0 ** rng.integers(-9, 12),
        lambda: rng.standard_normal(rows).cumsum().round(),
        lambda: rng.exponential(size=rows).cumsum(),
        lambda: 1.0 * (rng.random(rows) < rng.choice([0.003, 0.05, 0.5])),
        lambda: np.full(rows, rng.choice([0, 1, -3.5, np.nan])),
        lambda: np.arange(rows) % rng.choice([2, 7, 10**6]) + 0.5,
        lambda: np.where(rng.random(rows) < 0.9, np.nan, rng.random(rows)),
    ]
    column = natures[rng.integers(len(natures))]()
    for start in np.sort(rng.integers(rows, size=rng.integers(3))):
        column[start:] = natures[rng.integers(len(natures))]()[start:]
    return column


# Files that earlier tests left open may be collected during this one.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 3, 9]),
    st.sampled_from([10, 64, 300]),
    st.sampled_from([{}, {}, {"shifts": False}, {"period": 24}, {"look_for": "removed"}, {"threshold": 3}]),
)
@example(49, 2, 10, {})
def test_odd_tables_give_sound_alarms_however_they_are_cut(seed, columns, train, settings):
    rng = np.random.default_rng(seed)
    table = np.column_stack([odd_column(rng, 900) for _ in range(columns)])
    table[0, 0] = 0.25  # so that the table is never taken for codes
    whole, monitor, found = (
        iw.Monitor(train=train, **settings).update(table),
        iw.Monitor(train=train, **settings),
        [],
    )
    for piece in np.split(table, np.sort(rng.integers(900, size=12))):
        found += monitor.update(piece)
        monitor = copy.deepcopy(monitor)
    assert found == whole
    for alarm in whole:
        # A spell, or a stretch of a new shape, may have begun in the last rows of training.
        is_stretch = any(change.measure in ("spell", "step size") for change in alarm.changes)
        assert train * (not is_stretch) <= alarm.change_row <= alarm.row
        for change in alarm.changes:
            in_own_units = change.measure in (
                "level",
                "increase",
                "prediction",
                "spread",
                "spell",
                "step size",
            )
            assert max(abs(change.before), abs(change.after)) <= (1e30 if in_own_units else 1)


@pytest.mark.parametrize("lowest", [-3, 18])
def test_rounded_readings_are_not_codes(lowest):
    table = lowest + np.random.default_rng(0).binomial(6, 0.5, (700, 4))
    table[600:, 1] = table[600:, 2]
    assert [alarm.changes[0].nodes for alarm in iw.watch(table)] == [(1, 2)]
