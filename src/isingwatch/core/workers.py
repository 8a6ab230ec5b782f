"""Where independent pieces of work run: in this thread, in a pool of threads, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from isingwatch.core.cluster import Cluster
from isingwatch.core.errors import InputError

Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Workers:
    """Runs `function(shared, piece)` for every piece. On a cluster, `shared` is sent once to each worker."""

    def __init__(self, threads: int = 1, scheduler: Any = None) -> None:
        if threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        self.threads = threads
        self._cluster = (
            scheduler if scheduler is None or isinstance(scheduler, Cluster) else Cluster(scheduler)
        )

    @property
    def remote(self) -> bool:
        """Whether the work leaves this process, so that changes to its arguments are lost."""
        return self._cluster is not None

    def keep(self, pieces: Sequence[Piece]) -> Sequence[Piece]:
        """Pieces for `map` that stay with the workers, so that what one call works out the next can use.

        A piece whose worker dies is made again as it was first given.
        """
        if self._cluster is None:
            return pieces
        return [self._cluster.hold(piece) for piece in pieces]

    def map(
        self, function: Callable[..., Result], shared: object, pieces: Sequence[object], *kept: object
    ) -> list[Result]:
        """`kept` are further arguments for every call, each from `keep`. A lone piece is not worth
        sending."""
        if self._cluster is not None and (kept or len(pieces) > 1 or self._cluster.holds(pieces[0])):
            return self._cluster.map(function, shared, pieces, kept)
        if self.threads == 1 or len(pieces) == 1:
            return [function(shared, piece, *kept) for piece in pieces]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda piece: function(shared, piece, *kept), pieces))


HERE = Workers()
"""This thread alone."""
