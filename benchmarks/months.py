"""Whether the memory of a live run stays flat while columns come and go.

    python benchmarks/months.py                     # ten million rows
    python benchmarks/months.py --rows 1000000

The whole command, with --state and --metrics, follows a stand-in for Prometheus, which makes up the rows
of a second each: storing them in the real server would take far longer than watching them. Eight series
follow one load. Four of them last, and each of the others is replaced by a new one every --lifetime rows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families
from scipy.special import ndtri

FIRST = 1_600_000_000
LASTING = PASSING = 4
STAGES = 10


def noise(rows, stream):
    """The same for a row however it is asked for."""
    generator = np.random.Philox(key=stream, counter=int(rows[0]))
    return ndtri((generator.random_raw(4 * len(rows))[::4] + 0.5) / 2.0**64)


def reply(first, last, lifetime):
    times = np.arange(first, last + 1)
    load, series = noise(times, 0), []
    for place in range(LASTING + PASSING):
        values = (50 + 4 * load + 3 * noise(times, place + 1)).round(2)
        generations = (times + place * lifetime // PASSING) // lifetime * (place >= LASTING)
        for generation in np.unique(generations):
            own = generations == generation
            samples = list(zip(times[own].tolist(), map(str, values[own].tolist()), strict=True))
            series.append({"metric": {"__name__": "x", "pod": f"{place}-{generation}"}, "values": samples})
    return {"status": "success", "data": {"resultType": "matrix", "result": series}}


def stand_in(lifetime):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            form = dict(parse_qsl(urlsplit(self.path).query))
            body = json.dumps(reply(int(float(form["start"])), int(float(form["end"])), lifetime))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *request: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--lifetime", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, httpx.Client(timeout=120) as client:
        state, log = Path(folder, "state"), Path(folder, "log")
        options = f"--prometheus {stand_in(arguments.lifetime)} --query x --every 1s --start {FIRST}"
        options += " --train 2000 --arl 1e7 --metrics 0 --json"
        with log.open("w") as out:
            command = [sys.executable, "-m", "isingwatch", "watch", *options.split(), "--state", state]
            process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=out)
        try:
            while not (urls := [word for word in log.read_text().split() if word.endswith("/metrics.")]):
                wait(process, log)
            print("| Rows | Series so far | Peak MB in this tenth | State, MB | Watched | Alarms | CPU s |")
            print("|---|---|---|---|---|---|---|")
            for stage in range(1, STAGES + 1):
                peak, rows = 0, 0
                while rows < arguments.rows * stage // STAGES or not state.exists():
                    wait(process, log)
                    families = text_string_to_metric_families(client.get(urls[0][:-1]).text)
                    now = {sample.name: sample.value for family in families for sample in family.samples}
                    peak, rows = max(peak, process.memory_info().rss), int(now["isingwatch_rows_total"])
                print(
                    f"| {rows:,} | {LASTING + PASSING + PASSING * rows // arguments.lifetime:,} "
                    f"| {peak / 2**20:.0f} | {state.stat().st_size / 2**20:.1f} "
                    f"| {now['isingwatch_watched_ratio']:.0%} | {now['isingwatch_alarms_total']:.0f} "
                    f"| {sum(process.cpu_times()[:2]):.0f} |",
                    flush=True,
                )
        finally:
            process.kill()
            process.wait()


def wait(process, log):
    time.sleep(0.2)
    if process.poll() is not None:
        raise SystemExit(f"the run ended early:\n{log.read_text()[-2000:]}")


if __name__ == "__main__":
    main()
