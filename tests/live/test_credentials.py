"""Credentials reach the server, and nothing else. The server is a stand-in that echoes them."""

from base64 import b64encode
from itertools import product
from urllib.parse import quote

import numpy as np
import pytest
from servers import free_port, serving

SECRET = "s3cr/t+word"
BASIC = b64encode(f"me:{SECRET}".encode()).decode()
RANGE = ("--query", "x", "--start", 1_700_000_040, "--end", 1_700_006_040, "--train", 50)
WAYS = {
    "token": ("{}", {"TOKEN": SECRET + "\n"}, f"Bearer {SECRET}"),
    "token file": ("{}", {"TOKEN_FILE": "../token"}, f"Bearer {SECRET}"),
    "password": ("{}", {"USER": "me", "PASSWORD": SECRET}, f"Basic {BASIC}"),
    "user in the address": ("http://me@{}", {"PASSWORD": SECRET}, f"Basic {BASIC}"),
    "password in the address": (f"http://me:{quote(SECRET, safe='')}@{{}}/", {}, f"Basic {BASIC}"),
    "key in the address": (f"http://{{}}/?key={quote(SECRET, safe='')}", {}, quote(SECRET, safe="")),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "token").write_text(SECRET + "\n")
    (tmp_path / "outputs").mkdir()
    monkeypatch.chdir(tmp_path / "outputs")
    monkeypatch.setenv("ISINGWATCH_TRACEBACK", "1")
    monkeypatch.setattr("isingwatch.live.follower._SECONDS_FOR_FIRST_CONTACT", -1)
    return tmp_path / "outputs"


def assert_no_secret(result, folder):
    written = result.out + result.err + "".join(path.read_text("latin-1") for path in folder.iterdir())
    assert "s3cr" not in written
    assert BASIC not in written


@pytest.mark.parametrize(
    ("way", "status"),
    [
        *((way, 401) for way in WAYS),
        *product(["token", "password in the address", "key in the address"], [200, 500]),
    ],
)
def test_they_are_sent_and_never_repeated(way, status, command, folder, monkeypatch):
    url, environment, expected = WAYS[way]
    for name, value in environment.items():
        monkeypatch.setenv(f"ISINGWATCH_PROMETHEUS_{name}", value)
    heard = []

    def answer(request):
        heard.append(f"You sent {request.path} {request.headers['Authorization']}")
        if status != 200:
            return status, {"status": "error", "error": heard[-1]}
        times = range(int(float(request.form["start"])), int(float(request.form["end"])) + 1, 60)
        bits = np.random.default_rng(0).integers(0, 2, (3, len(times))).astype(str).tolist()
        series = [
            {"metric": {"n": str(n)}, "values": list(zip(times, own, strict=True))}
            for n, own in enumerate(bits)
        ]
        data = {"resultType": "matrix", "result": series}
        return 200, {"status": "success", "data": data, "warnings": [heard[-1]]}

    with serving(answer) as address:
        result = command(
            "--prometheus", url.format(address), *RANGE, "--state", "state", "--report", "a.html"
        )
    assert result.status == {200: 0, 401: 2, 500: 3}[status]
    assert all(expected in request for request in heard)
    assert "You sent" in result.err
    assert (folder / "state").exists() == (folder / "a.html").exists() == (status == 200)
    assert_no_secret(result, folder)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--prometheus", "http://me:s3cret@{}", *RANGE), 3, "does not answer"),
        (("--prometheus", "http://me:s3cr/t@{}", *RANGE), 2, "an address such as"),
        (("--prometheus", "http://127.0.0.1:{port}/s3cret@{}", *RANGE), 2, "an address such as"),
        (("--prometheus", "htp://me:s3cret@{}", *RANGE), 2, "an address such as"),
        (("http://me:s3cret@{}",), 2, "--prometheus"),
    ],
)
def test_a_wrong_address_is_not_repeated_with_its_password(arguments, status, message, command, folder):
    port = free_port()
    result = command(*(str(part).format(f"127.0.0.1:{port}", port=port) for part in arguments))
    assert (result.status, message in result.err) == (status, True)
    assert_no_secret(result, folder)


def test_a_page_that_is_not_prometheus_is_named_as_such(command):
    with serving(lambda request: (200, "<html>Sign in</html>")) as address:
        result = command("--prometheus", address, *RANGE)
    assert (result.status, "not a reply of Prometheus" in result.err) == (2, True)
