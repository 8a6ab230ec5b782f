"""Which alarms are critical, and the alarms that novelty raises itself."""

import numeric_scenarios
import numpy as np
import pytest
import steady_laws

from isingwatch.detect.novelty.peaks import Peaks
from isingwatch.detect.novelty.severity import Severity
from isingwatch.monitor.saving import read_state, write_state


def replay(table, alarms=(), arl=10_000, cuts=(), path=None):
    """The discords and the verdicts on `alarms`, by row."""
    severity, discords, verdicts = Severity(table.shape[1], arl), {}, {}
    read, _ = severity.advance(table[:500], watching=False)
    for stop in sorted({*(row + 1 for row in alarms), *cuts, len(table)}):
        while read < stop:
            count, discord = severity.advance(table[read:stop])
            read += count
            if discord:
                discords[read - 1] = discord
        if stop - 1 in alarms:
            verdicts[stop - 1] = severity.judge()
        if path:
            write_state(path, severity.state())
            severity = Severity(table.shape[1], arl)
            severity.restore(read_state(path))
    return discords, verdicts


def critical(verdicts):
    return [verdict.critical for verdict in verdicts.values()]


def noise(rows, columns=4):
    return np.random.default_rng(0).standard_normal((rows, columns))


def test_a_changed_rhythm_raises_one_discord_that_names_its_column():
    table, rows = 0.05 * noise(4000), np.arange(4000)
    table[:, 2] += np.sin(np.where(rows < 3000, rows / 6, rows / 2))
    [(row, discord)] = replay(table)[0].items()
    assert 3000 <= row < 3048
    assert (discord.columns, discord.confirms) == ((2,), False)
    assert discord.score > discord.threshold


def test_one_wild_row_is_no_discord():
    table = noise(3000)
    table[2000] += 100
    assert not replay(table)[0]


@pytest.mark.parametrize("arl", [1e4, 1e6])
def test_steady_laws_raise_few_discords(arl):
    """Together, at most a quarter of the false alarms that they are promised."""
    laws = (numeric_scenarios.STEADY | steady_laws.MORE).values()
    counts = [len(replay(law(np.random.default_rng(5), 20_500), arl=arl)[0]) for law in laws]
    assert sum(counts) <= len(counts) * 20_000 / arl / 4


def test_a_short_past_is_not_taken_for_a_quiet_one():
    tables = (steady_laws.rain(np.random.default_rng(seed), 1200) for seed in range(40))
    assert sum(len(replay(table)[0]) for table in tables) <= 3


def test_a_quiet_past_vouches_for_the_tests_until_they_cross_too_often():
    verdicts = replay(noise(16_000), [1000, 1010, 2000, 3000, 4000, 15_000])[1]
    assert critical(verdicts) == [True, True, True, False, False, True]


def test_it_does_not_vouch_for_a_crossing_on_a_usual_outburst():
    table = noise(9000, 20)
    table[7796:7804] = 0
    for column, start in enumerate(range(600, 8000, 400)):
        table[start : start + 4, column] += 4 if start < 7800 else 3.5
    [on_it], [beside_it] = (replay(table, [row])[1].values() for row in (7803, 8500))
    assert on_it.score > beside_it.score == 0
    assert (on_it.critical, beside_it.critical) == (False, True)


def test_on_a_restless_table_only_what_stands_out_is_critical():
    table = steady_laws.cauchy(np.random.default_rng(1), 9000)
    table[8000:] += 1e5
    assert critical(replay(table, [6000, 8002])[1]) == [False, True]


def test_a_warning_is_confirmed_when_its_rows_turn_out_novel():
    table = noise(12_000)
    table[11_001:, 1] += 3
    discords, verdicts = replay(table, [5000, 7000, 11_000])
    [(row, discord)] = discords.items()
    assert not verdicts[11_000].critical
    assert (discord.confirms, discord.columns) == (True, (1,))
    assert row < 11_032
    assert not replay(table)[0]


def test_what_was_shown_twice_is_not_critical_however_long_ago():
    table, starts = noise(75_000), range(12_000, 75_000, 12_000)
    for start in starts:
        table[start : start + 100, :3] += 20 if start < starts[-1] else 90
    discords, verdicts = replay(table, [start + 1 for start in starts])
    paged = [*discords, *(row for row, verdict in verdicts.items() if verdict.critical)]
    assert {row // 12_000 for row in paged} == {1, 2, 6}


def test_answers_do_not_depend_on_cuts_or_on_saving(tmp_path):
    table = steady_laws.outbursts(np.random.default_rng(2), 7000)
    table[3000:3100, 0] += 60
    table[6000:6100, 1] += 300
    table[np.random.default_rng(3).random(table.shape) < 0.05] = np.nan
    alarms, cuts = [900, 2000, 2900, 5500], [*range(501, 7000, 417), *range(2995, 3025, 3), 6003]
    whole = replay(table, alarms)
    assert len(whole[0]) == 2
    assert replay(table, alarms, cuts=cuts, path=tmp_path / "state") == whole


def test_a_gap_of_any_length_parts_the_rows_and_costs_no_memory_of_them():
    wave, states = np.sin(np.arange(3000) / 20)[:, None], []
    for gap in [10**9], [5, 20, 20, 4000]:
        severity = Severity(1, 10_000)
        severity.advance(wave[:2042], watching=False)
        for rows in gap:
            severity.pass_over(rows)
        assert severity.advance(-wave[31:500]) == (469, None)
        assert severity.advance(3 * wave)[1]
        states.append(severity.state()["profile"])
    np.testing.assert_equal(*states)


def test_a_renewed_column_is_not_held_to_its_past():
    table = noise(3000, 2)
    for fresh in [], [1]:
        severity = Severity(2, 10_000)
        severity.advance(table, watching=False)
        severity.renew(3, fresh)
        assert bool(severity.advance(noise(500, 3) + np.array([0, 50, 9]))[1]) != bool(fresh)


def test_the_peaks_are_those_of_a_plain_sort():
    totals, peaks = np.random.default_rng(4).exponential(size=20_000), Peaks()
    for row, total in enumerate(totals):
        peaks.add(row, total)
        if row % 997 == 996:
            blocks = totals[: (row // 64 - 1) * 64].reshape(-1, 64).max(axis=1)[-100:]
            assert [peaks.highest(row, 6400, rank) for rank in range(1, 9)] == sorted(blocks)[::-1][:8]
    assert peaks.level(row, 6400, 16) < peaks.level(row, 6400, 1) < peaks.level(row, 1e6, 1)


def test_a_past_with_some_novelty_vouches_only_twice():
    table = noise(16_000, 20)
    for place, start in enumerate(range(600, 16_000, 400)):
        table[start : start + 4, place % 20] += 4
    assert critical(replay(table, [4300, 4700, 15_900])[1]) == [True, True, False]
