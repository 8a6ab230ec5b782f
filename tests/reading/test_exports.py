"""Tables as loggers, pandas and spreadsheets export them."""

import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from isingwatch import InputError, read
from isingwatch.reading import lines, records
from isingwatch.reading.dates import label, readings

SIGNALS = ["flow", "load", "open"]
VALUES = np.random.default_rng(0).normal(size=(40, 4)).round(2)
DAYS = pd.date_range("2024-01-25", periods=40)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "index", [DAYS.rename("Date"), DAYS, pd.RangeIndex(40)], ids=["named", "dates", "rows"]
)
@pytest.mark.parametrize("level_names", [True, False])
@pytest.mark.parametrize("levels", [(["A", "B"], ["Close", "Open"]), (["A", "B"], ["x"], ["kg", "l"])])
def test_a_header_of_several_rows(levels, level_names, index, suffix, take, tmp_path):
    names = ["Ticker", "Price", "Unit"][: len(levels)] if level_names else None
    frame = pd.DataFrame(VALUES, index, pd.MultiIndex.from_product(levels, names=names))
    path = tmp_path / f"a.{suffix}"
    frame.to_csv(path) if suffix == "csv" else frame.to_excel(path)
    taken, expected = take(path), take(frame)
    assert_array_equal(taken.values, VALUES)
    assert (taken.names, taken.times) == (expected.names, expected.times)
    if suffix == "csv":
        path.write_text(path.read_text().replace("\n", ",\n"))
        assert take(path).names == expected.names


def save(rows, path):
    """As a spreadsheet does, with every row as long as the longest."""
    frame = pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object)
    (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(path, index=False, header=False)


SETTINGS = {
    "pairs": lambda number: [f"Setting {number}", number],
    "ranges": lambda number: [f"Range {number}", 0, 10],
    "sentences": lambda number: [f"Gain of channel {number}: 1,5; off"],
    "numbered": lambda number: [number, "gain", "high"],
    "for each column": lambda number: [f"Probe {number}", "x", "y", "z"][: 2 if number % 3 == 0 else 4],
}


@pytest.mark.parametrize("form", ["csv", "padded", "tabs", "xlsx"])
@pytest.mark.parametrize("count", [148, 1000])
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_long_list_of_settings_above_the_header(settings, count, form, take, tmp_path):
    frame = pd.DataFrame(np.tile(VALUES[:, :3], (count // 50, 1)), columns=SIGNALS)
    frame.insert(0, "when", pd.date_range("2024-01-25", periods=len(frame)).astype(str))
    rows = [*map(SETTINGS[settings], range(count)), list(frame), *frame.to_numpy().tolist()]
    path = tmp_path / ("a.xlsx" if form == "xlsx" else "a.csv")
    if form in ("padded", "xlsx"):
        save(rows, path)
    else:
        path.write_text("".join(("\t" if form == "tabs" else ",").join(map(str, row)) + "\n" for row in rows))
    taken = take(path)
    assert (taken.names, taken.times) == (tuple(SIGNALS), list(frame.when))
    assert_array_equal(taken.values, frame[SIGNALS])


def test_a_slow_pipe_waits_for_the_end_of_the_settings(stream, take, monkeypatch):
    sent = [f"Setting {number},on\n" for number in range(148)] + stream.lines[:600]
    monkeypatch.setattr(lines, "_pipe_chunks", lambda context: map(str.encode, sent))
    assert take(read("-")).times == take(stream.table[:599]).times


@pytest.mark.parametrize("start", [[], ["site"]])
def test_rows_before_a_new_column_are_not_taken_for_settings(start, frame, take, tmp_path):
    frame = frame.assign(site="north")[[*start, *frame]]
    later = pd.concat([frame] * 20).assign(more=1)
    (tmp_path / "a.csv").write_text(pd.concat([frame] * 4).to_csv(index=False) + later.to_csv(index=False))
    with pytest.raises(InputError, match=f"line {4 * len(frame) + 2} has {5 + len(start)} cells"):
        take(tmp_path / "a.csv", ignore=[*start])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("footer", [["Device", "PT-1", "FT-2", "S3"], [None, "PT-1", 1042, 1043], ["End"]])
def test_a_footer_under_a_repeat_of_the_header(footer, suffix, frame, take, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 30 if len(frame) < 100 else 3000)
    header, rows = list(frame), frame.to_numpy().tolist()
    path = tmp_path / f"a.{suffix}"
    save([header, *rows[:30], header, footer, *rows[30:], header, footer, footer], path)
    assert_array_equal(take(path).values, frame[SIGNALS])


def test_a_footer_in_a_table_without_times(take, tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + "1,2\n" * 30 + "a,b\nBad,3\nBad,Bad\na,b\nPT-1,PT-2\n")
    assert_array_equal(take(tmp_path / "a.csv").values[30:], [[np.nan, 3], [np.nan, np.nan]])


def test_a_last_name_with_no_cells_under_it(take, tmp_path):
    rows = ["\t".join(map(str, row)) for row in VALUES]
    preamble = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n\t\nSamples\t40\t40\t40\t\n"
    path = tmp_path / "a.lvm"
    rows[30] += "\tvalve opened"
    path.write_text(preamble + "\n".join(["a\tb\tc\td\tComment", *rows]))
    taken = take(path)
    assert taken.names == tuple("abcd")
    assert_array_equal(taken.values, VALUES)
    path.write_text(path.read_text().replace("valve opened", "7"))
    with pytest.raises(InputError, match="line 37 has 5 cells"):
        take(path)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Fri Oct 28 2022 00:10:00 GMT+0200 (Central European Summer Time)", "2022-10-28T00:10:00+02:00"),
        ("28/10/2022 00:10 UTC-05:30", "2022-10-28T00:10:00-05:30"),
        ("2022-10-28 00:10:00 GMT+2", "2022-10-28T00:10:00+02:00"),
        ("2022-10-28 00:10:00 CEST", "2022-10-28T00:10:00+02:00"),
        ("2022-10-28 00:10:00 IST", "2022-10-28T00:10:00"),
        ("2022-10-28 18.10.05+05:30", "2022-10-28T18:10:05+05:30"),
        ("28 10 2022 00:10", "2022-10-28T00:10:00"),
        ("2022 10 28 00:10", "2022-10-28T00:10:00"),
        ("28/10/2022 12:0:0.414", "2022-10-28T12:00:00.414000"),
        ("2022-10-28 12:0:5", "2022-10-28T12:00:05"),
        ("Fri 28/10/2022 at 6 PM", "2022-10-28T18:00:00"),
        ("12:0:0.414", "12:00:00.414000"),
        ("28.10.2022 8.10.05", "2022-10-28T08:10:05"),
        ("2022-10-28-18.10.05.250000", "2022-10-28T18:10:05.250000"),
        *((text, "1970-03-16") for text in ("16/03/70", "16 Mar 70", "16-Mar-70", "March 16, 70")),
        *((text, "2068-03-16") for text in ("16/03/68", "16 Mar 68")),
    ],
)
def test_spellings_of_a_moment(text, meant):
    assert label(readings(text)[0]) == meant


def test_a_workbook(frame, take, tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame(VALUES).to_excel(writer, sheet_name="Lookup")
        frame.to_excel(writer, sheet_name="Data", index=False, na_rep="#SPILL!")
    book = openpyxl.load_workbook(path)
    book["Data"].append(["Total", 1, 2, 3])
    book["Lookup"].sheet_state = "hidden"
    book.save(path)
    assert_array_equal(take(path).values, frame[SIGNALS])
    book["Data"].cell(len(frame), 3, "=1+1")
    book.save(path)
    with pytest.raises(InputError, match=f"cell C{len(frame)} .* formula that was never computed"):
        take(path)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 45).map(int).rename("sample"),
        DAYS.rename("at"),
        DAYS.to_period("D"),
        DAYS.to_period("M"),
    ],
)
def test_a_saved_index_is_read_as_the_frames_own(index, take, tmp_path):
    frame = pd.DataFrame(VALUES, index, list("abcd"))
    frame.to_parquet(tmp_path / "a.parquet")
    taken = take(tmp_path / "a.parquet")
    assert (taken.names, taken.times) == (tuple("abcd"), take(frame).times)


@pytest.mark.parametrize(
    "kind", [pa.table, pl.DataFrame, lambda columns: pd.DataFrame(columns, dtype="Int64")]
)
def test_large_integers_with_nulls(kind, take):
    assert_array_equal(take(kind({"a": [2**62 + 1, None], "b": [1, 2]})).values, [[2.0**62, 1], [np.nan, 2]])


def test_several_files_are_put_in_order_of_time(frame, take, tmp_path):
    paths = [tmp_path / name for name in ("c.csv", "empty.csv", "a.csv.gz", "b.csv")]
    parts = [frame[:5], frame[:0], frame[5:20][::-1], frame[20:].iloc[:, [0, 3, 2, 1]]]
    for path, part in zip(paths, parts, strict=True):
        part.to_csv(path, index=False, date_format="%d/%m/%Y")
    taken, whole = take(sorted(paths)), take(frame)
    assert (taken.names, taken.times) == (whole.names, whole.times)
    assert_array_equal(taken.values, whole.values)
    with paths[3].open("a") as file:
        file.write("31/12/2030,1,1,inf\n")
    with pytest.raises(InputError, match=r"line \d+ of .*b.csv\): column 'flow' is infinite"):
        take(paths)


def test_a_long_table_in_a_file_for_each_node(frame, take, tmp_path):
    for name in SIGNALS:
        frame.melt("when", name).to_csv(tmp_path / f"{name}.csv")
    taken = take(read(sorted(tmp_path.iterdir()), long=("when", "variable", "value")))
    assert_array_equal(taken.values, frame[SIGNALS])


def test_a_folder_of_parquet_files(frame, take, tmp_path):
    with pytest.raises(InputError, match="folder with no Parquet files"):
        take(tmp_path)
    frame.assign(month=frame.when.dt.strftime("%b%Y")).to_parquet(tmp_path, partition_cols=["month"])
    (tmp_path / "_SUCCESS").touch()
    taken = take(tmp_path, ignore=["month"])
    assert taken.times == take(frame).times
    assert_array_equal(taken.values, frame[SIGNALS])


@pytest.mark.parametrize("given", [".", "table", "table/open=1"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta Lake"), (".hoodie/a", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_folder_that_keeps_deleted_rows_is_refused(log, kind, given, frame, take, tmp_path):
    frame.to_parquet(tmp_path / "table", partition_cols=["open"])
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).touch()
    with pytest.raises(InputError, match=f"table is an? {kind} table, .* deleted"):
        take(tmp_path / given)


WITHOUT_PANDAS = """
import sys

class Absent:
    def find_spec(name, *others):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)
import isingwatch as iw
from isingwatch.reading.dates import label

for path in sys.argv[1:]:
    [table] = iw.read(path)
    print(label(table.columns[0][0]))
"""


def test_nanoseconds_are_read_without_pandas(tmp_path):
    kinds = {
        pa.time64("ns"): "00:00:01.000002",
        pa.duration("ns"): "1.000002",
        pa.timestamp("ns"): "1970-01-01T00:00:01.000002",
        pa.timestamp("ns", "Europe/Paris"): "1970-01-01T01:00:01.000002+01:00",
    }
    paths = [tmp_path / f"{number}.parquet" for number in range(len(kinds))]
    for path, kind in zip(paths, kinds, strict=True):
        parquet.write_table(pa.table({"at": pa.array([1_000_002_003, None], kind), "a": [1, 2]}), path)
    done = subprocess.run([sys.executable, "-c", WITHOUT_PANDAS, *paths], capture_output=True, text=True)
    assert done.stdout.split() == list(kinds.values()), done.stderr


@pytest.mark.parametrize("options", [{}, {"indent": 2, "sort_keys": True}])
def test_a_saved_reply_of_prometheus(options, take, tmp_path):
    result = [
        {
            "metric": {"__name__": name, "job": "x"},
            "values": [[60 * row, str(cell)] for row, cell in enumerate(cells)],
        }
        for name, cells in zip("abcd", VALUES.T, strict=True)
    ]
    reply = {"status": "success", "data": {"resultType": "matrix", "result": result}}
    (tmp_path / "a.json").write_text(json.dumps(reply, **options))
    taken = take(tmp_path / "a.json")
    assert taken.names == tuple("abcd")
    assert_array_equal(taken.values, VALUES)


def test_json_lines_in_bulk_agree_with_single_ones(take, tmp_path, monkeypatch):
    random, path = np.random.default_rng(0), tmp_path / "a.jsonl"
    choices = [[1, 2.5, None, float("nan")], [True, False, None], ["on", "off", None], [1, "2", None]]
    for first, second in random.integers(0, len(choices), (12, 2)):
        cells = [
            [choices[own][at] for at in random.integers(0, len(choices[own]), 60)] for own in (first, second)
        ]
        rows = [
            {"a": a, "b": {"x ": b, "y": 1}} if b else {"a": a, "b": None}
            for a, b in zip(*cells, strict=True)
        ]
        rows.insert(0, {"a": choices[first][0], "b": {"x ": choices[second][0], "y": 1}})
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        outcomes = []
        for fewest in (1, 10**9):
            monkeypatch.setattr(records, "BULK_LINES", fewest)
            outcomes.append(take(path))
        assert outcomes[0].names == outcomes[1].names == ("a", "b.x", "b.y")
        assert_array_equal(outcomes[0].values, outcomes[1].values)


def test_the_command_takes_several_files_and_overwrites_none(command, stream, tmp_path):
    paths = [tmp_path / "log.csv", tmp_path / "log.1.csv"]
    paths[0].write_text("".join([stream.lines[0], *stream.lines[1001:]]))
    paths[1].write_text("".join(stream.lines[:1001]).rstrip())
    assert command(*paths, *stream.options).alarms == stream.alarms
    assert command(*paths, *stream.options, "--state", tmp_path / "state").alarms == stream.alarms
    assert command(*paths, *stream.options, "--state", tmp_path / "state").alarms == []
    assert "would overwrite" in command(*paths, "--report", paths[1]).err


def test_a_stream_of_records_forgets_the_keys_that_are_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 100)
    monkeypatch.setattr(records, "BULK_LINES", 4)
    rows = [{"cpu": {f"pod{row // 200}": row, "node": 1}} for row in range(6000)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    tables = list(read(tmp_path / "a.jsonl"))
    assert "cpu.pod29" in tables[-1].names
    assert max(len(table.names) for table in tables) < 10
