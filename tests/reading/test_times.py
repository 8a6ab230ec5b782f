"""Times in several columns, in digits, in an index, and in bulk."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import isingwatch as iw
from isingwatch.core.settings import Settings
from isingwatch.reading import clock
from isingwatch.reading.dates import label
from isingwatch.reading.intake import Intake

HOURS = pd.date_range("1999-12-30", periods=72, freq="h")
SIGNALS = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 72)).round(2), strict=True))


def labels(times):
    return [label(time) for time in times]


def spelled(**spellings):
    return {name: HOURS.strftime(spelling) for name, spelling in spellings.items()}


EARLIER = HOURS - pd.Timedelta("1h")
PARTS = {
    "year to hour": spelled(Year="%Y", Month="%m", Day="%d", Hour="%H"),
    "any order, month names": spelled(hr="%H", day="%d", month="%b", year="%Y", minute="%M", second="%S"),
    "a buoy": spelled(**{"#YY": "%y"}, MM="%m", DD="%d", hh="%H", mm="%M"),
    "day of the year": spelled(YEAR="%Y", DOY="%j", HR="%H"),
    "parts and a time of day": spelled(Year="%Y", Month="%m", Day="%d", Time="%H:%M"),
    "a date and an hour": spelled(Date="%d/%m/%Y", Hour="%H"),
    "hours by their ends": {"Date": EARLIER.strftime("%Y-%m-%d"), "Hour": EARLIER.hour + 1},
    "dotted": spelled(Date="%d.%m.%Y", Zeit="%H.%M.%S"),
    "dotted, first": spelled(Time="%H.%M.%S", Date="%d/%m/%Y"),
    "all digits": spelled(date="%Y%m%d", hhmm="%H%M"),
    "packed": spelled(time="%Y%m%d%H"),
    "packed, without a name": spelled(**{"": "%Y%m%d%H%M"}),
    "a spreadsheet's days": {
        "Date": ((HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")).to_numpy().round(9)
    },
    "parts that repeat a time": {"when": HOURS} | spelled(year="%Y", month="%m", hour="%H"),
}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("form", PARTS)
def test_a_time_in_parts_labels_the_rows_and_is_not_watched(form, step, take, tmp_path):
    pd.DataFrame(PARTS[form] | SIGNALS)[::step].to_csv(tmp_path / "a.csv", index=False)
    if "year" in form:
        with (tmp_path / "a.csv").open("a") as file:
            file.write("," * (len(PARTS[form]) + 1) + "\n")
    taken = take(tmp_path / "a.csv")
    assert (taken.names, taken.times) == (("a", "b"), labels(HOURS))


def test_months_in_six_digits(take):
    months = pd.period_range("1930-01", periods=72, freq="M")
    frame = pd.DataFrame(SIGNALS, months.strftime("%Y%m").astype(int))
    assert take(frame).times == take(frame.set_index(months)).times == labels(months.to_timestamp())
    # Row numbers that happen to start there.
    assert take(frame.set_index(193001 + np.arange(72))).times == []


def test_columns_that_only_have_the_names_of_parts_stay_signals(take):
    assert take({"YY": [31.2, 31.5], "MO": [4.5, 4.6], "DD": [7, 8], "min": [3, 4]}).names == (
        "YY",
        "MO",
        "DD",
        "min",
    )
    table = {"date": HOURS.normalize(), "hour": HOURS.hour} | SIGNALS
    assert take(table, given=["hour"]).names == ("hour", "a", "b")


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%f%z",
        "%Y-%m-%dT%H:%MZ",
        "%d/%m/%Y %-H:%M:%S,%f",
        "%-m/%-d/%y %-I:%M:%S %p",
        "%a %b %d %Y %H:%M:%S GMT%z",
        "%d/%b/%Y:%H:%M:%S %z",
        "%Y-%m-%d %H.%M.%S+05:30",
    ],
)
@pytest.mark.parametrize("start", ["2022-10-30", "2022-10-02"])
def test_dates_in_bulk_agree_with_single_ones(start, spelling, monkeypatch):
    steps = np.random.default_rng(0).uniform(0, 400, 120).cumsum().round(3)
    cells = list((pd.Timestamp(start, tz="Europe/Paris") + pd.to_timedelta(steps, "s")).strftime(spelling))
    cells[100] = ""
    outcomes = []
    for fewest in (2, 10**9):
        monkeypatch.setattr(clock, "_FEWEST_IN_BULK", fewest)
        first = Intake(Settings()).read({"time": cells[:60], "a": steps[:60], "b": steps[:60]})
        second = first.intake.read({"time": cells[60:], "a": steps[60:], "b": steps[60:]})
        outcomes.append(
            (
                np.vstack([first.stamps, second.stamps]),
                labels([*first.times, *second.times]),
                second.intake.clock,
            )
        )
        assert (first.times.dtype == object) == (fewest > 2) or start == "2022-10-02"
    assert_array_equal(outcomes[0][0], outcomes[1][0])
    assert outcomes[0][1:] == outcomes[1][1:]


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.from_pandas, pa.table, lambda frame: frame.set_index("time")]
)
def test_a_zone_is_kept(kind, take):
    times = pd.date_range("2022-10-29", periods=72, freq="h", tz="Europe/Paris")
    assert take(kind(pd.DataFrame({"time": times} | SIGNALS))).times == [time.isoformat() for time in times]


@pytest.mark.parametrize("saved", [None, "file", "folder"])
def test_an_index_of_units_and_times(saved, stream, tmp_path):
    table = pd.concat({unit: stream.table[:800].set_index("time") for unit in "xy"}, names=["unit"])
    expected = iw.watch(table.reset_index(), by="unit", train=300)
    if saved:
        (table if saved == "file" else table.reset_index()).to_parquet(
            tmp_path / "a.parquet", partition_cols=None if saved == "file" else ["unit"]
        )
        table = tmp_path / "a.parquet"
    assert iw.watch(table, by="unit", train=300) == expected != []
    with pytest.raises(iw.InputError, match=r"'unit' changes while time does not go on.*--by unit"):
        iw.watch(table, train=300)


def test_one_row_frames_and_records_agree_with_the_whole(take):
    frame = pd.DataFrame(
        {"time": HOURS, "n": np.arange(72), "on": HOURS.hour > 5, "word": ["x", "y"] * 36} | SIGNALS
    )
    frame.loc[9, ["a", "word"]] = None
    whole = take(frame)
    for rows in ([frame[row : row + 1] for row in range(72)], frame.to_dict("records")):
        taken = take(iter(rows))
        assert (taken.names, taken.times) == (whole.names, whole.times)
        assert_array_equal(taken.values, whole.values)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.arange(2000.0), "one series"),
        (pd.Series(np.arange(2000.0)), "one series"),
        (np.arange(2000.0)[:, None], "one series"),
        (np.arange(100_000.0), "one series"),
        (np.ones((5, 2000)), "transposed"),
        (np.ones((5, 90_000)), "transpose"),
    ],
    ids=lambda value: str(getattr(value, "shape", "")),
)
def test_one_series_and_a_transposed_array_are_named(table, message):
    with pytest.raises(iw.InputError, match=message):
        iw.watch(table)
