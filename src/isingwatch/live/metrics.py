"""What a monitor serves for Prometheus to scrape. docs/prometheus.md lists the metrics."""

import math
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypeAlias, TypedDict

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.errors import InputError

MOST_ALARMS, MOST_SUSPECTS, LONGEST_LABEL = 20, 5, 400
"""Each set of labels is a series that the server must keep."""
MOST_ROUTING_LABELS, LONGEST_SENTENCE = 12, 1000

Labels: TypeAlias = dict[str, str]

_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_LOOPBACK = "127.0.0.1"
_SCRAPES_TO_BE_SEEN = 2
_SECONDS_SHOWN = 600


@dataclass(frozen=True)
class Status:
    """The monitor at one moment. The threads that answer scrapes never touch the monitor itself."""

    open_alarms: Sequence[Alarm] = ()
    gauges: dict[str, float | None] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    adopted: Sequence[Alarm] = ()
    """The open alarms whose changes have become the baseline."""
    accepted: Collection[tuple[Node | None, int]] = ()
    """The units and rows of the incidents that a user has accepted, which need page nobody any more."""


class Raised(TypedDict):
    """An alarm that may not have been shown for long enough yet."""

    labels: Labels
    scrapes: int
    """Of those that showed it as open."""
    shown_since: float | None
    """When a scrape first showed it as missed."""
    is_current: NotRequired[bool]
    open_since: NotRequired[float]
    """When a scrape first showed it as open."""


_HELP = {
    "rows": "Rows watched, training included.",
    "alarms": "Alarms raised, less those that say that a change is over.",
    "warnings": "Bad lines and failed requests in this run.",
    "evidence_ratio": "The statistic over its threshold. An alarm may follow at 1.",
    "score": "How unusual the latest row is. Near 0 when all is well.",
    "watched_ratio": "The share of the columns in which a change could now raise an alarm.",
    "excluded_ratio": "The share of the columns that are excluded in the latest row, once trained.",
    "training": "1 until the first training is over.",
    "last_row_timestamp_seconds": "The last row's time, or when it was read if rows have no dates.",
    "expected_lag_seconds": "How old the last row may be when all is well.",
    "source_up": "Whether Prometheus answered the last request for rows.",
}


class Metrics(Collector):
    def __init__(
        self,
        clock: Callable[[], float] = time.time,
        hold: float = 0,
        more_labels: Callable[[Alarm], tuple[Labels, Labels]] = lambda alarm: ({}, {}),
    ) -> None:
        """An alarm is shown as open for at least `hold` seconds. `more_labels` gives an alarm's sentences,
        and the labels of its first suspect."""
        self._clock, self._hold, self._more_labels = clock, hold, more_labels
        self._lock = threading.Lock()
        self._status = Status()
        self._open: list[Labels] = []
        self._with_suspects: list[Alarm] = []
        self._raised: list[Raised] = []

    def publish(
        self, status: Status, new_alarms: Sequence[Alarm] = (), current: Sequence[Alarm] = ()
    ) -> None:
        """`current` are those of the new alarms that were not found in catching up."""
        raised = [
            Raised(labels=self._labels(alarm), scrapes=0, shown_since=None, is_current=alarm in current)
            for alarm in new_alarms
            if alarm.resolves is None and alarm.worsens is None
        ]
        # Those that may page come before those that have become the baseline.
        alarms = list(status.open_alarms)
        latest = sorted(range(len(alarms)), key=lambda at: alarms[at] not in status.adopted)[-MOST_ALARMS:]
        alarms = [alarms[at] for at in sorted(latest)]
        shown = [self._labels(alarm) | {"adopted": str(alarm in status.adopted).lower()} for alarm in alarms]
        withdrawn = ((alarm.unit, alarm.resolves) for alarm in new_alarms if alarm.withdrawn)
        settled = {(_text(unit), str(row)) for unit, row in (*status.accepted, *withdrawn)}
        critical = {(_text(a.unit), str(a.worsens)) for a in new_alarms if a.severity == "critical"}
        with self._lock:
            self._status, self._open, self._with_suspects = status, shown, alarms
            self._raised = [each for each in self._raised + raised if _key(each["labels"]) not in settled]
            del self._raised[:-MOST_ALARMS]
            for each in self._raised:
                if _key(each["labels"]) in critical:
                    each["labels"] = each["labels"] | {"severity": "critical"}

    def state(self) -> list[Raised]:
        with self._lock:
            return [raised.copy() for raised in self._raised]

    def restore(self, state: list[Raised]) -> None:
        self._raised = [raised.copy() for raised in state]

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            status, alarms = self._status, self._with_suspects
            shown, missed = self._shown_and_missed()
        yield GaugeMetricFamily(
            "isingwatch_open_alarms", "Changes that are not over.", len(status.open_alarms)
        )
        yield _family("open_alarm", "The latest changes that are not over, or only just are.", shown)
        suspects = [
            _identity(alarm) | {"rank": str(rank), "suspect": _text(suspect)}
            for alarm in alarms
            for rank, suspect in enumerate(alarm.suspects[:MOST_SUSPECTS], 1)
        ]
        yield _family("open_alarm_suspect", "Their suspects, the most to blame at rank 1.", suspects)
        yield _family("missed_alarm", "Changes that were over before scrapes could show them.", missed)
        for name, count in status.counters.items():
            yield CounterMetricFamily(f"isingwatch_{name}", _HELP[name], count)
        for name, value in status.gauges.items():
            if value is not None and not math.isnan(value):
                yield GaugeMetricFamily(f"isingwatch_{name}", _HELP[name], value)

    def _shown_and_missed(self) -> tuple[list[Labels], list[Labels]]:
        """Rules run now and then, and Alertmanager waits, so an alarm pages only if it is shown for a while.

        Catching up after a stop, a monitor passes a fault's start and end within a moment. That is missed.
        """
        now, shown, missed, kept = self._clock(), {_key(each): each for each in self._open}, [], []
        for raised in self._raised:
            labels, key = raised["labels"], _key(raised["labels"])
            if key in shown and shown[key]["adopted"] == "false":
                raised["scrapes"] += 1
                raised["open_since"] = raised.get("open_since") or now
            if raised.get("is_current") or raised["scrapes"] >= _SCRAPES_TO_BE_SEEN:
                since = raised["open_since"] = raised.get("open_since") or now
                if now - since >= self._hold:
                    continue
                shown[key] = labels | {"adopted": "false"}
            elif key not in shown or shown[key]["adopted"] == "true":
                since = raised["shown_since"] = raised["shown_since"] or now
                missed += [labels] * (now - since < _SECONDS_SHOWN)
            kept.append(raised)
        self._raised = kept
        return list(shown.values()), missed

    def _labels(self, alarm: Alarm) -> Labels:
        """They are the first alarm's for the life of an incident, as other labels would page again."""
        first: Any = alarm.network or next(iter(alarm.changes), None)
        sentences, routing = self._more_labels(alarm)
        labels = _identity(alarm) | {
            "time": _text(alarm.time),
            "severity": alarm.severity,
            "scope": alarm.scope,
            "kind": first.kind if first else "",
            "suspect": _text(next(iter(alarm.suspects), None)),
            "suspects": _text(", ".join(map(str, alarm.suspects[:MOST_SUSPECTS]))),
        }
        labels |= {name: _text(text, LONGEST_SENTENCE) for name, text in sentences.items()}
        for name in [name for name in routing if _LABEL_NAME.fullmatch(name)][:MOST_ROUTING_LABELS]:
            # As Prometheus renames the labels of a target that clash with its own.
            is_taken = (
                name in ("adopted", "alertname", "alertstate")
                or labels.get(name, routing[name]) != routing[name]
            )
            labels.setdefault(f"exported_{name}" if is_taken else name, _text(routing[name]))
        return labels


class MetricsServer:
    def __init__(self, address: str, metrics: Metrics) -> None:
        parts = re.fullmatch(r"(?:\[?(.*?)\]?:)?(\d{1,5})", address.strip())
        if not parts or int(parts[2]) > 65535:
            raise InputError(f"--metrics takes a port such as 9464, or HOST:PORT, not {address!r}")
        registry = CollectorRegistry()
        registry.register(metrics)
        ProcessCollector(registry=registry)
        host = parts[1] or _LOOPBACK
        try:
            self._server, _ = start_http_server(int(parts[2]), host, registry)
        except OSError as error:
            raise InputError(f"cannot serve metrics on {host}:{parts[2]}: {error.strerror}") from None
        # A scraper that hangs up is no news for the log.
        self._server.handle_error = lambda request, client_address: None  # type: ignore[method-assign]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.server_port}/metrics"

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _identity(alarm: Alarm) -> dict[str, str]:
    return {"row": str(alarm.row), "unit": _text(alarm.unit)}


def _key(labels: Labels) -> tuple[str, str]:
    return labels["unit"], labels["row"]


def _text(value: object, longest: int = LONGEST_LABEL) -> str:
    """The client library escapes it. Half a surrogate pair, as JSON can hold, would fail every scrape."""
    text = "" if value is None else str(value).encode(errors="backslashreplace").decode()
    return text if len(text) <= longest else text[: longest - 3] + "..."


def _family(name: str, help: str, series: list[dict[str, str]]) -> Metric:
    family = GaugeMetricFamily(f"isingwatch_{name}", help)
    for labels in {tuple(labels.items()): labels for labels in series}.values():
        family.add_sample(family.name, labels, 1)
    return family
