"""The shipped alert rules, under `promtool test rules`."""

import json
import subprocess

from servers import needs_prometheus
from typer.testing import CliRunner

from isingwatch.cli.main import app

TARGET = 'job="a",instance="b"'
CASES = {
    # Each series has a value a minute. The alert is quiet, fires, and is quiet again at these minutes.
    "Change": ({"isingwatch_open_alarm": "_x9 1x10 stale"}, (8, 9, 20)),
    "MissedChange": ({"isingwatch_missed_alarm": "_x9 1x10 stale"}, (8, 9, 20)),
    "Blind": ({"isingwatch_watched_ratio": "1x5 0.2x10 0.9x30 0.2x20 1x5"}, (47, 65, 71)),
    "Behind": (
        {
            "isingwatch_last_row_timestamp_seconds": "0+60x30 1800x20 3120+60x10",
            "isingwatch_expected_lag_seconds": "90x70",
        },
        (35, 45, 55),
    ),
    "Down": ({"isingwatch_open_alarms": "0x9 stale", "up": "1x9 0x600 1x5"}, (12, 600, 613)),
}


@needs_prometheus
def test_each_rule_fires_and_clears(tmp_path):
    (tmp_path / "rules.yml").write_text(CliRunner().invoke(app, ["rules"]).stdout)
    other_target = {"series": 'up{job="other",instance="b"}', "values": "0x700"}
    tests = [
        {
            "interval": "1m",
            "input_series": [
                other_target,
                *({"series": f"{name}{{{TARGET}}}", "values": values} for name, values in series.items()),
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": f"{minute}m",
                    "exp_samples": [{"labels": f'{{alertname="Isingwatch{alert}"}}', "value": 1}] * fires,
                }
                for minute, fires in zip(minutes, (False, True, False), strict=True)
            ],
        }
        for alert, (series, minutes) in CASES.items()
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": tests}))
    for arguments in (("check", "rules", "rules.yml"), ("test", "rules", "tests.yml")):
        done = subprocess.run(["promtool", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@needs_prometheus
def test_a_failed_scrape_neither_ends_a_page_nor_brings_one_back(tmp_path):
    (tmp_path / "rules.yml").write_text(CliRunner().invoke(app, ["rules"]).stdout)
    series = {
        f"up{{{TARGET}}}": "1 1 1 0 0 1 1 0 1",
        f'isingwatch_open_alarm{{{TARGET},row="1",adopted="false"}}': "1 1 1 stale _ 1 stale",
        f'isingwatch_open_alarm{{{TARGET},row="1",adopted="true"}}': "_ _ _ _ _ _ 1 stale 1",
    }
    # Nor is a maintenance window blindness.
    series |= {
        f"isingwatch_watched_ratio{{{TARGET}}}": "0x30",
        f"isingwatch_excluded_ratio{{{TARGET}}}": "1x30",
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": "count(ALERTS)",
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": "{}", "value": 1}] * (minute < 6),
            }
            for minute in (*range(9), 25)
        ],
    }
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    done = subprocess.run(
        ["promtool", "test", "rules", "tests.yml"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
