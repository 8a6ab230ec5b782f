"""What a worker does with the tracks that live with it."""

import pickle
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from isingwatch.core.alarm import Alarm, Note
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.monitor.admission import Delivery
from isingwatch.monitor.allocation import ArlAllocation, Share
from isingwatch.monitor.checkpoint import Checkpoint, Newcomer
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.score_log import ScoredStep
from isingwatch.monitor.track import Track
from isingwatch.timing.rows import Rows


class Call(NamedTuple):
    """On one track. Its ticket changes with each, so one that is out of date is never found."""

    ticket: int | None
    next_ticket: int
    checkpoint: Checkpoint | None
    """In case it is not there."""
    arguments: tuple[Any, ...]


class Errand(NamedTuple):
    job: Callable[..., Any]
    """Of the context, a track and the call's arguments."""
    calls: list[Call]
    expired: list[int]
    """Tickets that nobody holds any more."""
    context: MonitorContext | None
    """With any checkpoint."""
    pool_edition: int


class Outcome(NamedTuple):
    alarms: list[tuple[int, Alarm]]
    rows: int
    notes: list[Note]
    scores: list[ScoredStep]
    statistics: list[float]
    state: Json | None


def run_errand(room: dict[str, Any], message: bytes) -> bytes:
    """The result of each call, by its next ticket. One whose track is not here has none.

    They come as bytes, since Dask would search them for tasks, and make their arrays read-only.
    """
    errand: Errand = pickle.loads(message)
    tracks, results = room.setdefault("tracks", {}), {}
    for ticket in errand.expired:
        tracks.pop(ticket, None)
    if errand.context:
        # A new copy of the same pool would be fitted again.
        if errand.pool_edition != room.get("pool_edition"):
            room["pool_edition"], room["context"] = errand.pool_edition, errand.context
        room["context"].words = errand.context.words
    for call in errand.calls:
        if call.checkpoint is None and call.ticket not in tracks:
            continue
        shared = room["context"]
        shared.forget_told()
        try:
            track = tracks.pop(call.ticket) if call.checkpoint is None else _made(shared, call.checkpoint)
            results[call.next_ticket] = errand.job(shared, track, *call.arguments)
            tracks[call.next_ticket] = track
        except InputError as error:
            results[call.next_ticket] = error
    return pickle.dumps(results, pickle.HIGHEST_PROTOCOL)


def _made(shared: MonitorContext, checkpoint: Checkpoint) -> Track:
    is_new = isinstance(checkpoint.origin, Newcomer) and not checkpoint.calls
    with nullcontext() if is_new else shared.unheard():
        return checkpoint.track(shared)


def take(
    shared: MonitorContext,
    track: Track,
    rows: Rows,
    share: Share,
    notes: list[Note],
    allocation: ArlAllocation,
    is_pioneer: bool,
    wants_state: bool,
) -> Outcome:
    # Its own gate is never used, and the true one is too large to send with each row.
    delivery = track.checked(Delivery(rows, track.gate, share, notes), allocation, shared.pool, is_pioneer)
    alarms = track.take(delivery, allocation)
    statistics, track.statistics = track.statistics, []
    state = track.state() if wants_state else None
    return Outcome(alarms, track.rows, list(shared.notes), list(shared.scores or ()), statistics, state)


def tell(shared: MonitorContext, track: Track, name: str) -> Any:
    """An attribute, or the result of a method."""
    found = getattr(track, name)
    return found() if callable(found) else found
