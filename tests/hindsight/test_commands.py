import re

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw


@pytest.fixture
def file(table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False, sep=";", decimal=",")
    return tmp_path / "table.csv"


def test_segment(command, file, tmp_path):
    done = command(file, "--report", tmp_path / "page.html", verb="segment")
    assert done.status == 0
    assert "a link between b and e appeared" in done.out
    assert "2 changes. Examined 5 signals over 1,200 rows." in done.err
    assert "table.csv" in (tmp_path / "page.html").read_text()
    quiet = command(file, "--json", "--quiet", "--alpha", 0.01, "--ignore", "d", verb="segment")
    assert quiet.alarms == [change.to_dict() for change in iw.segment(file, 0.01, ignore=["d"]).changes]
    assert not quiet.err
    assert "3 candidates, of which 2 passed" in command(file, "--changes", 3, verb="segment").err


def test_neither_side_is_told_as_the_usual_one(command, tmp_path):
    values = np.random.default_rng(0).normal(size=(900, 3))
    values[300:, 0] = 4 * values[300:, 0]
    values[300:, 1] -= 5
    values[600:, 2] += np.arange(300) / 10
    pd.DataFrame(values, columns=list("abc")).to_csv(tmp_path / "table.csv", index=False)
    out = command(tmp_path / "table.csv", verb="segment").out
    assert re.search(r"a became noisier \(its spread rose from [01]\.\d\d to [34]\.\d\d\)", out)
    assert re.search(r"the level of b fell from -?0\.\d\d to -[45]\.\d\d", out)
    assert re.search(r"the slope of c rose from -?0\.00\d* to 0\.[01]\d+ a row", out)


def test_compare(command, file, table, tmp_path):
    table[:400].to_csv(tmp_path / "old.csv", index=False)
    table[400:800].to_parquet(tmp_path / "new.parquet")
    table[:800].assign(state=["off"] * 400 + ["on"] * 400).to_csv(tmp_path / "states.csv", index=False)
    for arguments in (
        (tmp_path / "old.csv", tmp_path / "new.parquet"),
        (file, "--before", "..2024-01-17", "--after", "2024-01-18..2024-02-03"),
        (tmp_path / "states.csv", "--condition", "state=off,on"),
    ):
        (change,) = command(*arguments, "--json", verb="compare").alarms
        assert (change["nodes"], change["kind"], change["p_value"] < 0.05) == (["b", "e"], "added", True)
    assert command(file, "--at", "2024-02-03 08:00", verb="compare").out.startswith(
        "Difference: the level of a rose from "
    )
    command(tmp_path / "old.csv", tmp_path / "new.parquet", "--tested", tmp_path / "all.csv", verb="compare")
    assert "\nlink,b & e,0," in (tmp_path / "all.csv").read_text()


@pytest.mark.parametrize(
    ("verb", "more", "message"),
    [
        ("compare", (), "give two files"),
        ("compare", ("--before", "..2024-01-17"), "go together"),
        ("compare", ("--at", "400"), "give times as the table does"),
        ("segment", ("--start", "1d"), "go with --prometheus"),
        ("segment", ("--report", "FILE"), "would overwrite"),
    ],
)
def test_refusals(command, file, verb, more, message):
    done = command(file, *(file if each == "FILE" else each for each in more), verb=verb)
    assert done.status == 2
    assert message in done.err
    assert len(done.err.splitlines()) == 1
