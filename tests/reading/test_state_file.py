"""`--state` on a file that grows between runs."""

import gzip

import numpy as np
import pytest
from filelock import FileLock

import isingwatch as iw


def grown(command, path, contents, *options):
    """The alarms of one run after each growth."""
    alarms = []
    for content in contents:
        path.write_bytes(content)
        result = command(path, *options, "--state", path.with_suffix(".state"))
        assert (result.status, "Warning" in result.err) == (0, False), result.err
        alarms += result.alarms
    return alarms


def prefixes(content, count=7):
    """Cut anywhere, so that most end in half a line."""
    cuts = [0, 9, 60, *sorted(np.random.default_rng(0).integers(0, len(content), count))]
    return [content[:cut] for cut in cuts] + [content, content]


@pytest.mark.parametrize("kind", ["csv", "crlf", "jsonl", "gz"])
def test_runs_on_a_growing_file_equal_one_run(kind, command, stream, tmp_path):
    content = "".join(stream.lines).encode()
    if kind == "jsonl":
        content = stream.table.to_json(orient="records", lines=True, date_format="iso").encode()
    content = {"crlf": content.replace(b"\n", b"\r\n"), "gz": gzip.compress(content)}.get(kind, content)
    assert grown(command, tmp_path / f"a.{kind}", prefixes(content), *stream.options) == stream.alarms


@pytest.mark.parametrize(
    "layout", [("--long", "time,variable,value"), ("--events", "time,variable", "--bin", "1h")]
)
def test_a_growing_list_of_values_or_events(layout, command, stream, tmp_path):
    long = stream.table.melt("time").sort_values("time", kind="stable")
    content = (long[long.value > 0] if "--bin" in layout else long).to_csv(index=False).encode()
    (tmp_path / "whole.csv").write_bytes(content)
    expected = command(tmp_path / "whole.csv", *layout, *stream.options).alarms
    assert len(expected) >= 3
    assert grown(command, tmp_path / "a.csv", prefixes(content), *layout, *stream.options) == expected


def test_a_node_that_first_fires_after_the_first_run_is_watched(command, tmp_path):
    events = [f"{row},{'abc'[row % (2 if row < 100 else 3)]}\n" for row in range(400)]
    path, options = tmp_path / "a.csv", ("--events", "t,unit", "--bin", 1, "--train", 300, "--json")
    grown(command, path, [f"t,unit\n{''.join(events[:rows])}".encode() for rows in (50, 400)], *options)
    assert iw.Monitor.load(tmp_path / "a.state").names == ("a", "b", "c")


def test_a_parquet_file_that_is_written_anew(command, stream, tmp_path):
    path, contents = tmp_path / "a.parquet", [stream.table[:rows].to_parquet() for rows in (100, 900, 2400)]
    assert grown(command, path, contents, *stream.options) == stream.alarms
    stream.table.assign(e=-stream.table.e).to_parquet(path)
    assert "replaced" in command(path, *stream.options, "--state", path.with_suffix(".state")).err


def test_statistics_go_on_without_gap_or_repeat(command, stream, tmp_path):
    path, statistics = tmp_path / "a.csv", tmp_path / "statistics.csv"
    for rows in (350, 400):
        grown(
            command,
            path,
            ["".join(stream.lines[: rows + 1]).encode()],
            *stream.options,
            "--statistics",
            statistics,
        )
        assert [line.split(",")[0] for line in statistics.read_text().split()[1:]] == list(
            map(str, range(rows))
        )
        with statistics.open("a") as file:
            file.write("written by a run that was killed\n")


def test_a_malformed_line_does_not_block_later_runs(command, stream, stream_file):
    stream_file.write_text("".join([*stream.lines[:400], "garbage\n", *stream.lines[401:]]))
    arguments = (stream_file, *stream.options, "--state", stream_file.with_suffix(".state"))
    first, second = command(*arguments), command(*arguments)
    assert "line 401" in first.err
    assert len(first.alarms) == len(stream.alarms)
    assert (second.status, second.alarms, "line 401" in second.err) == (0, [], False)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("shorter", "replaced or edited: it has 500 rows, and 1,000 were read"),
        ("edited", "replaced or edited: its first 1,000 rows"),
        ("emptied", "replaced"),
        ("damaged", "damaged"),
        ("newer", "newer state format"),
        ("settings", "--arl was 10000, not 500"),
        ("model", "--model differs"),
        ("locked", "in use by another process"),
        ("python", "has not followed a file"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_untouched(trouble, message, command, stream, tmp_path):
    path, state, lines, options = tmp_path / "a.csv", tmp_path / "a.state", list(stream.lines), stream.options
    grown(command, path, ["".join(lines[:1001]).encode()], *options)
    lock = FileLock(f"{state}.lock")
    match trouble:
        case "shorter" | "emptied":
            del lines[501 if trouble == "shorter" else 0 :]
        case "edited":
            lines[500] = lines[500].replace("1\n", "2\n")
        case "damaged":
            state.write_bytes(state.read_bytes()[:-1])
        case "newer":
            state.write_bytes(state.read_bytes().replace(b"state 2", b"state 9", 1))
        case "settings":
            options += ("--arl", "500")
        case "model":
            iw.Ising(list("abcde")).save(tmp_path / "model.json")
            options += ("--model", tmp_path / "model.json")
        case "locked":
            lock.acquire()
        case "python":
            iw.watch(stream.table[:1000], train=300).monitor.save(state)
    path.write_text("".join(lines))
    before = state.read_bytes()
    result = command(path, *options, "--state", state)
    lock.release()
    assert (result.status, result.alarms, len(result.err.splitlines())) == (2, [], 1)
    assert message in result.err
    assert state.read_bytes() == before
