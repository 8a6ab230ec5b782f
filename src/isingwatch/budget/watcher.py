"""Watching a known forest while reading only `budget` nodes in each row."""

import math
from dataclasses import replace
from typing import TypedDict

import numpy as np

from isingwatch.budget.candidates import Candidates
from isingwatch.budget.explain import coupling_bounds, explain
from isingwatch.budget.search import HIGHEST_THRESHOLD, Search, SearchState, alarm_goal, follow_up_goal
from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.arrays import Integers, Json, Spins, Values
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.watcher import Context
from isingwatch.model.ising import Ising
from isingwatch.model.parameters import weakest_magnitude
from isingwatch.reading.two_valued import TwoValued, TwoValuedState

_UNUSED_SETTINGS = (
    "rule",
    "clamp",
    "window",
    "delay_budget",
    "max_edges",
    "exact_edges",
    "representatives",
)
_ROWS_AT_ONCE = 2048
_UNANSWERED_IN_A_ROW = 12

_LONGEST_FOLLOW_UP = 10_000
_SURE = 14.0
"""The nats of further evidence on which the model takes a change in."""
_SURE_OF_SIZE = 40.0
"""The same for a new edge that will be watched for vanishing, which needs a useful bound on its coupling."""
_MOST_SUSPECTS, _LEAST_SHARE = 100, 1e-4


def budget_search(model: Ising, settings: Settings) -> tuple[Search, float]:
    """The search that these settings ask for and its threshold, or the reason that there is none."""
    assert settings.budget is not None
    for name in _UNUSED_SETTINGS:
        if getattr(settings, name) is not None:
            raise InputError(f"a budget has a rule of its own, which does not take {name}")
    if model.baseline is not None:
        raise InputError(
            "a budget needs a model that is known, not fitted: to take a fitted forest's couplings as true, "
            'use Ising(model.nodes, model.couplings), or delete "baseline" and "fields" from its file'
        )
    if model.has_fields:
        raise InputError(f"a budget needs a model without fields, and {next(iter(model.fields))!r} has one")
    if not model.is_forest:
        first, second = min(set(model.couplings) - set(model.bridges()), key=str)
        raise InputError(f"a budget needs a forest, and the edge of {first!r} and {second!r} is on a cycle")
    for (first, second), coupling in model.couplings.items():
        if settings.look_for != "added" and not weakest_magnitude(coupling):
            raise InputError(
                f"to see the edge of {first!r} and {second!r} vanish, a budget needs its coupling, or "
                "bounds that exclude zero; without them, look for added edges only"
            )
    threshold = math.log(settings.target_arl) if settings.threshold is None else settings.threshold
    if threshold > HIGHEST_THRESHOLD:
        raise InputError(f"with a budget the threshold can be at most {HIGHEST_THRESHOLD:g} nats")
    search = Search(model, settings.look_for, settings.budget, settings.walk, settings.seed)
    if not search.candidates.size:
        raise InputError(
            "there is nothing to look for: a new edge needs two trees to join, and a removed one an edge"
        )
    return search, threshold


class BudgetState(TypedDict):
    model: Json
    search: SearchState
    columns: TwoValuedState
    unanswered: Integers
    alarm_row: int | None
    suspects: list[list[int]]
    margin: float
    evidence: list[float] | None


class BudgetWatcher:
    """Searches, raises an alarm, and follows that alarm up before the model takes the change in.

    An alarm may be false, or name a neighbour of the changed edge. A model that took it at its word
    would be wrong from then on, and would raise alarms about its own mistake.
    """

    def __init__(self, context: Context, model: Ising) -> None:
        self._context = context
        self._given = self._model = model
        self._search, self._threshold = budget_search(model, context.settings)
        self._sought = _in_words(self._search.candidates)
        self._columns = TwoValued(context.names)
        self._unanswered = np.zeros(len(model.nodes), np.int64)
        self._alarm_row: int | None = None
        self._suspects: list[list[int]] = []
        """While an alarm is followed up: the edges that it could have meant, the one it named first."""
        self._margin = _SURE
        self._evidence: tuple[float, float] | None = None

    @property
    def rows_before_watching(self) -> int:
        return 0

    def wanted(self) -> list[Node]:
        """The nodes to read in the next row, one for each reader."""
        return [self._model.nodes[node] for node in self._search.readers.nodes.tolist()]

    def check(self, values: Values) -> None:
        try:
            self._columns.check(values)
        except InputError:
            # Only cells that will be asked for count, and it takes a rehearsal to know which those are.
            rehearsal = BudgetWatcher(replace(self._context, note=lambda row, text: None), self._given)
            rehearsal.restore(self.state())
            while len(values):
                count, alarm = rehearsal.advance(values)
                if alarm and self._context.settings.first:
                    break
                values = values[count:]

    def advance(self, values: Values) -> tuple[int, Alarm | None]:
        search, start = self._search, self._search.rows
        if self._alarm_row is None:
            goal, deadline = alarm_goal(self._threshold), math.inf
        else:
            goal = follow_up_goal(self._threshold, self._margin)
            deadline = self._alarm_row + 1 + _LONGEST_FOLLOW_UP
        values = values[: int(min(_ROWS_AT_ONCE, deadline - start))]
        downs = (values == 0) | (values == -1)
        count, met = search.advance((values == 1).view(np.int8) - downs.view(np.int8), goal)
        self._record(values[:count], start)
        searching = self._alarm_row is None and search.total > 0
        self._evidence = (math.log(search.total), self._threshold) if searching else None
        if not met and search.rows < deadline:
            return count, None
        return count, self._raise_alarm() if self._alarm_row is None else self._end_follow_up(self._alarm_row)

    def evidence(self) -> tuple[float, float] | None:
        return self._evidence

    def recent_spins(self, start: int, stop: int) -> Spins:
        asked, answers = self._search.readings(start, stop)
        spins = np.zeros((len(asked), len(self._model.nodes)), np.int8)
        np.put_along_axis(spins, asked, answers, axis=1)
        return spins

    def describe(self) -> list[str]:
        moves = ", each reader moving at most one edge" if self._context.settings.walk else ""
        return [
            f"Reading {len(self.wanted()):,} of {len(self._model.nodes):,} nodes in each row{moves}.",
            f"Looking for {self._sought}.",
            f"The threshold is {self._threshold:.2f} nats.",
        ]

    def state(self) -> BudgetState:
        return {
            "model": self._model.to_dict(),
            "search": self._search.state(),
            "columns": self._columns.state(),
            "unanswered": self._unanswered.copy(),
            "alarm_row": self._alarm_row,
            "suspects": [list(ends) for ends in self._suspects],
            "margin": self._margin,
            "evidence": list(self._evidence) if self._evidence else None,
        }

    def restore(self, state: BudgetState) -> None:
        self._model = Ising.from_dict(state["model"])
        self._search.restore(state["search"], self._model)
        self._columns.restore(state["columns"])
        self._unanswered = np.array(state["unanswered"], np.int64)
        self._alarm_row, self._margin = state["alarm_row"], state["margin"]
        self._suspects = [list(ends) for ends in state["suspects"]]
        self._evidence = (evidence[0], evidence[1]) if (evidence := state["evidence"]) else None

    def _raise_alarm(self) -> Alarm:
        leader, *rivals = self._search.suspects(_MOST_SUSPECTS)
        self._suspects = [list(leader.ends), *(list(r.ends) for r in rivals if r.share >= _LEAST_SHARE)]
        self._margin = _SURE_OF_SIZE if leader.added and self._context.settings.look_for == "any" else _SURE
        self._alarm_row = self._search.rows - 1
        return explain(self._search, self._model.nodes, self._threshold)

    def _end_follow_up(self, alarm_row: int) -> Alarm | None:
        search, alarm = self._search, None
        row, leader = search.rows - 1, search.suspects(1)[0]
        first, second = (self._model.nodes[node] for node in sorted(leader.ends))
        if search.total * leader.share < math.exp(self._threshold + _SURE / 2):
            self._context.note(
                row, f"Later rows do not bear out the alarm of row {alarm_row:,}: the model stands."
            )
        else:
            if list(leader.ends) not in self._suspects:
                alarm = explain(search, self._model.nodes, self._threshold)
                self._evidence = alarm.statistic, alarm.threshold
            elif list(leader.ends) != self._suspects[0]:
                self._context.note(
                    row,
                    f"Later rows show that the alarm of row {alarm_row:,} was for the edge of {first!r} and "
                    f"{second!r}, which was {'added' if leader.added else 'removed'}.",
                )
            coupling = coupling_bounds(search, leader, alarm_row + 1) if leader.added else 0.0
            self._model = self._model.with_coupling(first, second, coupling)
        self._alarm_row, self._suspects = None, []
        search.restart(self._model)
        if not search.candidates.size:
            self._context.note(row, "The model has no change left of the kind that is looked for.")
        return alarm

    def _record(self, values: Values, start: int) -> None:
        """Hold the cells that were read to the rules for a column, and speak of nodes that never answer."""
        asked, answers = self._search.readings(start, self._search.rows)
        rows = np.arange(len(values))[:, None]
        seen = np.full(values.shape, np.nan)
        seen[rows, asked] = values[rows, asked]
        self._columns.encode(seen)
        if answers.all():
            self._unanswered[asked] = 0
        else:
            self._count_silences(asked, answers, start)

    def _count_silences(self, asked: Integers, answers: Spins, start: int) -> None:
        for row, (nodes, spins) in enumerate(zip(asked, answers, strict=True), start):
            self._unanswered[nodes] = counts = (self._unanswered[nodes] + 1) * (spins == 0)
            for node in nodes[counts == _UNANSWERED_IN_A_ROW]:
                self._context.note(
                    row,
                    f"Node {self._model.nodes[node]!r} gave no value the last {_UNANSWERED_IN_A_ROW} times "
                    "that it was asked for: it is asked less often until it answers.",
                )


def _in_words(candidates: Candidates) -> str:
    counts = {
        "a new edge between two trees": len(candidates.pairs),
        "an edge that vanishes": candidates.size - len(candidates.pairs),
    }
    return " or ".join(f"{kind} ({count:,} possible)" for kind, count in counts.items() if count)
