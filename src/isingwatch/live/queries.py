"""What must be known of a query to tell its new samples from old ones that the server carries forward.

For five minutes after a series' last sample, unless that is a stale marker, Prometheus answers with the
last value. There is no marker when the server itself stops, or for samples that bring their own times.
To a monitor, the repeats would be signals that have stuck.
"""

import re
from dataclasses import dataclass

from isingwatch.core.errors import InputError

_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_NAME = r"[a-zA-Z_:][a-zA-Z0-9_:]*"
_MATCHERS = rf"""\{{(?:{_STRING}|[^}}"'`])*\}}"""
_SPAN = r"(?:\d+(?:ms|[smhdwy]))+"
_TOKEN = re.compile(
    rf"""{_STRING} | \#[^\n]* | [\d.][\w.]*
    | (?i:by|without|on|ignoring|group_left|group_right) \s* \([^)]*\)
    | (?i:and|or|unless|bool|offset|atan2|group_left|group_right|inf|nan) (?![\w:])
    | {_NAME} (?=\s*\( | \s+(?i:by|without)\s*\()
    | \[ \s* (?P<subquery>{_SPAN}) [^]]* \]
    | (?P<selector>{_NAME}(?:\s*{_MATCHERS})? | {_MATCHERS})
      (?:\s* \[ \s* (?P<range>{_SPAN}) \s* \])? (?P<offset>\s* (?i:offset) \s+ -?{_SPAN})?""",
    re.VERBOSE,
)
_MILLISECONDS = {"ms": 1, "s": 1e3, "m": 6e4, "h": 36e5, "d": 864e5, "w": 7 * 864e5, "y": 365 * 864e5}
_CARRIED_MILLISECONDS = 300_000


@dataclass(frozen=True)
class Query:
    text: str
    name: str | None
    """What its series are called, in place of their metric."""
    selectors: tuple[tuple[str, str], ...]
    """Each with its offset clause."""
    ranges: tuple[int, ...]
    """How far back its functions look, in milliseconds."""
    is_selector: bool

    @classmethod
    def parse(cls, given: str) -> "Query":
        """PROMQL, or NAME=PROMQL, which is never valid PromQL. The server is the judge of the rest."""
        named = re.match(rf"\s*({_NAME})\s*=(?![=~])", given)
        text = given[named.end() if named else 0 :].strip()
        if not text:
            raise InputError("--query is empty")
        tokens = list(_TOKEN.finditer(text))
        selectors = [(token["selector"], token["offset"] or "") for token in tokens if token["selector"]]
        spans = {token["range"] or token["subquery"] for token in tokens} - {None}
        return cls(
            text,
            named[1] if named else None,
            tuple(dict.fromkeys(selectors)),
            tuple(sorted(map(_milliseconds, spans))),
            is_selector=["".join(selector) for selector in selectors] == [text],
        )

    def fresh(self, step: int) -> str:
        """The query, for a selector without its repeats. That cannot be had of any other expression."""
        return _latest(*self.selectors[0], step) if self.is_selector else self.text

    def witness(self, step: int) -> str | None:
        """A query that is above 0 where this one rests on a sample from the last step, and 0 where not."""
        if self.is_selector or not self.selectors:
            return None
        reach = max(step, _CARRIED_MILLISECONDS, *self.ranges) + step
        fresh = [f"count({_latest(*selector, step)})" for selector in self.selectors]
        carried = [f"0 * count({_latest(*selector, reach)})" for selector in self.selectors]
        return " or ".join(fresh + carried)


def _latest(selector: str, offset: str, span: int) -> str:
    # Before Prometheus 3 a range includes its start, where the sample of the step before may lie.
    return f"last_over_time({selector}[{max(span - 1, 1)}ms]{offset})"


def _milliseconds(span: str) -> int:
    return int(sum(int(count) * _MILLISECONDS[unit] for count, unit in re.findall(r"(\d+)(ms|.)", span)))
