"""Long tables whose lines are not simply one for each time and node."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import isingwatch as iw
from isingwatch import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading import lines, pivot
from isingwatch.reading.context import ReadContext
from isingwatch.reading.dates import label
from isingwatch.reading.files import ordered_tables
from isingwatch.reading.layout import Layout

START = pd.Timestamp("2025-03-01")
ROWS = 120
VALUES = np.arange(ROWS * 3.0).reshape(ROWS, 3)


def long(seconds, values=VALUES, tags="abc"):
    """Row by row, each cell stamped so many seconds after the start."""
    times = START + pd.to_timedelta(np.broadcast_to(seconds, values.shape).ravel(), "s")
    return pd.DataFrame(
        {"time": times, "tag": np.tile(list(tags), len(values)), "value": values.ravel()}
    ).dropna()


def steps(period):
    return period * np.arange(ROWS)[:, None]


@pytest.fixture
def wide(tmp_path, monkeypatch):
    """The rows that the lines give, with the notes and the warnings in `attrs`."""
    monkeypatch.setattr(lines, "PIECE_BYTES", 3000)

    def wide(frame, door="file", layout=None, **settings):
        path, warnings = tmp_path / door, []
        content = frame.to_csv(index=False).encode()
        context = ReadContext(str(path), Layout(**layout or {"long": ("time", "tag", "value")}), patience=0)
        if door == "pipe":
            # A few lines at a time, as a live stream would bring them.
            stream = io.BytesIO(content)
            monkeypatch.setattr(lines, "_pipe_chunks", lambda context: iter(lambda: stream.read(700), b""))
            context.is_pipe, context.report = True, warnings.append
        path.write_bytes(content)
        tables = list(filter(len, ordered_tables(context, Settings(**settings))))
        frames = [
            pd.DataFrame(dict(zip(t.names, t.columns, strict=True)), [*map(label, t.index)]) for t in tables
        ]
        result = pd.concat(frames)
        notes = [note for table in tables for note in table.notes]
        result.attrs = {"notes": notes, "warnings": warnings, "widest": max(len(t.names) for t in tables)}
        return result

    return wide


JITTER = np.random.default_rng(0).integers(-3, 4, VALUES.shape)
SKEWS = {
    "a few seconds apart": (60, [0, 7, 13]),
    "across the minute": (60, [-4, 2, 9]),
    "not in the order of the lines": (60, [13, 0, 7]),
    "jitter": (300, JITTER),
    "one tag now and then a second late": (10, JITTER == 3),
    "all over the minute": (60, [5, 22, 41]),
    "milliseconds": (0.5, [0.01, 0.02, 0.035]),
}


@pytest.mark.parametrize("door", ["file", "pipe"])
@pytest.mark.parametrize("skew", SKEWS)
def test_skewed_tags_are_aligned_to_their_common_step(skew, door, wide):
    period, offsets = SKEWS[skew]
    values = VALUES.copy()
    values[[30, 31, 70], [0, 0, 1]] = np.nan
    rows = wide(long(steps(period) + offsets, values), door)
    assert_array_equal(rows[list("abc")], values)
    assert list(rows.index) == list(wide(long(steps(period))).index)
    assert ["aligned" in note for note in rows.attrs["notes"]] == [True]
    assert not rows.attrs["warnings"]


@pytest.mark.parametrize("door", ["file", "pipe"])
def test_alignment_follows_a_period_that_drifts(door, wide):
    assert_array_equal(wide(long(np.round(steps(61.7) + np.array([0, 4, 9]))), door), VALUES)


def test_times_that_the_tags_share_are_left_as_they_are(wide):
    random = np.random.default_rng(0)
    values = np.where(np.arange(ROWS)[:, None] % [1, 10, 10], np.nan, VALUES)
    for seconds, cells in ((steps(1), values), (np.cumsum(random.integers(1, 99, (ROWS, 1)), 0), VALUES)):
        rows = wide(long(seconds, cells))
        assert_array_equal(rows, cells)
        assert not rows.attrs["notes"]


@pytest.mark.parametrize("door", ["file", "pipe"])
def test_repeated_stamps_are_read_in_order_though_some_values_repeat_too(door, wide):
    bits = np.random.default_rng(0).integers(0, 2, VALUES.shape)
    rows = wide(long(steps(1) // 2, bits), door)
    assert_array_equal(rows, bits)
    assert "read in order" in rows.attrs["notes"][0]


def test_lines_that_were_exported_twice_count_once(wide):
    once = long(steps(60))
    assert_array_equal(wide(pd.concat([once, once[90:]])), VALUES)


@pytest.mark.parametrize("door", ["file", "pipe"])
def test_a_second_column_of_names(door, wide):
    both = pd.concat([long(steps(60)).assign(site="north"), long(steps(60), -VALUES).assign(site="007")])
    both = both.sort_values("time", kind="stable") if door == "pipe" else both
    with pytest.raises(InputError, match=r"another 'site': give --long time,site\+tag,value .* --by site"):
        wide(both, door)
    joined = wide(both, door, {"long": ("time", "site+tag", "value")})
    assert list(joined) == [f"{site} {tag}" for site in ("north", "007") for tag in "abc"]
    assert_array_equal(joined, np.hstack([VALUES, -VALUES]))
    assert len(wide(both, door, ignore=["site"])) == 2 * ROWS


@pytest.mark.parametrize("door", ["file", "pipe"])
@pytest.mark.parametrize("offsets", [0, np.array([0, 7, 13])])
def test_each_unit_has_rows_of_its_own(offsets, door, wide):
    parts = [long(steps(60) + offsets + 20 * unit, VALUES + unit).assign(unit=unit) for unit in range(3)]
    rows = wide(pd.concat(parts).sort_values("time", kind="stable"), door, by="unit")
    for unit in range(3):
        assert_array_equal(rows[rows.unit == str(unit)][list("abc")], VALUES + unit)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("place", [0, 4, 200, 201])
@pytest.mark.parametrize("year", [2020, 2035])
def test_a_wild_stamp_costs_a_pipe_only_its_own_lines(year, place, count, wide):
    clean = long(steps(60))
    wild = clean[:count].assign(time=pd.Timestamp(year, 1, 1))
    rows = wide(pd.concat([clean[:place], wild, clean[place:]]), "pipe")
    assert_array_equal(rows[-ROWS:], VALUES)
    # A stream may well begin with an old line.
    assert len(rows.attrs["warnings"]) == (0 if (year, place) == (2020, 0) else count)


def test_a_pipe_follows_a_clock_that_has_really_moved(wide):
    moves = np.repeat([0, 86_400, -3600], ROWS // 3)[:, None]
    assert_array_equal(wide(long(steps(60) + moves), "pipe"), VALUES)


def test_a_wild_stamp_among_events(wide):
    clean, layout = long(steps(1)), {"events": ("time", "tag"), "bin": "1s"}
    wild = clean[:1].assign(time=pd.Timestamp(2035, 1, 1))
    assert_array_equal(wide(pd.concat([clean[:200], wild, clean[200:]]), "pipe", layout), np.ones((ROWS, 3)))


@pytest.mark.parametrize("order", [{"by": "time", "ascending": False}, {"by": "tag"}])
def test_a_pipe_in_another_order_is_refused(order, wide):
    with pytest.raises(InputError, match="newest first, or node by node"):
        wide(long(steps(60)).sort_values(**order, kind="stable"), "pipe")


def test_a_pipe_forgets_the_nodes_that_are_gone(wide, monkeypatch):
    monkeypatch.setattr(pivot, "_SPARE_NAMES", 5)
    frame = long(steps(60))
    frame["tag"] += np.where(frame.index < 60, 0, frame.index // 6).astype(str)
    rows = wide(frame, "pipe")
    assert rows.attrs["widest"] < 60 < len(rows.columns)
    assert rows.equals(wide(frame))


@pytest.mark.parametrize("spelling", ["in two columns", "zoned", "Unix milliseconds"])
def test_skewed_times_in_other_spellings(spelling, wide):
    frame, when = long(steps(60) + np.array([0, 7, 13])), "time"
    if spelling == "in two columns":
        frame, when = frame.assign(day=frame.time.dt.date, time=frame.time.dt.time), "day+time"
    elif spelling == "zoned":
        frame["time"] = frame.time.dt.tz_localize("Asia/Kolkata")
    else:
        frame["time"] = frame.time.astype("M8[ms]").astype(int)
    for settings in ({}, {"every": "1min"}):
        rows = wide(frame, layout={"long": (when, "tag", "value")}, **settings)
        assert_array_equal(rows, VALUES)
        assert str(rows.index[1]) in ("2025-03-01T00:01:00", "2025-03-01T00:01:00+05:30", "1740787260000")
        assert all("a row every 1 min" in note for note in rows.attrs["notes"])


def test_every_averages_repeated_stamps_but_not_their_missing_codes(tmp_path):
    values = np.random.default_rng(0).normal(size=(1200, 3))
    values[800:, 1] = values[800:, 0]
    values[701, 2] = -9999
    long(np.arange(1200)[:, None] // 2, values).to_csv(tmp_path / "a.csv")
    means = (
        pd.DataFrame(values, columns=list("abc")).replace(-9999, np.nan).groupby(np.arange(1200) // 2).mean()
    )
    expected = iw.watch(means.set_index(START + pd.to_timedelta(means.index, "s")), train=200)
    alarms = iw.watch(iw.read(tmp_path / "a.csv", long=("time", "tag", "value")), every="1s", train=200)
    assert [(a.time, a.suspects) for a in alarms] == [(a.time, a.suspects) for a in expected] != []


def test_the_pieces_of_a_long_table_of_units(tmp_path):
    pd.concat([long(steps(60), VALUES + unit).assign(unit=unit) for unit in range(2)]).to_csv(
        tmp_path / "a.csv"
    )
    monitor = iw.Monitor(by="unit")
    for piece in iw.read(tmp_path / "a.csv", long=("time", "tag", "value"), by="unit"):
        monitor.update(piece)
    assert [track.rows for track in monitor.tracks.values()] == [ROWS, ROWS]
