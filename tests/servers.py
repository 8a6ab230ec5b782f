"""Prometheus itself, and small stand-ins for it, each on a free port of the loopback address."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

PATIENCE = 120
"""Seconds after which something that should have happened is taken never to."""

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="needs the programs prometheus and promtool on the PATH",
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


class Prometheus:
    def __init__(self, folder, history, configuration=None, flags=()):
        """`history` has a column for each series, named as in PromQL, and is indexed by seconds."""
        self._folder, self._flags, self._port = folder, flags, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._client = httpx.Client(base_url=self.url, timeout=PATIENCE)
        lines = [
            f"{name} {value!r} {second:.3f}\n"
            for name in sorted(history)
            for second, value in history[name].dropna().items()
        ]
        (folder / "history.txt").write_text("".join(lines) + "# EOF\n")
        # JSON is YAML.
        (folder / "prometheus.yml").write_text(json.dumps(configuration or {}))
        load = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"]
        subprocess.run([*load, "--max-block-duration=100h"], cwd=folder, check=True, capture_output=True)

    def start(self):
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", *self._flags]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                ["prometheus", f"--web.listen-address=127.0.0.1:{self._port}", *flags],
                cwd=self._folder,
                stderr=log,
            )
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

    def firing(self):
        alerts = self._client.get("/api/v1/alerts").json()["data"]["alerts"]
        return [alert for alert in alerts if alert["state"] == "firing"]

    def query(self, text):
        return self._client.get("/api/v1/query", params={"query": text}).json()["data"]["result"]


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

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *request: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
