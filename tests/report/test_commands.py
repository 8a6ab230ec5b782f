import json
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import isingwatch as iw
from isingwatch.cli import demo

WITHOUT_EXTRAS = """
import sys
from importlib.abc import MetaPathFinder

class Absent(MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name in ("matplotlib", "pandas", "polars", "dask", "distributed", "jinja2"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
from isingwatch.cli.main import main
main()
"""


def command(folder, *arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, *arguments], cwd=folder, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == status, done.stderr
    return done


def test_the_demo_needs_no_extra_and_prints_the_truth_beside_the_alarms(tmp_path, page_data):
    lines = command(tmp_path, "demo").stdout.splitlines()
    truths = [index for index, line in enumerate(lines) if line.startswith("Truth")]
    for index, event in zip(truths, demo.EVENTS, strict=True):
        assert lines[index + 1].startswith(("Alarm", "Resolved"))
        assert all(node in line for node in event.nodes for line in lines[index : index + 2])
    assert page_data(tmp_path / "isingwatch-demo.html")["total"] == len(demo.EVENTS)


def test_the_demo_refuses_a_bad_path_in_one_line(tmp_path):
    done = command(tmp_path, "demo", "--report", "absent/page.html", status=2)
    assert done.stdout == "" and done.stderr.count("\n") == 1


@pytest.mark.parametrize("seed", range(1, 6))
def test_the_demo_does_not_depend_on_a_lucky_seed(seed):
    verdict = demo.compare(iw.watch(demo.simulated_plant(seed), train=demo.TRAIN, arl=demo.ARL))[-1]
    assert verdict.startswith("Caught 4 of 4") and verdict.endswith("False alarms: 0.")


def test_the_demo_owns_up_to_misses_wrong_links_and_false_alarms():
    first, second, *_ = iw.watch(demo.simulated_plant(0), train=demo.TRAIN, arl=demo.ARL)
    lines = demo.compare([replace(first, row=1200), first, replace(second, changes=first.changes)])
    assert lines.count("Missed.") == 2
    assert lines[-1] == "Caught 2 of 4 changes and named the link in 1. False alarms: 1."


def test_asking_for_the_report_changes_no_alarm(awkward_table, tmp_path, page_data):
    pd.DataFrame(awkward_table).to_csv(tmp_path / "table.csv", index=False)
    arguments = "watch", "table.csv", "--json", "--arl", "1e6"
    plain = command(tmp_path, *arguments).stdout
    assert command(tmp_path, *arguments, "--report", "page.html").stdout == plain
    alarms = [json.loads(line) for line in plain.splitlines()]
    assert alarms[0]["changes"][0]["nodes"] == list(awkward_table)[:2]
    assert [entry["row"] for entry in page_data(tmp_path / "page.html")["alarms"]] == [
        a["row"] for a in alarms
    ]
