"""From a question, and what is still known, to the procedure that answers it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.errors import InputError
from isingwatch.known.banks import (
    adding_bank,
    bank_of,
    bridge_banks,
    known_change_bank,
    pairs_of,
    removal_bank,
    weakest_bias,
)
from isingwatch.known.features.coins import Coins, pairs_within
from isingwatch.known.features.knowledge import Knowledge
from isingwatch.known.question import CUSUM_RULES, FAIR_RULES, Question
from isingwatch.known.scan.procedure import Bank, Procedure
from isingwatch.known.scan.windows import Score, WindowRule
from isingwatch.model.coins import ALONE, tilted
from isingwatch.model.parameters import weakest_magnitude
from isingwatch.model.selection import Path, ends, steps

_INNER_SHARE = 0.005
"""The false alarms of the pairs inside components, for each one of the pairs between them. The pairs inside
pay only its logarithm. It is this small because an ARL rises in steps: a larger one would often push the
threshold between components up a whole step."""

MOST_INNER_PAIRS = 10_000_000
"""Pairs between components cost no memory, and those inside do. Past this they are left out."""


def first_procedure(question: Question) -> Procedure:
    """The procedure for the model as given. One that would not be what was asked for is refused."""
    if question.after is not None:
        return Procedure([known_change_bank(question, question.after)])
    procedure = choose(question, Knowledge(question.model))
    model = question.model
    if not procedure.shares:
        raise InputError("every two nodes of the model are linked already, so no edge can be added")
    if len(procedure.learned) and question.rule in (*CUSUM_RULES, "mei", *FAIR_RULES):
        if (question.look_for != "any" and procedure.learned_share == 1) or not procedure.banks:
            first, second = (model.nodes[question.columns[column]] for column in procedure.learned[0])
            wanted = "bounds on" if question.rule in ("mei", "least-favourable") else "exact weights for"
            raise InputError(
                f"rule={question.rule!r} needs {wanted} the link of {first!r} and {second!r}, or a model "
                "that can be solved exactly; leave the rule out to have its rate learned from train rows"
            )
    elif question.look_for == "added" and not procedure.banks and not model.is_known:
        raise InputError(
            "looking for an added edge needs two components with no fields, or a number for every "
            "coupling; with look_for='any', what the model leaves unknown is learned"
        )
    return procedure


def choose(question: Question, knowledge: Knowledge) -> Procedure:
    if question.look_for == "removed":
        procedure = _removed(question, knowledge, question.paths or list(knowledge.model.edges))
    else:
        procedure = (_added if question.look_for == "added" else _any)(question, knowledge)
    return replace(procedure, remarks=(*procedure.remarks, *question.unseen))


def listed_coins(question: Question) -> int:
    """About how many coins will be listed one by one, for the memory that they need."""
    groups = Knowledge(question.model).fair_groups[question.columns]
    if question.look_for == "removed" or question.after is not None:
        return len(question.model.edges)
    if question.new_edges or question.rule in CUSUM_RULES:
        return len(groups) ** 2
    if question.look_for == "added" and groups.min() >= 0 and groups.max() > 0:
        return 0 if _why_only_between(question, groups) else _count_within(groups)
    return _count_within(groups)


def _added(question: Question, knowledge: Knowledge) -> Procedure:
    groups = knowledge.fair_groups[question.columns]
    fair = Coins.of(groups)
    if fair.across and knowledge.symmetric.all():
        return _added_among_components(question, knowledge, fair)
    pairs, biases = _unlinked_within(question, knowledge, groups)
    # After alarms, a rule that is only for fair coins leaves the rest to be learned.
    known = ~np.isnan(biases) & (question.rule not in FAIR_RULES) & (not question.new_edges)
    coins = Coins.of(groups, pairs[known], biases[known])
    banks = [adding_bank(question, knowledge, coins, "unlinked pairs")] if len(coins) else []
    return Procedure(banks, pairs[~known])


def _added_among_components(question: Question, knowledge: Knowledge, fair: Coins) -> Procedure:
    """The rule that was asked for between components, and a small share for the non-edges inside them."""
    banks = [adding_bank(question, knowledge, fair, "pairs between components")]
    if reason := _why_only_between(question, fair.groups):
        count = _count_within(knowledge.components) - len(knowledge.model.edges)
        remark = f"A new edge inside a component ({count:,} possible) is not looked for, {reason}."
        return Procedure(banks, remarks=(remark,) * bool(count))
    pairs, biases = _unlinked_within(question, knowledge, fair.groups)
    known = ~np.isnan(biases)
    share = _INNER_SHARE / (1 + bool(known.any() and not known.all()))
    if known.any():
        rule = WindowRule(Score("beta"), Coins.listed(fair.columns, pairs[known], biases[known]))
        # With no law to simulate, its threshold comes by formula: on the safe side, and at once.
        banks.append(Bank("beta", rule, "unlinked pairs inside components", None, False, share=share))
    return Procedure(banks, pairs[~known], learned_share=share)


def _why_only_between(question: Question, groups: Integers) -> str | None:
    """Why the question is that of a forest that stays one, if it is."""
    if question.settings.representatives is not None:
        return "as only representatives are read"
    if question.new_edges or question.rule in FAIR_RULES:
        return "as this rule needs fair coins"
    if question.settings.threshold is not None:
        return "as a threshold sets one rule alone: give arl instead"
    if _count_within(groups) > MOST_INNER_PAIRS:
        return f"as components with over {MOST_INNER_PAIRS:,} pairs would take too much memory"
    return None


def _count_within(groups: Integers) -> int:
    return (int((np.unique(groups, return_counts=True)[1] ** 2).sum()) - len(groups)) // 2


def _unlinked_within(question: Question, knowledge: Knowledge, groups: Integers) -> tuple[Integers, Floats]:
    """The pairs of columns in one group that are not edges, and their biases."""
    pairs = pairs_within(groups)
    nodes = np.array(question.columns)[pairs]
    size = len(knowledge.model.nodes)
    linked = [first * size + second for first, second in knowledge.model.edges]
    unlinked = ~np.isin(nodes[:, 0] * size + nodes[:, 1], linked)
    return pairs[unlinked], knowledge.biases(nodes[unlinked])


def _any(question: Question, knowledge: Knowledge) -> Procedure:
    groups = knowledge.fair_groups
    nodes = np.column_stack([np.arange(len(groups)), np.full(len(groups), ALONE)])
    pairs = np.concatenate([pairs_within(groups), nodes])
    biases = knowledge.biases(pairs)
    known = ~np.isnan(biases)
    subject = "pairs and nodes"
    banks = []
    if question.new_edges or question.rule in FAIR_RULES:
        # These suit only fair coins. The other coins get a rule of their own.
        own = known & (pairs[:, 1] == ALONE) & (biases == 0.5) & (not question.new_edges)
        if len(fair := Coins.of(groups, pairs[own], biases[own])):
            banks.append(adding_bank(question, knowledge, fair, f"fair {subject if own.any() else 'pairs'}"))
        if (rest := known & ~own).any():
            coins = Coins.listed(len(groups), pairs[rest], biases[rest])
            banks.append(bank_of("beta", WindowRule(Score("beta"), coins), f"other {subject}", knowledge))
    elif len(coins := Coins.of(groups, pairs[known], biases[known])):
        banks.append(adding_bank(question, knowledge, coins, subject))
    # Bounded bridges are guarded from the first row, while their rates are still being learned.
    edges = knowledge.model.edges
    bounded = [edge for edge in sorted(knowledge.free_bridges) if isinstance(edges[edge], tuple)]
    banks += bridge_banks(question, knowledge, [edge for edge in bounded if weakest_magnitude(edges[edge])])
    return Procedure(banks, pairs[~known])


def _removed(question: Question, knowledge: Knowledge, paths: Sequence[Path]) -> Procedure:
    edges, rule = knowledge.model.edges, question.rule
    on_bridges = [path for path in paths if knowledge.free_bridges.issuperset(steps(path))]
    remarks: tuple[str, ...] = ()
    if question.paths is not None or rule in ("mei", "least-favourable"):
        if on_cycles := len(question.model.edges) - len(question.model.bridges()):
            remarks = (f"{on_cycles:,} edges lie on cycles, and this procedure does not watch them.",)
        if question.paths is None:
            paths = sorted(Knowledge(question.model).free_bridges)
        # A path whose only edge was dropped is gone. One that was cut somewhere is learned anew.
        paths = [path for path in paths if len(path) > 2 or path in edges]
    known = [path for path in on_bridges if all(isinstance(edges[step], float) for step in steps(path))]
    bounded = [path for path in on_bridges if all(weakest_magnitude(edges[step]) for step in steps(path))]
    if rule in ("mei", "least-favourable"):
        known = []
    bounded = sorted(set(bounded) - set(known), key=ends) if rule in (None, "mei", "least-favourable") else []

    biases = {path: weakest_bias(knowledge, path) for path in known}
    vanished = dict.fromkeys(known, 0.5)
    if question.paths is None and rule not in ("mei", "least-favourable"):
        others = [path for path in paths if path not in knowledge.free_bridges]
        for path, bias in zip(
            others, knowledge.biases(np.array(others, np.int64).reshape(-1, 2)), strict=True
        ):
            if isinstance(coupling := edges[ends(path)], float) and not np.isnan(bias):
                biases[path], vanished[path] = bias, float(tilted(bias, -coupling))

    banks = bridge_banks(question, knowledge, bounded, beside_cusum=bool(biases))
    if biases:
        exact = sorted(biases, key=ends)
        coins = Coins.listed(
            len(question.columns), pairs_of(question, exact), [biases[path] for path in exact]
        )
        banks.insert(
            0, removal_bank(question, knowledge, exact, coins, np.array([vanished[p] for p in exact]))
        )
    watched = {*biases, *bounded}
    return Procedure(banks, pairs_of(question, [path for path in paths if path not in watched]), remarks)
