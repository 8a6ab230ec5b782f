"""What changed at one change: the contrast of its two regimes, in the fields of an alarm."""

from typing import NamedTuple

from isingwatch.core.alarm import Change, Network, Node, Scope
from isingwatch.diagnose.ranking import MOST_CHANGES, many, runners_up, suspects
from isingwatch.hindsight.clues import Clue
from isingwatch.hindsight.contrast import Contrast
from isingwatch.hindsight.echoes import distinct
from isingwatch.hindsight.features import Features
from isingwatch.hindsight.telling import Account

_WEIGHED_IN_A_GROUP = 12


class Explanation(NamedTuple):
    scope: Scope
    changes: tuple[Change, ...]
    runners_up: tuple[Change, ...]
    suspects: tuple[Node, ...]
    network: Network | None


def explain(
    contrast: Contrast, features: Features, clue: Clue, bends: list[Clue], alpha: float
) -> tuple[Explanation, bool]:
    """And whether any figure passes `min_change`.

    The `clue` that found the change had all rows to go by, and tells it if the two regimes show nothing.

    The `bends` came with it. The views have no trends, so only they can tell of those.
    """
    found = contrast.levels(alpha) * features.viewed.settings.shifts + contrast.others(
        features, alpha, _WEIGHED_IN_A_GROUP
    )
    account = Account(contrast)
    told = distinct(contrast, found, alpha)
    told = [told[index] for index in account.told([each.story for each in told])][:MOST_CHANGES]
    stories = [each.story for each in told] or [clue.story] * (not clue.is_bend)
    if not clue.is_bend and not stories[0].columns:
        changes, moved = account.most_moved(stories[0])
        is_large = bool(told or account.told(stories[:1]))
        return Explanation("network", tuple(changes), (), suspects(moved), account.network), is_large

    named = [set(), *(set(story.columns) for story in stories)]
    unnamed = ((each.story, each.odds) for each in found if set(each.story.columns) not in named)
    worded = account.told(stories + (runners_up(unnamed, told[0].odds) if told else []))
    changes = [change for index, change in worded.items() if index < len(stories) and change.nodes]
    slopes = [account.bend(bend.story.column) for bend in sorted(bends, key=lambda bend: -bend.odds)]
    changes = slopes + changes if clue.is_bend else (changes or [account.tell(stories[0])]) + slopes
    changes, watched = changes[:MOST_CHANGES], int(contrast.viewed.predictor.roles.watched.sum())
    # One column may change in several ways, and one link moves two columns. Neither is the network.
    is_wide = min(len(changes), len({node for change in changes for node in change.nodes})) >= many(watched)
    rivals = [change for index, change in worded.items() if index >= len(stories) and not is_wide]
    return Explanation(
        "network" if is_wide else "edge" if len(changes[0].nodes) == 2 else "node",
        tuple(changes),
        tuple(rivals),
        suspects(*(change.nodes for change in changes + rivals)),
        account.network if is_wide else None,
    ), bool(worded or slopes)
