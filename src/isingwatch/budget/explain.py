"""What changed, and when, from the few cells that an active search has read."""

import math
from collections.abc import Sequence

import numpy as np

from isingwatch.budget.candidates import NEW_CORRELATIONS
from isingwatch.budget.search import Search, Suspect
from isingwatch.core.alarm import Alarm, Change, Node
from isingwatch.core.arrays import Floats
from isingwatch.model.parameters import Coupling
from isingwatch.stats.start import start_interval, start_quantiles

_MOST_RUNNERS_UP = 5
_PLAUSIBLE_SHARE = 0.02
_CORRELATIONS = np.linspace(-0.99, 0.99, 199)
_CONFIDENCE = 7.0
"""In nats below the best likelihood: each bound on a new coupling fails about once in 10,000 times."""


def explain(search: Search, names: Sequence[Node], threshold: float) -> Alarm:
    leader, *rivals = search.suspects(1 + _MOST_RUNNERS_UP)
    log_likelihoods = _start_log_likelihoods(search, leader)
    oldest = search.rows - len(log_likelihoods)
    # The likelihood is flat wherever the readers were elsewhere, so its median says more than its peak.
    change_row = oldest + int(start_quantiles(log_likelihoods, [0.5])[0])
    first, last = start_interval(log_likelihoods)

    def change(suspect: Suspect) -> Change:
        nodes = tuple(names[node] for node in sorted(suspect.ends))
        if not suspect.added:
            # The few rows that raised the alarm were picked for disagreeing, and would suggest a flip.
            return Change(nodes, "removed", float(search.forest.assured[suspect.ends[0]]), 0.0)
        likelihoods = _correlation_log_likelihoods(search.end_products(suspect, change_row))
        return Change(nodes, "added", 0.0, float(np.average(_CORRELATIONS, weights=np.exp(likelihoods))))

    return Alarm(
        row=search.rows - 1,
        change_row=change_row,
        statistic=math.log(search.total),
        threshold=threshold,
        scope="edge",
        changes=(change(leader),),
        runners_up=tuple(change(rival) for rival in rivals if rival.share >= _PLAUSIBLE_SHARE),
        change_interval=(oldest + first, oldest + last),
    )


def coupling_bounds(search: Search, suspect: Suspect, start: int) -> Coupling:
    """What the rows from `start` on say of a new edge's coupling. None if they leave its sign open."""
    plausible = _CORRELATIONS[
        _correlation_log_likelihoods(search.end_products(suspect, start)) > -_CONFIDENCE
    ]
    low, high = np.arctanh(plausible[[0, -1]]).tolist()
    return (low, high) if low * high > 1e-9 else None


def _start_log_likelihoods(search: Search, suspect: Suspect) -> Floats:
    products = search.end_products(suspect, search.first_row)
    if suspect.added:
        steps = np.log1p(np.outer(products, NEW_CORRELATIONS))
    else:
        steps = -np.log1p(products * search.forest.assured[suspect.ends[0]])[:, None]
    return np.asarray(np.logaddexp.reduce(np.cumsum(steps[::-1], axis=0)[::-1], axis=1))


def _correlation_log_likelihoods(products: Floats) -> Floats:
    """For each of `_CORRELATIONS` as that of the edge, relative to the best."""
    values, counts = np.unique(products, return_counts=True)
    totals = counts @ np.log1p(np.outer(values, _CORRELATIONS))
    return np.asarray(totals - totals.max())
