"""The HTTP API of a Prometheus server. Credentials go no further than this module."""

import json
import os
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

import httpx

from isingwatch.core.errors import InputError

ENVIRONMENT = "ISINGWATCH_PROMETHEUS_"

# A little longer than the two minutes after which the server gives a query up, and says so.
_TIMEOUT = httpx.Timeout(130, connect=5)
_MOST_REPLY_BYTES = 48 << 20
_LONGEST_MESSAGE = 300
_LONGEST_IN_ADDRESS = 2000
_SIGNS_OF_SIZE = ("maximum resolution", "too many samples", "exceeds the limit")
_SIGNS_OF_AMBIGUITY = ("duplicate series", "multiple matches", "same labelset")


class Unavailable(ConnectionError):
    """The server could not answer now, and may later."""


class Refused(InputError):
    """The server will not answer this request."""


class Ambiguous(Refused):
    """At some time in the range, the query meets two series where it needs one."""


class TooLarge(InputError):
    """The server may answer for fewer rows."""


class TooSlow(Unavailable):
    """The server may answer later, or for fewer rows."""


class Server:
    def __init__(self, url: str) -> None:
        address = _address(url)
        self.name = str(address.copy_with(username=None, password=None, query=None, fragment=None)).rstrip(
            "/"
        )
        """The address without anything that may be secret."""
        self._parameters = address.params
        self._user = address.username or _setting("USER")
        self._password = address.password or _setting("PASSWORD")
        self._token, self._token_file = _setting("TOKEN"), _setting("TOKEN_FILE")
        if bool(self._user or self._password) + bool(self._token) + bool(self._token_file) > 1:
            raise InputError(
                f"give only one of {ENVIRONMENT}TOKEN, {ENVIRONMENT}TOKEN_FILE, and a user with a password"
            )
        # Some services take a key in place of the user's name.
        self._secrets = {self._password or self._user, *address.params.values()}
        self._authorization()
        self._client = httpx.Client(timeout=_TIMEOUT)

    def close(self) -> None:
        self._client.close()

    def query_range(self, query: str, first: int, last: int, step: int) -> Any:
        """Times are in milliseconds, and `last` is included."""
        times = {"start": first, "end": last, "step": step}
        spelled = {name: f"{value / 1000:.3f}" for name, value in times.items()}
        return self._ask("query_range", {"query": query, **spelled})

    def types_of(self, metric: str) -> set[str]:
        """What the targets that are now scraped say of the metric. Not every server knows."""
        try:
            data = self._ask("metadata", {"metric": metric}).get("data")
        except Refused:
            return set()
        return {entry.get("type") for entry in data.get(metric, ())} if isinstance(data, dict) else set()

    def without_secrets(self, text: str) -> str:
        """For whatever the server says: a proxy may echo the request."""
        spellings = {form for secret in (*self._secrets, self._sent) if secret for form in _spellings(secret)}
        for secret in sorted(spellings, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:_LONGEST_MESSAGE]

    def _authorization(self) -> dict[str, str]:
        if self._user or self._password:
            kind, secret = "Basic", b64encode(os.fsencode(f"{self._user}:{self._password}")).decode()
        else:
            kind, secret = "Bearer", self._current_token()
        if not (secret.isascii() and secret.isprintable()):
            raise Refused("the token for Prometheus has characters that HTTP cannot carry")
        self._sent = secret
        return {"Authorization": f"{kind} {secret}"} if secret else {}

    def _current_token(self) -> str:
        """A file is read for each request, since tokens in files are rotated."""
        if not self._token_file:
            return self._token.strip()
        try:
            return os.fsdecode(Path(self._token_file).read_bytes()).strip()
        except OSError as error:
            # Not its name, which may be the token itself, put in the wrong variable.
            raise Refused(f"cannot read {ENVIRONMENT}TOKEN_FILE: {error.strerror}") from None

    def _ask(self, endpoint: str, arguments: Mapping[str, str]) -> Any:
        # Some proxies take a POST for a write, and others refuse a long address.
        is_long = len(urlencode(arguments)) > _LONGEST_IN_ADDRESS
        body = bytearray()
        try:
            with self._client.stream(
                "POST" if is_long else "GET",
                f"{self.name}/api/v1/{endpoint}",
                params=self._parameters.merge({} if is_long else arguments),
                data=arguments if is_long else None,
                headers=self._authorization(),
            ) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MOST_REPLY_BYTES:
                        raise TooLarge(f"a reply of {self.name} is over {_MOST_REPLY_BYTES >> 20} MiB")
        except httpx.RequestError as error:
            kind = TooSlow if isinstance(error, httpx.ReadTimeout) else Unavailable
            cause = self.without_secrets(str(error)) or type(error).__name__
            raise kind(f"{self.name} does not answer: {cause}") from None
        try:
            reply = json.loads(body)
        except ValueError:
            reply = None
        reply = reply if isinstance(reply, dict) else {}
        if response.is_success and reply.get("status") == "success":
            return reply
        raise self._failure(response.status_code, reply)

    def _failure(self, status: int, reply: dict[str, Any]) -> Exception:
        # Only the API's own messages are passed on. Any other body is a page from something in between.
        said = str(reply.get("error") or httpx.codes.get_reason_phrase(status))
        text = f"{self.name} answered {status}: {self.without_secrets(said)}"
        if status == 413 or any(sign in said for sign in _SIGNS_OF_SIZE):
            return TooLarge(text)
        if any(sign in said for sign in _SIGNS_OF_AMBIGUITY):
            return Ambiguous(text)
        if status == 504 or reply.get("errorType") == "timeout":
            return TooSlow(text)
        if status >= 500 or status in (408, 429):
            return Unavailable(text)
        if status in (401, 403):
            text += f". Credentials come from {ENVIRONMENT}TOKEN, or {ENVIRONMENT}USER and _PASSWORD"
        elif "error" not in reply:
            text += ", which is not a reply of Prometheus. Give the address that /api/v1 follows"
        return Refused(text)


def _setting(name: str) -> str:
    return os.environ.get(ENVIRONMENT + name, "")


def _spellings(secret: str) -> set[str]:
    return {secret, quote(os.fsencode(secret), safe=""), unquote(secret)}


def _address(url: str) -> httpx.URL:
    """No message repeats the URL: where it is malformed, there is no telling which part is the password."""
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
    except (httpx.InvalidURL, UnicodeError):
        address = httpx.URL()
    if (
        address.scheme not in ("http", "https")
        or not address.host
        or (address.port or 0) > 65535
        or "@" in address.path + address.query.decode() + address.fragment
    ):
        raise InputError(
            "--prometheus takes an address such as http://localhost:9090. Give any password in "
            f"{ENVIRONMENT}PASSWORD"
        )
    return address.copy_with(path=address.path.partition("/api/v1")[0])
