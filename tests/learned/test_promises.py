"""Short, seeded versions of the benchmarks. Tolerances are three standard errors."""

import delays
import false_alarms
import numpy as np
import pytest
import scenarios

import isingwatch as iw


@pytest.mark.parametrize("train", [100, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", ["fair", "biased", "factor", "missing 10%", "sparse 3%"])
def test_independent_rows_give_the_run_length_asked_for(name, train):
    mean, error = false_alarms.run_length(*false_alarms.LAWS[name], train, 1000, 60)
    assert 1 - 3 * error < mean < 3


def assert_hears_a_copied_column(name):
    law, settings = false_alarms.LAWS[name]
    table = law(np.random.default_rng(1), 20_000)
    table[8000:, 13] = table[8000:, 4]
    alarms = iw.watch(table, train=2000, arl=100_000, **settings)
    [row, *_] = [alarm.row for alarm in alarms if alarm.row >= 8000 and 13 in alarm.changes[0].nodes]
    # Some 40 bursts of a rare state take thousands of rows to come.
    assert row < 8000 + (10_000 if name == "rare bursts" else 1500)


@pytest.mark.parametrize(
    "name", ["sticky 0.8", "sticky 0.95", "mixed memory", "rare bursts", "drifting rates", "daily cycle"]
)
def test_dependent_rows_give_at_least_the_run_length_asked_for(name):
    mean, _ = false_alarms.run_length(*false_alarms.LAWS[name], 200, 1000, 30)
    assert mean > 1 - 3 / np.sqrt(30)
    assert_hears_a_copied_column(name)


@pytest.mark.parametrize(
    "name", ["held readings", "repeated rows 20%", "repeated rows 80%", "moving averages", "seldom read"]
)
def test_filled_smoothed_and_gappy_rows_keep_the_promise(name):
    law, _ = false_alarms.LAWS[name]
    alarms = iw.watch(law(np.random.default_rng(0), 150_000), arl=10_000)
    assert len(alarms) < 15 + 3 * np.sqrt(15)
    assert_hears_a_copied_column(name)


def test_links_between_held_readings_allow_for_the_memory_of_their_two_ends():
    mean, _ = false_alarms.run_length(*false_alarms.LAWS["held readings"], 1000, 2000, 40)
    # It is about twice the promise, with a standard error of a sixth, and 0.75 without Bartlett's ratio.
    assert mean > 2 * (1 - 3 / np.sqrt(40))


@pytest.mark.parametrize(
    ("name", "delay", "right"),
    [
        ("added", 135, 0.85),
        ("removed", 55, 0.85),
        ("node", 160, 0.85),
        ("network", 55, 0.85),
        ("sparse", 1700, 0.65),
        ("shifted, linked", 250, 0.9),
        ("shifted, biased", 160, 0.9),
    ],
)
def test_each_change_is_found_soon_and_told_truly(name, delay, right):
    found = delays.measure(*delays.CASES[name], 50)
    assert found.delay < delay + 3 * found.error
    assert found.right > right - 3 * np.sqrt(right * (1 - right) / 50)
    assert found.covered > 0.9 - 3 * np.sqrt(0.9 * 0.1 / 50)


def test_five_changes_get_one_alarm_each():
    assert delays.one_alarm_each(10) > 0.9


def test_two_links_that_change_together_are_both_listed():
    rng = np.random.default_rng(0)
    model = iw.Ising(12)
    changed = model.with_coupling(1, 2, 0.9).with_coupling(7, 9, -0.9)
    listed = 0
    for _ in range(20):
        [alarm] = iw.watch(np.vstack([model.sample(800, rng), changed.sample(300, rng)]), arl=1e7, first=True)
        listed += {change.nodes for change in alarm.changes} == {(1, 2), (7, 9)}
    assert listed >= 12


@pytest.mark.parametrize(
    ("before", "after", "kind"), [(0.4, 1.3, "strengthened"), (1.6, 0.7, "weakened"), (0.8, -1.2, "flipped")]
)
def test_a_link_that_stays_is_named_by_how_it_moved(before, after, kind):
    rng, named = np.random.default_rng(0), 0
    for _ in range(20):
        stretches = [iw.Ising(6, {(2, 4): weight}).sample(1000, rng) for weight in (before, after)]
        [alarm] = iw.watch(np.vstack(stretches), arl=1e7, first=True)
        named += (alarm.changes[0].nodes, alarm.changes[0].kind) == ((2, 4), kind)
    assert named / 20 > 0.8 - 3 * np.sqrt(0.8 * 0.2 / 20)


def test_it_is_not_blind_for_a_training_period_after_an_alarm():
    model = iw.Ising(8).with_coupling(0, 1, 1.0)
    stretches = (
        iw.Ising(8).sample(2100, 1),
        model.sample(250, 2),
        model.with_coupling(4, 5, 1.0).sample(400, 3),
    )
    alarms = iw.watch(np.vstack(stretches), train=2000, arl=1e6)
    assert [alarm.changes[0].nodes for alarm in alarms] == [(0, 1), (4, 5)]
    assert alarms[1].row < 2350 + 150


@pytest.mark.parametrize(("look_for", "nodes"), [("added", (7, 15)), ("removed", (11, 12))])
def test_look_for_ignores_the_other_kind(look_for, nodes):
    for law in scenarios.added, scenarios.removed:
        alarms = iw.watch(
            scenarios.table(law, np.random.default_rng(8), rows=2500), train=1000, arl=1e7, look_for=look_for
        )
        assert [alarm.changes[0].nodes for alarm in alarms] == [nodes] * (law.__name__ == look_for)


@pytest.mark.parametrize("settings", [{"period": 240}, {"shifts": False}])
def test_a_link_is_still_found_under_a_cycle(settings):
    rng = np.random.default_rng(9)
    values = rng.standard_normal((5000, 8))
    values[3000:, 3] = 0.8 * values[3000:, 5] + 0.6 * values[3000:, 3]
    values += np.sin(2 * np.pi * np.arange(5000)[:, None] / 240)
    [alarm] = iw.watch(values > 0, train=1000, arl=1e6, **settings)
    assert alarm.row > 3000
    assert alarm.changes[0].nodes == (3, 5)


def test_the_cycle_is_not_blamed_for_a_link():
    named = covered = 0
    for seed in range(30):
        values = np.random.default_rng(seed).standard_normal((3500, 8))
        values[2000:, 3] = 0.7 * values[2000:, 5] + 0.7 * values[2000:, 3]
        values += np.sin(2 * np.pi * np.arange(3500)[:, None] / 240)
        [alarm] = iw.watch(values > 0, train=1000, arl=1e6, period=240, first=True)
        named += alarm.changes[0].nodes == (3, 5)
        covered += alarm.change_interval[0] <= 2000 <= alarm.change_interval[1]
    assert min(named, covered) / 30 > 0.9 - 3 * np.sqrt(0.9 * 0.1 / 30)


def test_too_few_rows_for_their_memory_make_it_train_longer_and_say_so():
    table = scenarios.sticky(np.random.default_rng(1), 2000, 0.95)
    alarms = iw.watch(table, train=100)
    assert alarms.monitor.training_rows > 150
    assert "training goes on" in alarms.notes[0].text
    with pytest.raises(iw.InputError, match="train"):
        iw.watch(table[:120], train=100)


def test_the_threshold_is_deterministic_and_grows_with_the_arl():
    table = np.random.default_rng(2).integers(0, 2, (501, 100))
    thresholds = [iw.watch(table, arl=arl).monitor.evidence()[1] for arl in (1e3, 1e3, 1e6, 1e9, 1e30)]
    assert thresholds[0] == thresholds[1]
    assert np.diff(thresholds[1:4]) == pytest.approx(np.log(1e3), abs=1)
    assert thresholds[4] > np.log(1e30)


def test_one_link_among_hundreds_of_nodes_is_not_taken_for_the_network():
    table = np.random.default_rng(0).choice([-1, 1], (2000, 400))
    table[:, 100:200:2] = table[:, 101:200:2]
    for link in range(1, 5):
        table[400 * link :, 2 * link] = table[400 * link :, 2 * link + 1]
    found = [(alarm.scope, len(alarm.changes)) for alarm in iw.watch(table, train=300, arl=1e6)]
    assert found == [("edge", 1)] * 4


def test_early_chance_coincidences_in_a_wide_sparse_table_do_not_go_on_alarming():
    tables = (np.random.default_rng(seed).random((20_000, 200), np.float32) < 0.005 for seed in range(4))
    # Eight are allowed on average, and this is three standard errors more.
    assert sum(len(iw.watch(table, arl=10_000)) for table in tables) <= 16


def test_rare_events_that_stop_coinciding_soon_after_training_are_found():
    rng = np.random.default_rng(0)
    table = rng.random((3000, 100)) < 0.02
    table[:1000, 3] = np.where(rng.random(1000) < 0.8, table[:1000, 9], table[:1000, 3])
    [alarm] = iw.watch(table, train=1000, arl=1e5, first=True)
    assert 1000 < alarm.row < 1700
    assert (alarm.changes[0].nodes, alarm.changes[0].kind) == ((3, 9), "removed")
