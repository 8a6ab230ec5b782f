"""`--by` with a label, and `score`, on a real Prometheus."""

import time

import numpy as np
import pandas as pd
import pytest
from servers import Prometheus, needs_prometheus

from isingwatch.cli.feeding import Feeder
from isingwatch.reading.prometheus_reply import series_name
from isingwatch.reading.series import labels_of

pytestmark = needs_prometheus
TIMES = int(time.time()) // 60 * 60 - 60 * np.arange(800, 100, -1)


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    names = [f'{metric}{{host="{host}"}}' for host in "abc" for metric in ("cpu", "load")] + ["calls"]
    history = pd.DataFrame(np.random.default_rng(0).normal(50, 1, (len(TIMES), 7)), TIMES, names)
    history.loc[TIMES[550] :, 'cpu{host="b"}'] += 9
    with Prometheus(tmp_path_factory.mktemp("hosts"), history) as server:
        yield "--prometheus", server.url, "--query", '{__name__=~"cpu|load|calls"}', "--start", TIMES[0]


def test_each_host_is_a_unit_through_a_stop_among_the_hosts_of_one_time(
    options, command, tmp_path, monkeypatch
):
    job = *options, "--end", TIMES[-1], "--by", "host", "--train", 300, "--arl", 1e6, "--json"
    whole = command(*job)
    [alarm] = whole.alarms
    assert (alarm["unit"], alarm["changes"][0]["nodes"][0], alarm["change_row"]) == ("b", "cpu", 550)

    feed = Feeder.feed

    def cut_off(feeder, table):
        if len(table) > 100:
            yield from feed(feeder, table[:100])
            raise ConnectionError("the line is down")
        yield from feed(feeder, table)

    with monkeypatch.context() as patch:
        patch.setattr(Feeder, "feed", cut_off)
        assert command(*job, "--state", tmp_path / "state").status == 3
    assert command(tmp_path / "state", "--json", verb="status").alarms[0]["rows"] % 3 == 1
    resumed = command(*job, "--state", tmp_path / "state")
    assert (resumed.alarms, "seen before" in resumed.err) == (whole.alarms, False)
    assert f"resumes from row {3 * len(TIMES)}" in resumed.err


def test_looking_back_takes_a_label_and_a_wrong_one_is_refused(options, command):
    [change] = command(*options, "--end", TIMES[-1], "--by", "host", "--json", verb="segment").alarms
    assert (change["unit"], change["change_row"]) == ("b", 550)
    assert "no series has; theirs are 'host'" in command(*options, "--by", "hots").err


def test_score_reads_a_server(options, command, tmp_path):
    output = tmp_path / "scores.csv"
    assert command(*options, "--end", TIMES[-1], "--train", 300, "--output", output, verb="score").status == 0
    assert (
        pd.read_csv(output).filter(like="contribution")[550:].sum().idxmax() == 'contribution:cpu{host="b"}'
    )


def test_labels_come_back_from_a_name():
    labels = {"__name__": "up", "path": 'a,b="c"}\\\n', "zone": "é"}
    assert labels_of(series_name(labels)) == labels
    assert labels_of("Flow {m3}") == labels_of(3) == {}
