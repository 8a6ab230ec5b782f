"""Faults begin and end, and the watch goes on through them."""

import numeric_scenarios
import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.report.alarm_words import describe_alarm

QUIET = {"train": 1000, "arl": 1e6}


def plant(rows, seed=0, law="added"):
    return numeric_scenarios.STEADY[law](np.random.default_rng(seed), rows)[:, :10]


def told(alarms):
    return [(alarm.changes[0].nodes, alarm.resolves is not None) for alarm in alarms]


@pytest.mark.parametrize("law", ["added", "slow", "offset"])
@pytest.mark.parametrize("rows", [5, 300, 5000])
def test_a_fault_gives_one_alarm_and_one_resolution_and_is_not_learned(rows, law):
    table = plant(4000 + rows, law=law)
    table[1500 : 1500 + rows, 4] += 12
    table[3500 + rows : 3600 + rows, 4] += 12
    alarms = iw.watch(table, **QUIET)
    assert [(alarm.suspects[0], alarm.resolves) for alarm in alarms] == [
        (4, None),
        (4, alarms[0].row),
        (4, None),
        (4, alarms[2].row),
    ]
    assert alarms[1].change_row == pytest.approx(1500 + rows, abs=3)
    assert alarms[2].row < 3505 + rows
    assert "back to normal" in describe_alarm(alarms[1])[0]


@pytest.mark.parametrize("two_valued", [False, True])
@pytest.mark.parametrize("rows", [300, 3000])
def test_a_link_that_comes_and_goes_is_resolved(two_valued, rows):
    table = np.random.default_rng(0).standard_normal((3000 + rows, 8))
    table[1500 : 1500 + rows, 2] = (0.9 * table[:, 6] + 0.44 * table[:, 2])[1500 : 1500 + rows]
    assert told(iw.watch(table > 0 if two_valued else table, **QUIET)) == [((2, 6), False), ((2, 6), True)]


def test_a_fault_raises_no_echo_a_period_later():
    table = plant(4000) + 4 * np.sin(2 * np.pi * np.arange(4000)[:, None] / 240)
    table[1500:1560, 4] += 10
    assert told(iw.watch(table, period=240, **QUIET)) == [((4,), False), ((4,), True)]


@pytest.mark.parametrize("two_valued", [False, True])
@pytest.mark.parametrize("gap", [0, 10, 40, 150, 990])
def test_a_second_change_is_named_however_soon_it_comes(gap, two_valued):
    named = 0
    for seed in range(6):
        table = np.random.default_rng(seed).standard_normal((1450 + gap, 10))
        for start, (follower, leader) in (1200, (1, 4)), (1200 + gap, (7, 8)):
            table[start:, follower] = 0.85 * table[start:, leader] + 0.53 * table[start:, follower]
        alarms = iw.watch(table > 0 if two_valued else table, **QUIET)
        named += {change.nodes for alarm in alarms for change in alarm.changes} == {(1, 4), (7, 8)}
    assert named / 6 > 0.9 - 3 * np.sqrt(0.9 * 0.1 / 6)


def test_a_fault_that_spreads_is_one_story():
    shocks, table = np.random.default_rng(0).standard_normal((2000, 8)), np.zeros((2000, 8))
    shocks[1500:, 0] += 4
    for row in range(1, 2000):
        table[row] = 0.7 * table[row - 1] + 0.4 * np.append(0, table[row - 1, :-1]) + shocks[row]
    [alarm] = iw.watch(table, **QUIET)
    assert alarm.suspects[0] == 0


def test_slow_flags_hold_up_no_other_column_and_are_named():
    table = pd.DataFrame({f"flag{k}": (np.arange(3000) + 200 * k) // 1000 % 2 for k in range(4)})
    table[["a", "b"]] = np.random.default_rng(0).integers(2, size=(3000, 2))
    table.loc[1200:, "b"] = table.a
    alarms = iw.watch(table[:1300], **QUIET)
    assert told(alarms) == [(("a", "b"), False)]
    assert any("flag0" in note.text for note in alarms.notes)
    assert "flag0" in alarms.monitor.describe()[-1]


def test_what_cannot_be_watched_is_named_and_watching_tells_the_truth():
    table = pd.DataFrame(plant(1400)[:, :4], columns=list("abcd"))
    table.loc[::2, "a"] = table.loc[1::2, "b"] = table["d"] = np.nan
    monitor = iw.Monitor(**QUIET)
    monitor.update(table[:999])
    assert not monitor.watching
    monitor.update(table[999:])
    assert monitor.watching
    assert monitor.unwatched() == [
        "d (too few values so far)",
        "the links of a with b (they never share a row)",
    ]
    assert [note.text for note in monitor.take_notes()] == monitor.describe()[-2:]
    monitor.update(table * np.nan)
    assert not monitor.watching


class TestReference:
    def test_rows_count_from_zero_and_a_change_is_never_adopted(self):
        table = plant(9000, 1)
        table[:8000, 4] += 5
        alarms = iw.watch(table, reference=plant(1500), arl=1e6)
        assert told(alarms) == [((4,), False), ((4,), True)]
        assert (alarms[0].row < 10, alarms[1].change_row) == (True, pytest.approx(8000, abs=2))

    def test_the_watched_rows_need_not_follow_on(self):
        cycle = 4 * np.sin(2 * np.pi * np.arange(4000)[:, None] / 100)
        assert not iw.watch(plant(1000, 1, "slow"), reference=plant(3000, 2, "slow"), arl=1e6)
        assert not iw.watch(
            plant(1000, 1) + cycle[37:1037], reference=plant(3000) + cycle[:3000], period=100, arl=1e6
        )

    def test_columns_and_words_are_matched_by_name(self, tmp_path):
        def frame(seed):
            table = pd.DataFrame(plant(1500, seed)[:, :3], columns=list("abc"))
            return table.assign(
                band=pd.cut(table.a + table.b, [-9, -1, 1, 9], labels=["lower", "middle", "upper"])
            )

        frame(0).assign(label=0).to_csv(tmp_path / "good.csv", index=False)
        table = frame(5).iloc[:, ::-1].assign(extra=1.0)
        table.loc[1000:, "c"] += 6
        alarms = iw.watch(table, reference=tmp_path / "good.csv", ignore=["label"], arl=1e6)
        assert told(alarms) == [(("c",), False)]
        assert alarms.monitor.unwatched() == ["extra (not in the reference)"]
        alarms.report(tmp_path / "page.html")

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"train": 100}, "reference or train"),
            ({"model": iw.Ising(10)}, "reference or a model"),
            ({"period": 400}, "two periods"),
            ({"reference": plant(500)[:, :5]}, "the reference has 5 nodes"),
            ({"reference": [[1, 2], [2, np.inf]]}, "in the reference, row 1"),
        ],
    )
    def test_a_mistake_is_named(self, options, message):
        with pytest.raises(iw.InputError, match=message):
            iw.watch(plant(100), **{"reference": plant(500)} | options)


@pytest.mark.parametrize("fault", ["noisy", "loose", "stuck"])
def test_a_column_that_goes_wrong_in_another_way_is_one_story_too(fault):
    stories = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        table = 0.9 * rng.standard_normal((2000, 1)) + 0.44 * rng.standard_normal((2000, 4))
        own, noise = table[1400:1700, 2], rng.standard_normal(300)
        own[:] = {"noisy": own + 3 * noise, "loose": noise, "stuck": 1.5}[fault]
        alarms = iw.watch(table, **QUIET)
        stories += [(alarm.row >= 1700, alarm.resolves is not None) for alarm in alarms] == [
            (False, False),
            (True, True),
        ]
    assert stories / 6 > 0.9 - 3 * np.sqrt(0.9 * 0.1 / 6)


def test_an_open_incident_does_not_hide_an_outage():
    table = plant(2000, law="slow")
    table[1300:] += np.minimum(np.arange(700) / 10, 8)[:, None]
    table[1500:1520] = -30
    assert any(1500 <= alarm.row < 1505 and alarm.scope == "network" for alarm in iw.watch(table, **QUIET))


def test_a_fault_in_one_column_of_a_common_factor_has_no_echo_in_the_others():
    rng = np.random.default_rng(1)
    table = 2 * rng.standard_normal((3500, 1)) + rng.standard_normal((3500, 5))
    table[2000:2200, 0] += 6
    table[3000:3200, 1] += 6
    alarms = iw.watch(table, **QUIET)
    assert [(alarm.suspects[0], alarm.resolves is not None) for alarm in alarms] == [
        (column, ends) for column in (0, 1) for ends in (False, True)
    ]


def test_a_late_column_has_no_level_until_it_has_been_through_the_cycle():
    table = plant(4400)[:, :4] + 4 * np.sin(2 * np.pi * np.arange(4400)[:, None] / 600)
    table[:2000, 3] = np.nan
    table[4300:, 3] += 8
    monitor = iw.Monitor(train=1800, period=600, arl=1e6)
    assert not monitor.update(table[:2400])
    assert monitor.unwatched() == ["the level and size of 3 (no whole cycle so far)"]
    [alarm] = monitor.update(table[2400:])
    assert (alarm.suspects[0], alarm.change_row, monitor.unwatched()) == (3, 4300, [])


def test_a_change_that_falls_due_as_another_begins_hides_nothing():
    table = np.random.default_rng(0).standard_normal((1700, 3))
    table[1300:, 0] += 12
    table[1592:, 2] += 6 * (-1) ** np.arange(108)
    alarms = iw.watch(table, train=300, arl=1e6)
    assert [(alarm.suspects[0], alarm.row > 1592) for alarm in alarms] == [(0, False), (2, True)]
