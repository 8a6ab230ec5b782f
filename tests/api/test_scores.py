"""The rows' scores as a result, a figure and a file."""

import numpy as np
import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.cli import score_file as files
from isingwatch.core.scores import ScoredRows

DAYS = pd.date_range("2024-01-01", periods=6).to_numpy()


@pytest.fixture
def parts():
    """Two units, one row of training, and a column that comes late."""
    first = np.array([[np.nan, np.nan], [1, 2], [0, 1]])
    later = np.array([[1.0, 0, 9], [1, 1, 1], [0, 0, 2]])
    units = np.array(["x", "y", "x", "y", "x", "y"], object)
    rows = np.arange(6) // 2
    return [
        ScoredRows(("a", "$b"), units[:3], rows[:3], DAYS[:3], first.sum(1), first, first + 10),
        ScoredRows(("a", "$b", 3), units[3:], rows[3:], DAYS[3:], later.sum(1), later, later + 10),
    ]


def test_a_late_column_has_no_share_before_it_comes(parts):
    frame = iw.Scores(parts).to_frame()
    assert list(frame)[:5] == ["unit", "row", "time", "total", "contribution:a"]
    np.testing.assert_array_equal(frame["contribution:3"], [np.nan, 0, 0, 9, 1, 2])
    np.testing.assert_array_equal(frame["expected:3"], [np.nan, np.nan, np.nan, 19, 11, 12])


@pytest.mark.parametrize("cells", [1, 1000])
@pytest.mark.parametrize("name", ["scores.parquet", "scores.csv"])
def test_the_file_holds_the_frame(parts, tmp_path, monkeypatch, name, cells):
    monkeypatch.setattr(files, "_CELLS_AT_ONCE", cells)
    with files.score_file(tmp_path / name) as write:
        for part in parts:
            write(part)
    path = tmp_path / name
    read = pd.read_csv(path, parse_dates=["time"]) if name.endswith("csv") else pd.read_parquet(path)
    pd.testing.assert_frame_equal(read, iw.Scores(parts).to_frame(), check_dtype=False)
    assert list(tmp_path.iterdir()) == [path]


def test_the_figure_shows_the_worst_unit_and_its_worst_column_first(parts):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    figure = iw.Scores(parts).plot()
    figure.canvas.draw()
    above, below = figure.axes[:2]
    assert (above.get_title(), above.lines[0].get_ydata().tolist()) == ("Unit y", [3, 10, 2])
    assert below.get_yticklabels()[0].get_text() == "3"
    pyplot.close(figure)
    with pytest.raises(iw.InputError, match="no unit 'z'"):
        iw.Scores(parts).plot("z")


def test_the_command_writes_what_the_library_gives(command, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((900, 3)), columns=list("abc"))
    table.loc[700:, "b"] += 10
    table.to_parquet(source := tmp_path / "table.parquet")
    scores = iw.score(table, train=300)
    assert np.isnan(scores.total[:300]).all()
    assert scores.total[720:].min() > scores.total[300:700].max()
    assert command(source, "--train", 300, "--output", tmp_path / "out.parquet", verb="score").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), scores.to_frame())
    assert "would overwrite" in command(source, "--output", source, verb="score").err
    assert "must end in" in command(source, "--output", tmp_path / "out.txt", verb="score").err


def test_a_cut_link_between_two_valued_columns_raises_their_shares():
    rng = np.random.default_rng(3)
    table = rng.random((1900, 6)) < 0.5
    table[:1500, 1] = table[:1500, 4] ^ (rng.random(1500) < 0.05)
    scores = iw.score(table, train=1000)
    assert scores.total[1560:].min() > np.quantile(scores.total[1000:1500], 0.95)
    assert set(np.argsort(scores.contributions[1560:].mean(axis=0))[-2:]) == {1, 4}


def test_prices_score_low_wherever_they_wander_and_high_in_a_crash():
    returns = 0.01 * np.random.default_rng(4).standard_normal((3000, 5)) + 0.001
    returns[2900:] *= 4
    total = iw.score(100 * np.exp(returns.cumsum(axis=0)), train=500).total
    assert np.median(total[500:2900]) < 1
    assert total[2920:2960].min() > total[600:2900].max()


@pytest.mark.parametrize("factor", [0, 0.2, 5])
def test_a_gauge_that_wanders_like_a_price_scores_high_while_its_fault_is_open(factor):
    table = 100 * np.exp(0.005 * np.random.default_rng(5).standard_normal((1700, 3)).cumsum(axis=0))
    table[1500:, 1] *= factor
    scores = iw.score(table, train=1000)
    assert scores.total[1510:].min() > scores.total[1000:1500].max()
    assert (scores.contributions[1510:].argmax(axis=1) == 1).all()
