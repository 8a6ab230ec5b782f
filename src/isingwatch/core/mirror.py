"""A large object that the workers of a cluster hold, and that only its edits are sent to."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from isingwatch.core.workers import Piece, Result, Workers

Content = TypeVar("Content")
Shared = TypeVar("Shared")

_MOST_EDITS = 64
"""Each task names them all, so that a new worker can catch up."""
_EDITING = threading.Lock()


@dataclass
class _Copy:
    content: Any
    edits: int = 0


class Mirror(Generic[Content]):
    """Without a cluster, the workers see the content itself, and it takes no edits."""

    def __init__(self, workers: Workers, content: Content) -> None:
        self._workers = workers
        [self._copy] = workers.keep([_Copy(content)])
        self._edits: list[Any] = []
        self._sent = 0

    @property
    def wants_all(self) -> bool:
        """Whether the next edit must do without the earlier ones."""
        return len(self._edits) in (0, _MOST_EDITS)

    def edit(self, change: Callable[[Content], None]) -> None:
        self._sent += 1
        self._edits = [*([] if self.wants_all else self._edits), *self._workers.keep([(self._sent, change)])]

    def map(
        self, function: Callable[[Content, Shared, Piece], Result], shared: Shared, pieces: Sequence[Piece]
    ) -> list[Result]:
        return self._workers.map(_caught_up, (function, shared), pieces, self._copy, *self._edits)


def _caught_up(work: tuple[Callable[..., Result], Any], piece: Any, copy: _Copy, *edits: Any) -> Result:
    with _EDITING:
        for number, change in edits:
            if number > copy.edits:
                change(copy.content)
                copy.edits = number
    function, shared = work
    return function(copy.content, shared, piece)
