"""Where in a model a change lies, and how the model takes it in."""

from collections.abc import Iterable
from dataclasses import replace

from isingwatch.core.alarm import Alarm, Change
from isingwatch.known.features.knowledge import Knowledge
from isingwatch.known.question import Question
from isingwatch.model import selection
from isingwatch.model.graph import Pair, ordered
from isingwatch.model.parameters import Coupling


def located(question: Question, knowledge: Knowledge, change: Change) -> Change:
    """Where only representatives are read, add the path or the components that the changed edge is in."""
    model = knowledge.model
    if question.settings.representatives is None or len(change.nodes) != 2:
        return change
    edge = ordered(*map(model.index, change.nodes))
    if question.paths is None:
        components = model.components()
        return replace(change, components=tuple(components[knowledge.components[node]] for node in edge))
    path = next((path for path in question.paths if selection.ends(path) == edge), None)
    return change if path is None else replace(change, path=tuple(model.nodes[node] for node in path))


def retold(question: Question, knowledge: Knowledge, alarm: Alarm) -> Alarm:
    """The alarm of a learner, which knows nothing of the model, in the model's terms."""

    def retell(change: Change) -> Change:
        # It was given only pairs that are not edges. Where one falls to nothing, a lost edge is as likely.
        is_new = question.look_for == "added" and len(change.nodes) == 2 and change.kind != "removed"
        return located(question, knowledge, replace(change, kind="added") if is_new else change)

    changes, runners_up = (tuple(map(retell, found)) for found in (alarm.changes, alarm.runners_up))
    return replace(alarm, changes=changes, runners_up=runners_up)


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
        steps = selection.steps(nodes)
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
