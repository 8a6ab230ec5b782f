"""The whole loop: Prometheus scrapes some services, the command follows it, and the shipped rule fires."""

import json
import signal
import subprocess
import sys
import time
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from servers import Alertmanager, Prometheus, free_port, needs_alertmanager, needs_prometheus, serving, until

STEP, TRAIN = 0.1, 600
SERVICES = ("api", "cart", "db", "search", "web")


class Services:
    """Their latencies follow one load."""

    def __init__(self):
        self._random = np.random.default_rng(0)
        self.slow = None

    def latencies(self):
        values = 50 + 4 * self._random.normal() + 2 * self._random.normal(size=len(SERVICES))
        return values + 15 * (np.array(SERVICES) == self.slow)

    def __call__(self, request):
        pairs = zip(SERVICES, self.latencies(), strict=True)
        return 200, "".join(f'latency{{service="{name}"}} {value}\n' for name, value in pairs)


@needs_prometheus
@pytest.mark.long
def test_a_fault_pages_through_kills_of_both_and_its_repair_clears_the_page(tmp_path):
    services, port, printed = Services(), free_port(), tmp_path / "alarms.jsonl"

    def watch(prometheus):
        options = (
            f"--prometheus {prometheus.url} --query latency --every {STEP}s --wait 0.3s --start {times[0]}"
        )
        options += f" --train {TRAIN} --arl 1e6 --metrics {port} --hold 1s --state state --json"
        with printed.open("a") as out:
            command = [sys.executable, "-m", "isingwatch", "watch", *options.split()]
            return subprocess.Popen(command, cwd=tmp_path, stdout=out)

    def changes(prometheus):
        return [alert for alert in prometheus.firing() if alert["labels"]["alertname"] == "IsingwatchChange"]

    with serving(services) as address:
        times = int(time.time()) - STEP * np.arange(TRAIN + 100, 0, -1)
        names = [f'latency{{instance="{address}",job="shop",service="{name}"}}' for name in SERVICES]
        configuration = {
            "global": {"scrape_interval": "100ms", "evaluation_interval": "200ms"},
            "rule_files": [str(files("isingwatch.live") / "isingwatch.rules.yml")],
            "scrape_configs": [
                {"job_name": "shop", "static_configs": [{"targets": [address]}]},
                {
                    "job_name": "monitor",
                    "scrape_interval": "500ms",
                    "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
                },
            ],
        }
        history = pd.DataFrame([services.latencies() for _ in times], times, names)
        with Prometheus(tmp_path, history, configuration) as prometheus:
            process = watch(prometheus)
            try:
                until(lambda: prometheus.query(f"isingwatch_rows_total > {len(history)}"))
                assert not prometheus.firing()

                # The fault begins while nobody is watching.
                until((tmp_path / "state").exists)
                process.kill()
                process.wait()
                services.slow = "cart"
                process = watch(prometheus)
                [alert] = until(lambda: changes(prometheus))
                assert (alert["labels"]["suspect"], alert["labels"]["severity"]) == (names[1], "critical")
                assert 'service="cart"' in alert["annotations"]["summary"]

                prometheus.kill()
                prometheus.start()
                until(lambda: prometheus.query("count_over_time(latency[1s]) > 2") and changes(prometheus))
                services.slow = None
                until(lambda: prometheus.query("isingwatch_open_alarms == 0") and not prometheus.firing())
                process.terminate()
                assert process.wait() == 128 + signal.SIGTERM
            finally:
                process.kill()
    # After the kill, an alarm may have been printed again.
    alarms = [json.loads(line) for line in dict.fromkeys(printed.read_text().splitlines())]
    assert str(alarms[0]["row"]) == alert["labels"]["row"]
    assert alarms[0]["row"] in [alarm["resolves"] for alarm in alarms]


@needs_prometheus
@needs_alertmanager
def test_an_incident_pages_once_through_a_restart_and_accepting_it_ends_the_page(command, tmp_path):
    services, port, pages = Services(), free_port(), []

    def webhook(request):
        pages.extend(json.loads(request.rfile.read(int(request.headers["Content-Length"])))["alerts"])
        return 200, ""

    def watch():
        arguments = [sys.executable, "-m", "isingwatch", "watch", "--config", tmp_path / "job.toml"]
        return subprocess.Popen(arguments, stdout=subprocess.DEVNULL)

    with serving(services) as address, serving(webhook) as hook:
        # Only what is routed by the suspect's own label gets to the webhook.
        team = {"receiver": "cart", "matchers": ['service="cart"', 'severity="critical"']}
        waits = {"group_wait": "100ms", "group_interval": "200ms", "group_by": ["..."]}
        routing = {
            "route": {"receiver": "nobody", "routes": [team], **waits},
            "receivers": [
                {"name": "nobody"},
                {"name": "cart", "webhook_configs": [{"url": f"http://{hook}"}]},
            ],
        }
        alertmanager = Alertmanager(tmp_path / "alertmanager", routing)
        times = int(time.time()) - STEP * np.arange(TRAIN + 100, 0, -1)
        names = [f'latency{{instance="{address}",job="shop",service="{name}"}}' for name in SERVICES]
        configuration = {
            "global": {"scrape_interval": "100ms", "evaluation_interval": "200ms"},
            "rule_files": [str(files("isingwatch.live") / "isingwatch.rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.url[7:]]}]}]},
            "scrape_configs": [
                {"job_name": "shop", "static_configs": [{"targets": [address]}]},
                {
                    "job_name": "monitor",
                    "scrape_interval": "500ms",
                    "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
                },
            ],
        }
        history = pd.DataFrame([services.latencies() for _ in times], times, names)
        with alertmanager, Prometheus(tmp_path, history, configuration) as prometheus:
            job = {"prometheus": prometheus.url, "query": "latency", "every": f"{STEP}s", "wait": "0.3s"}
            job |= {"start": times[0], "train": TRAIN, "arl": 1e6, "adopt": "never", "metrics": port}
            job |= {"state": "state", "report": "page.html"}
            (tmp_path / "job.toml").write_text("".join(f"{key} = {json.dumps(job[key])}\n" for key in job))
            process = watch()
            try:
                until((tmp_path / "page.html").exists)
                until(lambda: prometheus.query(f"isingwatch_rows_total > {len(history) + 5}"))
                services.slow = "cart"
                [page] = until(lambda: list(pages))
                assert f"{names[1]} reads " in page["annotations"]["summary"]
                assert "It began at about" in page["annotations"]["description"]
                assert (page["labels"]["exported_job"], "summary" in page["labels"]) == ("shop", False)

                process.kill()
                process.wait()
                until(lambda: prometheus.query('count_over_time((up{job="monitor"} == 0)[10s:500ms]) > 1'))
                assert prometheus.firing()
                process = watch()
                until(lambda: prometheus.query("isingwatch_open_alarms == 1"))

                [incident] = command(tmp_path / "state", "--json", verb="status").alarms[0]["incidents"]
                assert (str(incident["row"]), pages) == (page["labels"]["row"], [page])
                assert "Accepted" in command(tmp_path / "state", incident["row"], verb="accept").out
                until(lambda: len(pages) > 1)
                assert [(each["status"], each["labels"]) for each in pages[1:]] == [
                    ("resolved", page["labels"])
                ]
                assert process.poll() is None
            finally:
                process.kill()
                process.wait()
