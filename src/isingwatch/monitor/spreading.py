"""Units whose tracks live with workers. The reader of the input keeps each one's gate and checkpoint."""

import itertools
import math
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.core.workers import Rooms
from isingwatch.monitor import hosting
from isingwatch.monitor.admission import Admission, Delivery
from isingwatch.monitor.allocation import ArlAllocation
from isingwatch.monitor.checkpoint import Checkpoint, Newcomer
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.hosting import Call, Errand, Outcome
from isingwatch.monitor.track import Track

_FACTS = {
    *("names", "settings", "stopped", "trained", "training_rows", "watching", "is_pooled", "latest_score"),
    *("watched_share", "excluded_share", "excluded_spans", "incidents", "open_alarms", "adopted_alarms"),
    *("accepted", "unwatched", "evidence"),
}
"""Whoever asks one unit for these is about to ask them all, so all are asked at once."""


class _Ticket:
    """It names a track as it was after one call. Once nobody holds it, the worker is told to drop that."""

    def __init__(self, address: Any, number: int, expired: list[int]) -> None:
        self.address, self.number, self._expired = address, number, expired

    def __del__(self) -> None:
        self._expired.append(self.number)


class _Taken(NamedTuple):
    outcome: Outcome
    ticket: _Ticket
    checkpoint: Checkpoint


class RemoteTrack(Admission):
    """It stands for a `Track`, and answers as that would."""

    def __init__(self, shared: MonitorContext, hosts: "Hosts", origin: Json | Newcomer) -> None:
        super().__init__(shared, origin.unit if isinstance(origin, Newcomer) else origin["unit"])
        if not isinstance(origin, Newcomer):
            self._restore_admission(origin)
            hosts.tracks[self] = None
        self._hosts, self.checkpoint = hosts, Checkpoint(origin)
        self.ticket: _Ticket | None = None
        self.known: dict[str, Any] = {}
        """What it has been asked since its last rows."""

    def checked(self, delivery: Delivery, *_: Any) -> Delivery:
        """Its worker does that as it takes them."""
        return delivery

    def settle(self, delivery: Delivery, taken: _Taken) -> list[tuple[int, Alarm]]:
        """In place of `take`, which its worker has done."""
        outcome, self.ticket, self.checkpoint = taken
        self.gate, self.share, self.known = delivery.gate, delivery.share, {}
        self.rows, self.statistics = outcome.rows, outcome.statistics
        self._hosts.tracks[self] = None
        self._shared.notes.extend(outcome.notes)
        if self._shared.scores is not None:
            self._shared.scores += outcome.scores
        return outcome.alarms

    def state(self) -> Json:
        return self.state_from(*self._hosts.ask([self], "state"))

    def state_from(self, workers_state: Json) -> Json:
        return workers_state | self._admission_state()

    def time_at(self, row: int) -> Any:
        if "times" not in self.known:
            [self.known["times"]] = self._hosts.ask([self], "times")
        return self.known["times"].at(row)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in _FACTS:
            if "copy" not in self.known:
                self.known["copy"] = self._hosts.copy_of(self)
            return getattr(self.known["copy"], name)
        if name not in self.known:
            self._hosts.learn(name, self)
        found = self.known[name]
        return (lambda: found) if callable(getattr(Track, name, None)) else found


class Hosts:
    """The workers of one fleet."""

    def __init__(self, shared: MonitorContext) -> None:
        self._shared = shared
        self.tracks = WeakKeyDictionary[RemoteTrack, None]()
        """Weakly, so that the workers are free of a track as soon as the fleet is."""
        self._numbers = itertools.count()
        self._addresses: list[Any] = []
        self._expired = defaultdict[Any, list[int]](list)
        self._edition, self._pool = next(self._numbers), shared.pool

    @cached_property
    def _rooms(self) -> Rooms:
        return self._shared.workers.rooms()

    def take(
        self, each: Sequence[tuple[RemoteTrack, Delivery]], allocation: ArlAllocation, pioneer: Node | None
    ) -> dict[RemoteTrack, _Taken]:
        """Nothing changes here until each track has settled."""
        checkpoints = {track: track.checkpoint.after(delivery, allocation) for track, delivery in each}
        arguments = {
            track: (own.rows, own.share, own.notes, allocation, track.unit == pioneer, not checkpoints[track])
            for track, own in each
        }
        return {
            track: _Taken(outcome, ticket, checkpoints[track] or Checkpoint(outcome.state))
            for track, (outcome, ticket) in self._call(hosting.take, arguments).items()
        }

    def ask(self, tracks: Sequence[RemoteTrack], name: str) -> list[Any]:
        try:
            answers = self._call(hosting.tell, dict.fromkeys(tracks, (name,)))
        except (ConnectionError, InterruptedError):
            # A run's results must outlast its cluster.
            shared = self._shared.apart()
            return [hosting.tell(shared, each.checkpoint.track(shared), name) for each in tracks]
        for track, (_, ticket) in answers.items():
            track.ticket = ticket
        return [answers[track][0] for track in tracks]

    def learn(self, name: str, asker: RemoteTrack) -> None:
        tracks = [track for track in dict.fromkeys([asker, *self.tracks]) if name not in track.known]
        for track, answer in zip(tracks, self.ask(tracks, name), strict=True):
            track.known[name] = answer

    def states(self) -> dict[Any, Json]:
        tracks = list(self.tracks)
        return {
            track: track.state_from(state)
            for track, state in zip(tracks, self.ask(tracks, "state"), strict=True)
        }

    def copy_of(self, track: RemoteTrack) -> Track:
        return Checkpoint(track.state()).track(self._shared.apart())

    def _call(
        self, job: Callable[..., Any], arguments: Mapping[RemoteTrack, tuple[Any, ...]]
    ) -> dict[RemoteTrack, tuple[Any, _Ticket]]:
        """A track that its worker turns out to have lost is sent again, as its checkpoint."""
        found = self._visit(job, arguments, are_lost=False)
        found |= self._visit(
            job, {each: own for each, own in arguments.items() if each not in found}, are_lost=True
        )
        for track in arguments:
            if isinstance(error := found[track][0], InputError):
                raise error
        return found

    def _visit(
        self, job: Callable[..., Any], arguments: Mapping[RemoteTrack, tuple[Any, ...]], *, are_lost: bool
    ) -> dict[RemoteTrack, tuple[Any, _Ticket]]:
        if not arguments:
            return {}
        if (addresses := self._rooms.addresses()) != self._addresses:
            self._even_out(addresses)
        homeless = [each for each in arguments if not (each.ticket and each.ticket.address in addresses)]
        new_addresses = self._least_loaded(homeless, addresses)
        tickets, calls = {}, defaultdict[Any, list[Call]](list)
        for track, own in arguments.items():
            held = None if track in new_addresses else track.ticket
            address = held.address if held else new_addresses[track]
            ticket = tickets[track] = _Ticket(address, next(self._numbers), self._expired[address])
            checkpoint = None if held and not are_lost else track.checkpoint.packed()
            calls[address].append(Call(held.number if held else None, ticket.number, checkpoint, own))
        errands = {address: self._errand(address, job, own) for address, own in calls.items()}
        results: dict[int, Any] = {}
        for reply in self._rooms.visit(hosting.run_errand, errands).values():
            results |= pickle.loads(reply)
        return {track: (results[own.number], own) for track, own in tickets.items() if own.number in results}

    def _even_out(self, addresses: list[Any]) -> None:
        """Workers have come or gone. The tracks beyond a worker's share will move with their next rows."""
        self._addresses, share = addresses, math.ceil(len(self.tracks) / len(addresses))
        loads = Counter[Any]()
        for track in self.tracks:
            if track.ticket:
                loads[track.ticket.address] += 1
                track.ticket = track.ticket if loads[track.ticket.address] <= share else None

    def _least_loaded(self, tracks: list[RemoteTrack], addresses: list[Any]) -> dict[RemoteTrack, Any]:
        loads = Counter(each.ticket.address for each in self.tracks if each.ticket) if tracks else Counter()
        chosen = {}
        for track in tracks:
            chosen[track] = min(addresses, key=loads.__getitem__)
            loads[chosen[track]] += 1
        return chosen

    def _errand(self, address: Any, job: Callable[..., Any], calls: list[Call]) -> bytes:
        if self._shared.pool is not self._pool:
            self._edition, self._pool = next(self._numbers), self._shared.pool
        expired = [self._expired[address].pop() for _ in range(len(self._expired[address]))]
        context = self._shared.apart() if any(call.checkpoint for call in calls) else None
        return pickle.dumps(Errand(job, calls, expired, context, self._edition), pickle.HIGHEST_PROTOCOL)
