"""`--config`, and `score` with the other inputs of `watch`."""

import pandas as pd
import pytest

import isingwatch as iw

JOB = """
file = "a.csv"
state = "job.state"
train = 300
arl = "1y"
min-change = 0.2
json = true
shifts = true
period = ["1h", "2h"]
ignore = ["Flow, m3/h"]
exclude = [
    [10, 20],
    "03:00..04:00=tank",
    { start = 2025-03-03T10:00:00, stop = "1h", columns = ["pump*", "tank"] },
]

[direction]
"pump*" = "up"

[tolerance]
tank = 2
"""


def test_a_file_holds_the_job_and_the_command_line_overrules_it(plant, command, tmp_path):
    plant.iloc[600:660, 0] += 50
    plant.iloc[1000:, 3] += 8
    plant.rename(columns={"fan": "Flow, m3/h"}).to_csv(tmp_path / "a.csv")
    (tmp_path / "job.toml").write_text(JOB)
    result = command("--config", tmp_path / "job.toml", "--arl", "2y", "--json")
    assert [alarm["suspects"][0] for alarm in result.alarms] == ["tank"]
    monitor = iw.Monitor.load(tmp_path / "job.state")
    settings = monitor.settings
    assert (settings.arl, settings.min_change, settings.period) == ("2y", 0.2, ("1h", "2h"))
    assert (settings.direction, settings.tolerance) == ({"pump*": "up"}, {"tank": "2"})
    assert [(span.start_row, span.columns) for span in monitor.excluded] == [
        (10, None),
        (180, ("tank",)),
        (600, ("pump_flow", "pump_heat", "tank")),
    ]
    looked_back = command("--config", tmp_path / "job.toml", "--json", verb="segment")
    assert [change["change_row"] for change in looked_back.alarms] == [1000]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tolerence = 3", "the nearest is tolerance"),
        ("train = ", "is not TOML"),
        ('json = "no"', "true or false"),
        ("[train]\nrows = 3", "does not take a table"),
        ("exclude = [3, 4]", "each span to exclude"),
        ('lags = "few"', "--lags"),
        (None, "job.toml: No such file"),
    ],
)
def test_a_bad_file_is_refused(command, tmp_path, text, cause):
    if text:
        (tmp_path / "job.toml").write_text(text)
    result = command("a.csv", "--config", tmp_path / "job.toml")
    assert (result.status, cause in result.err) == (2, True), result.err


def test_score_goes_on_from_a_state_of_its_own(plant, command, tmp_path):
    source, output, parts = tmp_path / "a.csv", tmp_path / "out.parquet", []
    job = source, "--train", 300, "--exclude", "400..420", "--state", tmp_path / "state"
    for stop in (500, 500, 700):
        plant[:stop].to_csv(source)
        assert command(*job, "--output", output, verb="score").status == 0
        parts.append(pd.read_parquet(output))
    assert list(map(len, parts)) == [500, 0, 200]
    whole = iw.score(source, train=300, exclude=[(400, 420)]).to_frame()
    pd.testing.assert_frame_equal(pd.concat(parts[::2], ignore_index=True), whole)
    assert "is a state of isingwatch score" in command(*job).err
