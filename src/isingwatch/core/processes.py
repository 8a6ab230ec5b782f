"""Worker processes on this machine, for work in Python, which threads could only take turns at.

They are not those of `multiprocessing`, which would run the user's script again, or fork its threads.
A start takes a second or two, so all monitors share them, and they last until this process ends.
"""

import atexit
import itertools
import os
import pickle
import subprocess
import sys
import traceback
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import Any

_MOST_TRIES = 3
_START = "import sys; sys.path[:] = sys.argv[1:]; from isingwatch.core.processes import serve; serve()"
_OWNERS = itertools.count()


class ProcessRooms:
    """The `Rooms` of one owner, in so many processes."""

    def __init__(self, count: int) -> None:
        self._count, self._owner = count, next(_OWNERS)
        weakref.finalize(self, _vacate, self._owner).atexit = False

    def addresses(self) -> list[Any]:
        return list(range(self._count))

    def visit(self, function: Callable[..., Any], errands: Mapping[Any, Any]) -> dict[Any, Any]:
        lock, processes = _shared(os.getpid())
        messages = {address: (self._owner, function, errand) for address, errand in errands.items()}
        with lock:
            try:
                replies = _exchange(processes, messages)
            except BaseException:
                # Their replies would be taken for those of the next visit.
                for address in errands:
                    processes[address].close()
                raise
        for _, error in replies.values():
            if error is not None:
                raise error
        return {address: result for address, (result, _) in replies.items()}


class _Process:
    """It starts when it is needed."""

    def __init__(self) -> None:
        self.child: Any = None
        self.vacated: list[int] = []
        """The owners whose rooms it has yet to clear."""

    def start(self) -> None:
        # In a session of its own, Ctrl-C does not reach it, and so the command can still save its state.
        self.child = self.child or subprocess.Popen(
            [sys.executable, "-Wignore", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def send(self, message: Any) -> None:
        vacated, self.vacated = self.vacated, []
        with suppress(OSError):
            pickle.dump((vacated, message), self.child.stdin)
            self.child.stdin.flush()

    def receive(self) -> Any:
        """None if it has died."""
        try:
            return pickle.load(self.child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            return None

    def close(self) -> None:
        if child := self.child:
            self.child = None
            child.kill()
            with suppress(OSError), child:
                pass
            child.wait()


@cache
def _shared(process_id: int) -> tuple[Lock, defaultdict[int, _Process]]:
    """A forked process must have its own."""
    processes = defaultdict[int, _Process](_Process)

    @atexit.register
    def close() -> None:
        for process in processes.values() if os.getpid() == process_id else ():
            process.close()

    return Lock(), processes


def _exchange(processes: Mapping[int, _Process], messages: Mapping[int, Any]) -> dict[int, Any]:
    replies = dict.fromkeys(messages)
    for _ in range(_MOST_TRIES):
        waiting = [address for address, reply in replies.items() if reply is None]
        for address in waiting:
            processes[address].start()
        for address in waiting:
            processes[address].send(messages[address])
        replies |= {address: processes[address].receive() for address in waiting}
        if all(replies.values()):
            return replies
    raise ConnectionError(f"a worker process died {_MOST_TRIES} times running: it may be short of memory")


def _vacate(owner: int) -> None:
    lock, processes = _shared(os.getpid())
    running = [process for process in list(processes.values()) if process.child]
    for process in running:
        process.vacated.append(owner)
    # The garbage collector may call this in the middle of a visit. Then the next one tells them.
    if lock.acquire(blocking=False):
        try:
            for process in running:
                if process.child:
                    process.send(None)
        finally:
            lock.release()


def serve() -> None:
    """The life of a worker, which ends with its input."""
    rooms = defaultdict[int, dict[str, Any]](dict)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), os.fdopen(os.dup(1), "wb") as replies:
        # Whatever is printed must not get among the replies.
        os.dup2(2, 1)
        while True:
            vacated, message = pickle.load(sys.stdin.buffer)
            for owner in vacated:
                rooms.pop(owner, None)
            if message is not None:
                owner, function, errand = message
                pickle.dump(_attempt(function, rooms[owner], errand), replies)
                replies.flush()


def _attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
    try:
        return function(*arguments), None
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return None, error
