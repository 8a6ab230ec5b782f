"""What looking back has found, less the moves that `direction` and `tolerance` say do not matter."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from isingwatch.core.alarm import Change, Node
from isingwatch.core.mattering import Mattering
from isingwatch.core.settings import Settings
from isingwatch.hindsight.comparing import Compared
from isingwatch.hindsight.findings import ChangePoint
from isingwatch.hindsight.segmenting import Segmented


def changes_that_matter(found: Segmented, settings: Settings, names: Sequence[Node]) -> Segmented:
    """The regimes on both sides of a change that does not matter become one."""
    matters = _test(settings, names)
    kept = [_what_matters_of(point, matters) for point in found.changes]
    if all(kept):
        return found._replace(changes=list(filter(None, kept)))
    regimes = found.regimes[:1]
    for point, regime in zip(kept, found.regimes[1:], strict=True):
        regimes.append(
            regime if point else replace(regimes.pop(), stop=regime.stop, stop_time=regime.stop_time)
        )
    states = list(dict.fromkeys(regime.state for regime in regimes))
    return found._replace(
        changes=list(filter(None, kept)),
        regimes=[replace(regime, state=states.index(regime.state)) for regime in regimes],
        notes=[*found.notes, _left_out(kept.count(None))],
    )


def differences_that_matter(found: Compared, settings: Settings, names: Sequence[Node]) -> Compared:
    kept = list(filter(_test(settings, names), found.changes))
    count = len(found.changes) - len(kept)
    return found._replace(changes=kept, notes=found.notes + [_left_out(count)] * bool(count))


def _test(settings: Settings, names: Sequence[Node]) -> Callable[[Change], bool]:
    mattering = Mattering.of(settings.direction, settings.tolerance, names)
    columns = {name: column for column, name in enumerate(names)}

    def matters(change: Change) -> bool:
        column = columns.get(change.nodes[0]) if change.nodes else None
        return column is None or mattering.minds(change, column)

    return matters


def _what_matters_of(point: ChangePoint, matters: Callable[[Change], bool]) -> ChangePoint | None:
    changes = tuple(filter(matters, point.changes))
    if changes == point.changes:
        return point
    if not changes:
        # A move of the mean correlation has no direction that could excuse it.
        return point if point.network else None
    cleared = {node for each in point.changes for node in each.nodes} - {n for c in changes for n in c.nodes}
    suspects = tuple(node for node in point.suspects if node not in cleared)
    return replace(point, changes=changes, suspects=suspects)


def _left_out(count: int) -> str:
    return f"Left out by direction or tolerance: {count:,} change{'s' * (count > 1)}."
