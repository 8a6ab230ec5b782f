"""How a model takes in a change that was found."""

from collections.abc import Iterable
from itertools import pairwise

from isingwatch.alarm import Change
from isingwatch.coins.knowledge import Knowledge
from isingwatch.model.graph import Pair, ordered
from isingwatch.model.parameters import Coupling
from isingwatch.rules.question import Question


def take_in(question: Question, knowledge: Knowledge, changes: Iterable[Change]) -> Knowledge:
    """A changed link becomes an edge of unknown weight, so that all it could have moved is learned anew.

    An edge is dropped outright only where a mistake about it could not mislead another coin: a bridge,
    when only removals are looked for. Otherwise a weakened edge would raise a second alarm.
    """
    model = knowledge.model
    edges: dict[Pair, Coupling] = {}
    adrift = []
    for change in changes:
        nodes = [model.index(node) for node in change.path or change.nodes]
        steps = [ordered(*step) for step in pairwise(nodes)]
        if change.kind == "shifted":
            adrift += nodes
        elif len(nodes) == 1:
            edges |= {ordered(nodes[0], other): None for other in model.neighbours[nodes[0]]}
        elif question.look_for != "removed":
            edges[steps[0]] = None
        else:
            gone = len(steps) == 1 and steps[0] in knowledge.free_bridges and change.kind == "removed"
            edges |= {step: 0.0 if gone else None for step in steps if step in model.edges}
    return knowledge.changed(edges, adrift)
