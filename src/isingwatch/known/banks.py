"""Some coins under one rule, with the law that its false alarms are simulated from."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.errors import InputError
from isingwatch.known.features.coins import Coins
from isingwatch.known.features.knowledge import Knowledge
from isingwatch.known.question import CUSUM_RULES, Question
from isingwatch.known.scan.forests import ForestRule
from isingwatch.known.scan.joint import JointRule
from isingwatch.known.scan.own_rule import window_rule
from isingwatch.known.scan.procedure import Bank
from isingwatch.known.scan.recursions import CusumRule, MeiRule
from isingwatch.known.scan.windows import WindowRule
from isingwatch.model import graph
from isingwatch.model.coins import ALONE, tilted
from isingwatch.model.inference import is_tractable
from isingwatch.model.ising import Ising
from isingwatch.model.parameters import Coupling, weakest_magnitude
from isingwatch.model.selection import Path, ends, steps, strongest_coupling

_LOOSE_COUPLING = 0.5
"""Across trees whose couplings are weaker than this, two pairs hardly ever raise one false alarm."""


def adding_bank(question: Question, knowledge: Knowledge, coins: Coins, subject: str) -> Bank:
    settings, name = question.settings, question.rule or "beta"
    if name in CUSUM_RULES:
        listed = coins.spelled_out()
        both = Coins.listed(coins.columns, np.tile(listed.pairs, (2, 1)), np.tile(listed.biases, 2))
        targets = tilted(both.biases, np.repeat([1.0, -1.0], len(listed)) * (settings.clamp or 0.0))
        return bank_of(name, CusumRule(both, targets, name != "sprt"), f"directions of {subject}", knowledge)
    edges = min(question.new_edges or 1, int(coins.groups.max()))
    if edges > 1:
        forests = ForestRule(question.score, coins, edges, exactly=settings.exact_edges is not None)
        how_many = f"{'exactly' if forests.exactly else 'up to'} {edges} at once"
        return bank_of(name, forests, f"{subject}, {how_many},", knowledge)
    return bank_of(name, window_rule(question.score, coins), subject, knowledge)


def bank_of(name: str, rule: WindowRule | ForestRule | CusumRule, subject: str, knowledge: Knowledge) -> Bank:
    model, coins = knowledge.model, rule.coins
    is_fair = bool((coins.biases == 0.5).all())
    if model.is_known and not knowledge.adrift and is_tractable(model):
        strongest = max(map(weakest_magnitude, [0.0, *model.edges.values(), *model.fields.values()]))
        loose = is_fair and model.is_forest and strongest < _LOOSE_COUPLING
        return Bank(name, rule, subject, model, is_exact=True, is_independent=loose)
    # Links only make fair coins alarm together, so unlinked nodes are the worst case.
    return Bank(name, rule, subject, Ising(model.nodes) if is_fair else None, False, is_independent=is_fair)


def removal_bank(
    question: Question, knowledge: Knowledge, paths: list[Path], coins: Coins, vanished: Floats
) -> Bank:
    name = question.rule or "cusum"
    rule = (
        CusumRule(coins, vanished, name != "sprt")
        if name in CUSUM_RULES
        else window_rule(question.score, coins)
    )
    bank = bank_of(name, rule, "edges" if question.paths is None else "paths", knowledge)
    covered = [step for path in paths for step in steps(path)]
    if knowledge.free_bridges.issuperset(covered):
        bank = replace(bank, law=_weakest_law(knowledge, covered), is_exact=True)
        bank = replace(bank, is_independent=len(set(covered)) == len(covered))
    return replace(bank, vanished=vanished)


def bridge_banks(
    question: Question, knowledge: Knowledge, paths: Sequence[Path], beside_cusum: bool = False
) -> list[Bank]:
    """The bank, if there are paths for one, that needs only signs and bounds."""
    if not paths:
        return []
    edges = knowledge.model.edges
    biases = [weakest_bias(knowledge, path) for path in paths]
    coins = Coins.listed(len(question.columns), pairs_of(question, paths), biases)
    fair = np.full(len(paths), 0.5)
    # Mei's threshold is in rows, so it cannot share one that is given in nats.
    in_nats = question.look_for == "any" or (beside_cusum and question.settings.threshold is not None)
    rule: CusumRule | MeiRule = CusumRule(coins, fair)
    name = "least-favourable"
    if question.rule != name and not in_nats:
        strongest = np.array([strongest_coupling(knowledge.model, path) for path in paths])
        name, rule = "mei", MeiRule(coins, strongest)
    covered = [step for path in paths for step in steps(path)]
    is_exact = all(isinstance(edges[step], float) for step in covered)
    subject = "edges" if question.paths is None else "paths"
    law = _weakest_law(knowledge, covered)
    return [Bank(name, rule, subject, law, is_exact, len(set(covered)) == len(covered), fair)]


def known_change_bank(question: Question, after: Ising) -> Bank:
    before, name = question.model, question.rule or "cusum"
    changes: dict[graph.Pair, float] = {}
    for edge in sorted({*before.edges, *after.edges}):
        old, new = before.edges.get(edge, 0.0), after.edges.get(edge, 0.0)
        if old != new:
            if not all(isinstance(value, float) or weakest_magnitude(value) for value in (old, new)) or (
                old and new and not (isinstance(old, float) and isinstance(new, float))
            ):
                first, second = (before.nodes[node] for node in edge)
                raise InputError(f"after needs the size of the change between {first!r} and {second!r}")
            changes[edge] = _weakest(new) - _weakest(old)
    for position, node in enumerate(before.nodes):
        if change := after.fields.get(node, 0.0) - before.fields.get(node, 0.0):
            changes[position, ALONE] = change
    if not changes:
        raise InputError("after is the same as the model, so there is no change to look for")

    knowledge, pairs = Knowledge(before), np.array(list(changes))
    biases, sizes = knowledge.biases(pairs), np.array(list(changes.values()))
    is_exact = not np.isnan(biases).any()
    if len(changes) == 1 and (edge := next(iter(changes))) in knowledge.free_bridges:
        biases[0] = weakest_bias(knowledge, edge)
    if np.isnan(biases).any():
        before.require_known("the likelihood ratio of a known change")
    coins = Coins.listed(len(before.nodes), pairs, np.nan_to_num(biases, nan=0.5))
    if len(changes) == 1 and not np.isnan(biases[0]):
        rule = CusumRule(coins, tilted(coins.biases, sizes), name != "sprt")
        return Bank(name, rule, "changed parameter", None, is_exact, is_independent=True)
    before.require_known("the likelihood ratio of several changes")
    after.require_known("the likelihood ratio of several changes")
    return Bank(
        name, JointRule(before, after, coins, sizes, name != "sprt"), "changed parameters", before, True
    )


def pairs_of(question: Question, paths: Sequence[Path]) -> Integers:
    nodes = np.array([ends(path) for path in paths], np.int64).reshape(-1, 2)
    return np.searchsorted(question.columns, nodes).astype(np.int64)


def _weakest(coupling: Coupling) -> float:
    """The allowed coupling that is nearest to zero."""
    return math.copysign(weakest_magnitude(coupling), np.sum(coupling or 0.0))


def weakest_bias(knowledge: Knowledge, path: Path) -> float:
    return (1 + math.prod(math.tanh(_weakest(knowledge.model.edges[step])) for step in steps(path))) / 2


def _weakest_law(knowledge: Knowledge, bridges: Sequence[graph.Pair]) -> Ising:
    """Bridges are independent of all else, so these alone stand for the model."""
    model = knowledge.model
    return Ising(
        model.nodes, {(model.nodes[a], model.nodes[b]): _weakest(model.edges[a, b]) for a, b in bridges}
    )
