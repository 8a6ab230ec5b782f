"""Where independent pieces of work run: in this thread, in a pool of threads, or on a Dask cluster."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any, Protocol, TypeVar

import numpy as np

from isingwatch.core.arrays import Values
from isingwatch.core.cluster import Cluster, ClusterRooms
from isingwatch.core.errors import InputError
from isingwatch.core.processes import ProcessRooms

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_CELLS_IN_A_BLOCK, _COLUMNS_IN_STEP = 2**18, 16


class Rooms(Protocol):
    """A dictionary in each of some other processes, where work can stay. Any may be found empty."""

    def addresses(self) -> list[Any]:
        """Of those that there are now."""

    def visit(self, function: Callable[..., Result], errands: Mapping[Any, Any]) -> dict[Any, Result]:
        """`function(room, errand)` at each address, all at once. If a process dies, it is run in another."""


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

    @property
    def all_threads(self) -> int:
        """How many pieces can run at once."""
        return self.threads if self._cluster is None else self._cluster.threads

    @property
    def local(self) -> "Workers":
        """The same threads and no cluster, for work that costs less than sending its data."""
        return Workers(self.threads)

    def rooms(self) -> Rooms:
        """New ones: with each of the cluster's workers, or in a process for each thread."""
        return ProcessRooms(self.threads) if self._cluster is None else ClusterRooms(self._cluster)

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

    def across(self, function: Callable[..., Sequence[Values]], *tables: Values) -> list[Values]:
        """`function(*tables)`, on blocks of columns that fit in the cache, and by the `local` threads.

        The columns are the last axis of the tables and of the results. The blocks never depend on the
        threads. Joined results have each column contiguous.
        """
        columns, rows = tables[0].shape[-1], max(table.size // max(table.shape[-1], 1) for table in tables)
        width = _COLUMNS_IN_STEP * max(_CELLS_IN_A_BLOCK // _COLUMNS_IN_STEP // max(rows, 1), 1)
        if columns <= width:
            return list(function(*tables))
        joined: list[Values] = []
        making = Lock()

        def work(_: None, start: int) -> None:
            parts = function(*(table[..., start : start + width] for table in tables))
            with making:
                if not joined:
                    joined.extend(np.empty((*part.shape[:-1], columns), part.dtype, "F") for part in parts)
            for whole, part in zip(joined, parts, strict=True):
                whole[..., start : start + width] = part

        self.local.map(work, None, range(0, columns, width))
        return joined


HERE = Workers()
"""This thread alone."""
