"""A logger's codes, and text among numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import isingwatch as iw
from isingwatch.core.settings import Settings
from isingwatch.monitor.saving import read_state, write_state
from isingwatch.reading.intake import Intake

NAN = np.nan
READINGS = np.random.default_rng(0).normal(20, 1, (600, 3)).round(2)


def notes_of(alarms):
    return [note.text for note in alarms.notes]


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize("code", [-200, -999, -9999, -99.9, -999.25, 9999, 999.9, 32767, -32768, 1e30])
def test_a_code_far_from_the_readings_is_missing(code, kind, take):
    table, expected = READINGS.astype(kind), READINGS.astype(kind)
    table[[5, 6, 550], [0, 0, 2]], expected[[5, 6, 550], [0, 0, 2]] = code, NAN
    assert_array_equal(take(table).values, expected)
    assert_array_equal(take(table, missing=["none"]).values, table)


@pytest.mark.parametrize(
    "column",
    [
        [1013, 1002, 999, 999.9],
        [-150, -180, -200, -210],
        [0, 0, 65535, 0],
        [5, 7, 99, 100],
        [3, 4, -201, -200],
    ],
    ids=["pressure", "cold", "switch", "per cent", "a real fall"],
)
def test_a_reading_that_is_spelled_like_a_code_stays(column, take):
    assert_array_equal(take({"a": column, "b": [1, 2, 3, 4]}).values[:, 0], column)


def test_an_outage_is_noted_and_a_real_fault_is_still_an_alarm():
    table = READINGS.copy()
    table[:3, 0] = table[520:540, :2] = -200
    alarms = iw.watch(table, arl=1e6)
    assert alarms == []
    assert [text[:23] for text in notes_of(alarms) if "code" in text] == ["-200, first in column 0"]
    table[520:540, 0] = -190 + READINGS[:20, 0]
    assert [alarm.suspects[0] for alarm in iw.watch(table, arl=1e6)][:1] == [0]


def test_codes_do_not_depend_on_batches_or_on_a_save(tmp_path):
    random = np.random.default_rng(1)
    for scale, level in ((1, 0), (60, 0), (300, 500), (1e4, 1e5), (0, 0)):
        table = (level + scale * random.standard_t(3, (200, 4))).round()
        table = np.where(
            random.random(table.shape) < 0.1, random.choice([-200, -99, 999, 9999], table.shape), table
        )
        whole = Intake(Settings()).read(table)
        intake, rows, notes = Intake(Settings()), [], []
        for count, row in enumerate(table):
            batch = intake.read(row)
            intake, rows, notes = batch.intake, [*rows, *batch.values], [*notes, *batch.notes]
            if count % 50 == 7:
                write_state(tmp_path / "state", intake.state())
                intake = Intake(Settings()).restored(read_state(tmp_path / "state"))
        assert np.isnan(whole.values).any()
        assert_array_equal(rows, whole.values)
        assert notes == list(whole.notes)


def test_codes_and_words_that_the_user_names(take):
    table = {"a": [-1, 2, 3], "b": ["BAD", 1.5, "-1"], "c": ["x", "bad", "y"]}
    assert_array_equal(take(table, missing=["-1", "Bad"]).values, [[NAN, NAN, 0], [2, 1.5, NAN], [3, NAN, 1]])


@pytest.mark.parametrize("rows", [[120, 550], [0, 1, 550], list(range(280))])
def test_text_among_numbers_is_missing_and_counted(rows, take, tmp_path):
    frame = pd.DataFrame(READINGS, columns=list("abc")).astype({"b": object})
    frame.loc[rows, "b"] = "I/O Timeout"
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert_array_equal(take(tmp_path / "a.csv").values, frame.replace("I/O Timeout", NAN).astype(float))
    assert f"{len(rows)} cells of 'b', such as 'I/O Timeout'" in notes_of(iw.watch(frame))[-1]


@pytest.mark.parametrize("rows", [100, 600])
@pytest.mark.parametrize("first", [0, 1])
def test_a_column_that_is_mostly_text_is_refused(first, rows):
    frame = pd.DataFrame(READINGS[:rows], columns=list("abc"))
    frame["b"] = frame.b.astype(object).where(frame.index % 5 == first, "Bad")
    with pytest.raises(iw.InputError, match=r"column 'b' .* mostly text, such as 'Bad' \(give --missing"):
        iw.watch(frame, train=50)
