"""Where independent pieces of work run: in this thread, in a pool of threads, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from isingwatch.errors import InputError

Shared = TypeVar("Shared")
Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Workers:
    """Runs `function(shared, piece)` for every piece. On a cluster, `shared` is sent once to each worker."""

    def __init__(self, threads: int = 1, scheduler: Any = None) -> None:
        if threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        self.threads = threads
        self._client = None if scheduler is None else _connect(scheduler)

    @property
    def remote(self) -> bool:
        """Whether the work leaves this process, so that changes to its arguments are lost."""
        return self._client is not None

    def keep(self, pieces: Sequence[Piece]) -> Sequence[Piece]:
        """Pieces for `map` that stay with the workers, so that what one call works out the next can use.

        A piece whose worker dies is made again as it was first given.
        """
        if self._client is None:
            return pieces
        return [self._client.submit(_Parcel.open, _Parcel(piece), pure=False) for piece in pieces]

    def map(
        self, function: Callable[[Shared, Piece], Result], shared: Shared, pieces: Sequence[Piece]
    ) -> list[Result]:
        if self._client is not None:
            # A task, unlike scattered data, is run again if the worker that held its result dies.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                held = self._client.submit(_Parcel.open, _Parcel(shared), pure=False)
            tasks = [self._client.submit(function, held, piece, pure=False) for piece in pieces]
            return list(self._client.gather(tasks))
        if self.threads == 1 or len(pieces) == 1:
            return [function(shared, piece) for piece in pieces]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda piece: function(shared, piece), pieces))


class _Parcel:
    """Hides its content from Dask, which would otherwise search it for tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def open(self) -> Any:
        return self.content


def _connect(scheduler: Any) -> Any:
    if not isinstance(scheduler, str):
        return scheduler
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError as error:
        raise InputError("a scheduler needs Dask: install isingwatch with its 'cluster' extra") from error
    try:
        # A client given an address that it cannot parse hangs as it is thrown away.
        get_address_host_port(scheduler)
        return Client(scheduler, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from error
