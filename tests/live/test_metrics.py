"""What `--metrics` serves, as a scraper reads it."""

import os
import socket
import threading
from contextlib import closing
from dataclasses import replace

import httpx
import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from servers import free_port, until

from isingwatch.core.alarm import Alarm, Change
from isingwatch.live import metrics
from isingwatch.live.metrics import Metrics, MetricsServer, Status

ALARM = Alarm(
    row=7,
    change_row=1,
    statistic=2,
    threshold=1,
    scope="edge",
    changes=(Change(("a", "b"), "added", 0, 1),),
    change_interval=(0, 2),
)
CLIENT = httpx.Client()


def scrape(url):
    """The samples of each name, less its prefix."""
    samples = {}
    for family in text_string_to_metric_families(CLIENT.get(url).raise_for_status().text):
        for sample in family.samples:
            samples.setdefault(sample.name.removeprefix("isingwatch_"), []).append(sample)
    return samples


def missed(served):
    return [
        sample.labels["row"]
        for family in served.collect()
        if "missed" in family.name
        for sample in family.samples
    ]


def test_names_stay_text_and_the_series_are_few():
    names = ('a"} 1\nisingwatch_open_alarms 0\\', "\ud800é", "x" * 10_000, *range(1000))
    served = Metrics()
    alarms = [replace(ALARM, row=row, suspects=names) for row in range(500)]
    served.publish(Status(alarms, adopted=alarms[:481]))
    with closing(MetricsServer("0", served)) as server:
        assert server.url.startswith("http://127.0.0.1:")
        samples = scrape(server.url)
    assert [sample.value for sample in samples["open_alarms"]] == [500]
    assert [sample.labels["row"] for sample in samples["open_alarm"]] == list(map(str, range(480, 500)))
    assert [sample.labels["adopted"] for sample in samples["open_alarm"]] == ["true"] + ["false"] * 19
    suspects = [sample.labels["suspect"] for sample in samples["open_alarm_suspect"]]
    assert suspects == [names[0], "\\ud800é", "x" * (metrics.LONGEST_LABEL - 3) + "...", "0", "1"] * 20


@pytest.mark.parametrize(("scrapes_while_open", "expected"), [(0, ["7"]), (1, ["7"]), (2, [])])
def test_an_alarm_that_scrapes_missed_is_shown_for_a_while(scrapes_while_open, expected):
    now = [1000.0]
    served = Metrics(lambda: now[0])
    served.publish(Status([ALARM]), [ALARM])
    assert not any(missed(served) for _ in range(scrapes_while_open))
    served.publish(Status(), [replace(ALARM, row=9, resolves=7)])
    restarted = Metrics(lambda: now[0])
    restarted.restore(served.state())
    for wait, shown in ((86_400, expected), (500, expected), (500, [])):
        now[0] += wait
        assert missed(restarted) == shown


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_served_through_a_fault_a_restart_and_a_repair(command, tmp_path):
    values = np.random.default_rng(1).choice([-1, 1], (1500, 4))
    values[600:800, 3] = values[600:800, 1]
    table = pd.DataFrame(
        values, pd.date_range("2024-01-01", periods=1500, freq="min", tz="UTC"), list("abcd")
    )
    table = table.astype(float).rename_axis("time")
    table.iloc[1100:, 2] = np.nan
    lines, port, seen = table.to_csv().splitlines(keepends=True), free_port(), []
    os.mkfifo(tmp_path / "pipe")

    def send(stops):
        with (tmp_path / "pipe").open("w") as pipe:
            for start, stop in zip([-1, *stops], stops, strict=False):
                pipe.writelines(lines[start + 1 : stop + 1])
                pipe.flush()
                url = f"http://127.0.0.1:{port}/metrics"
                until(lambda url=url, stop=stop: scrape(url)["rows_total"][0].value == stop)
                seen.append(scrape(url))

    alarms = []
    for stops in ([500, 750], [750, 1500]):
        sender = threading.Thread(target=send, args=(stops,), daemon=True)
        sender.start()
        options = ("--train", 300, "--arl", 1e6, "--json", "--metrics", port, "--state", tmp_path / "state")
        alarms += command(tmp_path / "pipe", *options).alarms
        sender.join()

    def values_of(name):
        return [samples[name][0].value for samples in seen]

    assert [alarm["resolves"] for alarm in alarms] == [None, alarms[0]["row"], None]
    assert alarms[2]["changes"][0]["kind"] == "silent"
    assert values_of("open_alarms") == [0, 1, 1, 1]
    assert [sum(each.value for each in samples["alarms_total"]) for samples in seen] == [0, 1, 1, 2]
    assert values_of("watched_ratio") == [1, 1, 1, 0.75]
    assert values_of("last_row_timestamp_seconds") == [
        table.index[row].timestamp() for row in (499, 749, 749, 1499)
    ]
    assert values_of("expected_lag_seconds") == [120] * 4
    assert values_of("evidence_ratio")[0] < 1
    assert [sample.labels["suspect"] for sample in seen[2]["open_alarm_suspect"]] == alarms[0]["suspects"]
    # The silence may be adopted before any scrape shows it, and is then rightly among the missed.
    assert str(alarms[0]["row"]) not in [sample.labels["row"] for sample in seen[3].get("missed_alarm", [])]


def test_a_port_that_cannot_be_had_is_refused(command, tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in command(tmp_path / "a.csv", "--metrics", taken.getsockname()[1]).err
    for address in ("70000", "http"):
        result = command(tmp_path / "a.csv", "--metrics", address)
        assert (result.status, "takes a port" in result.err) == (2, True)


def open_labels(served):
    [family] = [family for family in served.collect() if family.name == "isingwatch_open_alarm"]
    return [sample.labels for sample in family.samples]


@pytest.mark.parametrize("scrapes_while_open", [0, 1, 3])
def test_a_short_alarm_is_shown_for_long_enough_to_page(scrapes_while_open):
    now = [1000.0]
    served = Metrics(lambda: now[0], hold=300)
    served.publish(Status([ALARM]), [ALARM], [ALARM])
    before = [open_labels(served) for _ in range(scrapes_while_open)]
    served.publish(Status(), [replace(ALARM, row=9, resolves=7)])
    [labels] = open_labels(served)
    assert all(each == [labels] for each in before)
    restarted = Metrics(lambda: now[0], hold=300)
    restarted.restore(served.state())
    for wait, shown in ((299, [labels]), (2, [])):
        now[0] += wait
        assert (open_labels(restarted), missed(restarted)) == (shown, [])


def test_an_alarm_that_is_accepted_or_withdrawn_is_not_held():
    for status, alarms in (
        (Status(accepted={(None, 7)}), []),
        (Status(), [replace(ALARM, row=9, resolves=7, withdrawn=True)]),
    ):
        served = Metrics(hold=300)
        served.publish(Status([ALARM]), [ALARM], [ALARM])
        served.publish(status, alarms)
        assert not open_labels(served)


def test_a_suspects_labels_cannot_displace_the_alarms_own():
    theirs = {"severity": "low", "adopted": "true", "__name__": "up", "a.b": "c", "service": 'x"\n'}
    served = Metrics(more_labels=lambda alarm: ({}, theirs))
    served.publish(Status([ALARM]))
    [labels] = open_labels(served)
    assert (labels["severity"], labels["exported_severity"], labels["adopted"]) == (
        "critical",
        "low",
        "false",
    )
    assert labels["service"] == theirs["service"]
    assert not labels.keys() & {"__name__", "a.b"}
