"""Which nodes to instrument, and what reading only those costs in delay."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isingwatch.budget.watcher import budget_search
from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.known.question import TYPICAL_CHANGE
from isingwatch.model import coverage, graph, selection
from isingwatch.model.ising import Ising, ModelSource, as_model
from isingwatch.model.parameters import checked_number, weakest_magnitude
from isingwatch.study.calibrating import calibrate
from isingwatch.study.plan_result import Option, Plan
from isingwatch.study.search_delay import SimulatedDelay, simulate_delay

_RUNS = 200
_WORK = 2e9
"""For each simulated figure: a few seconds."""


def plan(
    model: ModelSource,
    *,
    look_for: str = "any",
    arl: float | None = None,
    change: float = TYPICAL_CHANGE,
    budget: int | None = None,
    walk: bool = False,
    seed: int = 0,
    effort: float = 1.0,
) -> Plan:
    """Compare reading a few fixed nodes with reading all, and, given a `budget`, with choosing as one goes.

    `change` is the coupling of the new edge to plan for. Bounded couplings count at their weakest.
    `effort` scales the work allowed for each simulated delay, of which a large model needs more.
    """
    model = as_model(model)
    settings = Settings(look_for=look_for, arl=arl, budget=budget, walk=walk, seed=seed)
    change = abs(checked_number(change, "change"))
    if not change:
        raise InputError("change must not be 0: it is the coupling of the new edge to plan for")
    if checked_number(effort, "effort") <= 0:
        raise InputError(f"effort must be above 0, not {effort!r}")
    if walk and budget is None:
        raise InputError("walk needs a budget")
    if model.has_fields:
        raise InputError(
            f"a plan needs a model without fields, and {next(iter(model.fields))!r} has one: with fields, "
            "one node cannot stand for its component"
        )
    # A plan is advice, not a promise, so a fitted model's couplings can be taken as they are.
    planner = _Planner(Ising(model.nodes, model.couplings), settings, change, effort * _WORK)
    options: list[Option] = []
    if look_for != "removed" and len(model.component_positions) > 1:
        options += planner.for_added()
    if look_for != "added" and model.bridges():
        options += planner.for_removed()
    if not options:
        raise InputError(
            "there is nothing to plan for: a few nodes can stand for the rest only where a new edge joins "
            "two components, or where an edge that lies on no cycle vanishes"
        )
    return Plan(model=model, arl=settings.target_arl, change=change, budget=budget, options=tuple(options))


class _Planner:
    def __init__(self, model: Ising, settings: Settings, change: float, work: float) -> None:
        self._model, self._settings, self._change, self._work = model, settings, change, work
        self._everything = range(len(model.nodes))
        self._strength = partial(selection.path_strength, model)
        self._weakest = _at_weakest(model)
        if settings.budget is not None:
            budget_search(model, settings)

    def for_added(self) -> Iterator[Option]:
        centres = selection.centres(self._model)
        fixed = self._option("added", "fixed", "centres", centres, {"representatives": "centres"})
        strengths = np.sort(selection.worst_correlations(self._model)[centres])
        correlation = math.tanh(self._change) * strengths[0] * strengths[1]
        if correlation > 0:
            fixed = replace(fixed, delay=self._calibrated(fixed, math.atanh(min(correlation, 1 - 1e-12))))
            if self._weakest is not None:
                fixed = replace(fixed, hardest=self._names(coverage.least_seen_pair(self._weakest, centres)))
        yield fixed
        if self._settings.budget is not None:
            yield from self._on_budget("added", centres)
        full = self._option("added", "full", "full", self._everything, {})
        yield replace(full, delay=self._calibrated(full, self._change))

    def for_removed(self) -> Iterator[Option]:
        bridges = graph.bridges(self._model.neighbours)
        assured = all(self._strength(bridge) for bridge in bridges)
        for method in ("fewest", "centre-to-leaf"):
            paths = selection.covering_paths(self._model, method)
            nodes = sorted({node for path in paths for node in selection.ends(path)})
            option = self._option("removed", "fixed", method, nodes, {"representatives": method})
            option = replace(option, paths=tuple(map(self._names, paths)))
            if assured:
                weakest = min(paths, key=self._strength)
                option = replace(option, hardest=self._names(weakest[:2]), delay=self._calibrated(option))
            yield option
        if self._settings.budget is not None:
            leaves = [node for node in self._everything if len(self._model.neighbours[node]) == 1]
            yield from self._on_budget("removed", leaves)
        full = self._option("removed", "full", "full", self._everything, {})
        if assured:
            # With cycles, full observation watches more edges than the bridges.
            hardest = self._names(min(bridges, key=self._strength)) if self._model.is_forest else None
            full = replace(full, hardest=hardest, delay=self._calibrated(full))
        yield full

    def _on_budget(self, kind: str, fewest: Sequence[int]) -> Iterator[Option]:
        """The budget spent on fixed nodes, if it buys more than the `fewest`, and spent actively."""
        settings, weakest = self._settings, self._weakest
        assert settings.budget is not None
        budget = min(settings.budget, len(self._everything))
        flags = {"look_for": settings.look_for, "budget": budget} | ({"walk": True} if settings.walk else {})
        active = replace(self._option(kind, "active", "active", self._everything, flags), readings=budget)
        if weakest is None:
            yield active
            return
        spread = coverage.spread_nodes(weakest, budget, kind)
        if spread is not None and len(fewest) < len(spread) < len(self._everything):
            option = replace(self._option(kind, "fixed", "spread", spread, {}), settings=None)
            edge = (
                coverage.least_seen_pair(weakest, spread)
                if kind == "added"
                else coverage.least_seen_edge(weakest, spread)
            )
            everything = replace(settings, budget=len(self._everything), walk=False)
            yield self._simulated(option, weakest, everything, [edge], only=spread)
        # No formula says which edge a search finds last, so the likely ones are tried.
        centres = selection.centres(weakest)
        if kind == "added":
            edges = [coverage.least_seen_pair(weakest, centres)]
        else:
            outermost = selection.worst_correlations(weakest)
            edges = [
                min(weakest.edges, key=lambda edge: (self._strength(edge), outermost[list(edge)].min())),
                min(weakest.edges, key=lambda edge: (outermost[list(edge)].min(), self._strength(edge))),
            ]
        yield self._simulated(active, weakest, settings, list(dict.fromkeys(edges)))

    def _simulated(
        self,
        option: Option,
        truth: Ising,
        settings: Settings,
        edges: Sequence[graph.Pair],
        only: Sequence[int] | None = None,
    ) -> Option:
        def delay(edge: graph.Pair) -> SimulatedDelay:
            first, second = self._names(edge)
            return simulate_delay(
                lambda seed: budget_search(self._model, replace(settings, seed=seed))[0],
                math.log(settings.target_arl),
                truth.with_coupling(first, second, self._change if option.look_for == "added" else 0.0),
                edge,
                runs=_RUNS,
                work=self._work,
                seed=settings.seed,
                only=only,
            )

        slowest, edge = max(((delay(edge), edge) for edge in edges), key=lambda found: found[0].mean)
        return replace(
            option,
            hardest=self._names(edge),
            delay=slowest.mean,
            at_least=not slowest.runs,
            runs=slowest.runs,
            standard_error=slowest.standard_error,
            named=slowest.named,
        )

    def _calibrated(self, option: Option, change: float = TYPICAL_CHANGE) -> float:
        settings = option.settings or {}
        return float(calibrate(self._model, arl=self._settings.target_arl, change=change, **settings).delay)

    def _option(
        self, look_for: str, observation: Any, method: str, nodes: Sequence[int], settings: dict[str, Any]
    ) -> Option:
        return Option(
            look_for=look_for,
            observation=observation,
            method=method,
            nodes=self._names(nodes),
            readings=len(nodes),
            settings={"look_for": look_for} | settings,
        )

    def _names(self, nodes: Sequence[int]) -> Any:
        names: tuple[Node, ...] = tuple(self._model.nodes[node] for node in nodes)
        return names


def _at_weakest(model: Ising) -> Ising | None:
    """The model with each coupling at the bound nearer to zero. None if any could be zero."""
    if not all(map(weakest_magnitude, model.couplings.values())):
        return None
    return Ising(
        model.nodes,
        {
            pair: min(value, key=abs) if isinstance(value, tuple) else value
            for pair, value in model.couplings.items()
        },
    )
