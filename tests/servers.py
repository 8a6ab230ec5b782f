"""Prometheus, VictoriaMetrics, Alertmanager and small stand-ins, each on a free loopback port."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import pandas as pd
import pytest

from isingwatch.live.follower import Follower, Span
from isingwatch.live.pages import Pages
from isingwatch.live.queries import Query
from isingwatch.live.server import Server
from isingwatch.reading.table import Table

PATIENCE = 120
"""Seconds after which something that should have happened is taken never to."""

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="needs the programs prometheus and promtool on the PATH",
)
needs_victoria_metrics = pytest.mark.skipif(
    not shutil.which("victoria-metrics"), reason="needs the program victoria-metrics on the PATH"
)
needs_alertmanager = pytest.mark.skipif(
    not shutil.which("prometheus-alertmanager"),
    reason="needs the program prometheus-alertmanager on the PATH",
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition):
    """Its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def samples_of(history):
    """`history` has a column for each series, named as in PromQL, and is indexed by seconds."""
    return [(name, *sample) for name in sorted(history) for sample in history[name].dropna().items()]


class Program:
    def __init__(self, folder, arguments):
        self._folder, address = folder, f"127.0.0.1:{free_port()}"
        self._arguments = [argument.replace("ADDRESS", address) for argument in arguments]
        self.url = f"http://{address}"
        self._client = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    def start(self):
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(self._arguments, cwd=self._folder, stderr=log)
        until(self._is_ready)

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            return self._client.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *failure):
        self.kill()
        self._client.close()

    def query(self, text):
        return self._client.get("/api/v1/query", params={"query": text}).json()["data"]["result"]


class Prometheus(Program):
    def __init__(self, folder, history, configuration=None, flags=()):
        places = ["--web.listen-address=ADDRESS", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        super().__init__(folder, ["prometheus", *places, *flags])
        lines = [f"{name} {value!r} {second:.3f}\n" for name, second, value in samples_of(history)]
        (folder / "history.txt").write_text("".join(lines) + "# EOF\n")
        # JSON is YAML.
        (folder / "prometheus.yml").write_text(json.dumps(configuration or {}))
        load = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"]
        subprocess.run([*load, "--max-block-duration=100h"], cwd=folder, check=True, capture_output=True)

    def firing(self):
        alerts = self._client.get("/api/v1/alerts").json()["data"]["alerts"]
        return [alert for alert in alerts if alert["state"] == "firing"]


class Alertmanager(Program):
    def __init__(self, folder, configuration):
        places = ["--web.listen-address=ADDRESS", "--config.file=alertmanager.yml", "--storage.path=data"]
        folder.mkdir()
        # With no address, it opens no port for a cluster.
        super().__init__(folder, [self._program(folder), *places, "--cluster.listen-address="])
        (folder / "alertmanager.yml").write_text(json.dumps(configuration))

    @staticmethod
    def _program(folder):
        """Debian's build reads its templates from a fixed folder, which only an installed package has.

        Of one that was just unpacked, a copy is run in which that path is relative, and as long.
        """
        program, templates = (
            Path(shutil.which("prometheus-alertmanager")),
            "usr/share/prometheus/alertmanager",
        )
        if Path("/", templates).is_dir():
            return str(program)
        (folder / "usr").symlink_to(program.resolve().parents[1])
        copy = Path(shutil.copy(program, folder))
        copy.write_bytes(program.read_bytes().replace(f"/{templates}".encode(), f"{templates}/".encode()))
        return str(copy)


class VictoriaMetrics(Program):
    def __init__(self, folder, history, flags=()):
        super().__init__(folder, ["victoria-metrics", "-httpListenAddr=ADDRESS", *flags])
        self._samples = samples_of(history)

    def __enter__(self):
        self.start()
        lines = [f"{name} {value!r} {round(second * 1000)}\n" for name, second, value in self._samples]
        try:
            self._client.post("/api/v1/import/prometheus", content="".join(lines)).raise_for_status()
            until(lambda: self._count_stored() == len({name for name, _, _ in self._samples}))
        except BaseException:
            self.kill()
            raise
        return self

    def _count_stored(self):
        self._client.get("/internal/force_flush")
        wanted = {"match[]": '{__name__=~".+"}', "start": min(second for _, second, _ in self._samples)}
        return len(self._client.get("/api/v1/series", params=wanted).json()["data"])


def frame(items):
    """The tables among what a follower gives, indexed by seconds."""
    parts = [
        pd.DataFrame(item.columns.T, [int(moment.timestamp()) for moment in item.index], item.names)
        for item in items
        if isinstance(item, Table)
    ]
    return pd.concat(parts).sort_index(axis=1)


def following(url, queries, first, last, step, **options):
    """Times are in seconds."""
    with closing(Server(url)) as server:
        pages = Pages(server, [Query.parse(text) for text in queries], step * 1000, {})
        yield from Follower(pages, Span(first * 1000, last * 1000, step * 1000, **options), proven=False)


@contextmanager
def serving(answer):
    """The address of a server that gives `answer(request)`: a status, and text or what JSON can hold."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.form = dict(parse_qsl(urlsplit(self.path).query))
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_CONNECT = do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *request: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
