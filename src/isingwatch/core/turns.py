"""Three steps of work on each of many pieces, of which only the second may be done out of order."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import TypeVar

from isingwatch.core.workers import Piece, Result, Workers

Taken = TypeVar("Taken")


def in_turns(
    workers: Workers,
    pieces: Sequence[Piece],
    take: Callable[[Piece], Taken],
    work: Callable[[Taken], Result],
    put: Callable[[Result, Piece], None],
) -> None:
    """One thread does all three for a piece, while its data is in the cache."""
    taken, finished = ([Event() for _ in range(len(pieces) + 1)] for _ in range(2))
    taken[0].set()
    finished[0].set()
    failed = Event()

    def steps(_: None, place: int) -> None:
        try:
            taken[place].wait()
            if not failed.is_set():
                own = take(pieces[place])
                taken[place + 1].set()
                result = work(own)
                finished[place].wait()
                put(result, pieces[place])
        except BaseException:
            failed.set()
            raise
        finally:
            taken[place + 1].set()
            finished[place + 1].set()

    workers.local.map(steps, None, range(len(pieces)))
