"""Where in a model a change lies, and how the model takes it in."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from isingwatch.core.alarm import Change
from isingwatch.known.features.knowledge import Knowledge
from isingwatch.known.question import Question
from isingwatch.model.graph import Pair, ordered
from isingwatch.model.parameters import Coupling
from isingwatch.model.selection import ends


def located(question: Question, knowledge: Knowledge, change: Change) -> Change:
    """Where only representatives are read, add the path or the components that the changed edge is in."""
    model = knowledge.model
    if question.settings.representatives is None or len(change.nodes) != 2:
        return change
    edge = ordered(*map(model.index, change.nodes))
    if question.paths is None:
        components = model.components()
        return replace(change, components=tuple(components[knowledge.components[node]] for node in edge))
    path = next((path for path in question.paths if ends(path) == edge), None)
    return change if path is None else replace(change, path=tuple(model.nodes[node] for node in path))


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
