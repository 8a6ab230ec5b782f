"""Running pieces of work on a Dask cluster."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from isingwatch.core.errors import InputError

_LOG = logging.getLogger("isingwatch")
_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_CHECKS = 1
_USUAL_THREADS = 8


class Cluster:
    """While there is no worker it waits, since one may come, and gives up only once `stopping` says so."""

    def __init__(
        self,
        scheduler: Any,
        say: Callable[[str], None] = _LOG.warning,
        stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        """`scheduler` is an address or a client."""
        self._client = _connect(scheduler) if isinstance(scheduler, str) else scheduler
        self._say, self._stopping = say, stopping

    @property
    def threads(self) -> int:
        """Of all its workers. With none yet, a guess."""
        with self._connected():
            return sum(self._client.nthreads().values()) or _USUAL_THREADS

    def hold(self, content: Any) -> Any:
        """A task, unlike scattered data, is run again if the worker that held its result dies."""
        return self.submit(_Parcel.open, _Parcel(content))

    def addresses(self) -> list[str]:
        with self._connected():
            return sorted(self._client.nthreads())

    def submit(self, function: Callable[..., Any], *arguments: Any, address: str | None = None) -> Any:
        """To the worker at that `address`, for as long as it lives."""
        where = {"workers": [address], "allow_other_workers": True} if address else {}
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False, **where)

    @staticmethod
    def holds(piece: Any) -> bool:
        from distributed import Future

        return isinstance(piece, Future)

    def map(
        self, function: Callable[..., Any], shared: Any, pieces: Sequence[Any], kept: Sequence[Any]
    ) -> list[Any]:
        held = self.hold(shared)
        pieces = [piece if self.holds(piece) else self.hold(piece) for piece in pieces]
        return self.gather([self.submit(function, held, piece, *kept) for piece in pieces])

    def gather(self, tasks: list[Any]) -> list[Any]:
        from distributed import wait

        said = False
        with self._connected():
            while True:
                with suppress(TimeoutError), self._client.as_current():
                    wait(tasks, _SECONDS_BETWEEN_CHECKS)
                    return list(self._client.gather(tasks))
                if self._client.nthreads():
                    continue
                if self._stopping():
                    raise InterruptedError("stopped while the cluster had no workers")
                if not said:
                    self._say("The cluster has no workers. Waiting for one.")
                said = True

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            lost = isinstance(error, CancelledError | OSError) and not isinstance(error, InterruptedError)
            if lost or self._client.status != "running":
                raise ConnectionError("the connection to the Dask scheduler was lost") from error
            raise


class ClusterRooms:
    """The `Rooms` of one owner. Each is the result of a task, so Dask clears it when the owner has gone."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._rooms: dict[str | None, Any] = {}

    def addresses(self) -> list[Any]:
        """With no worker, None stands for the first that comes."""
        addresses: list[Any] = self._cluster.addresses() or [None]
        self._rooms = {address: room for address, room in self._rooms.items() if address in addresses}
        return addresses

    def visit(self, function: Callable[..., Any], errands: Mapping[Any, Any]) -> dict[Any, Any]:
        submit = self._cluster.submit
        self._rooms |= {
            address: submit(_Room, address=address) for address in errands.keys() - self._rooms.keys()
        }
        tasks = [
            submit(_Room.enter, self._rooms[each], function, errands[each], address=each) for each in errands
        ]
        return dict(zip(errands, self._cluster.gather(tasks), strict=True))


class _Room:
    def __init__(self) -> None:
        self._content: dict[str, Any] = {}

    def enter(self, function: Callable[..., Any], errand: Any) -> Any:
        return function(self._content, errand)

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask may copy it to another worker or to disk, in the middle of a visit too. A copy is empty."""
        return _Room, ()


class _Parcel:
    """Hides its content from Dask, which would otherwise search it for tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def open(self) -> Any:
        return self.content


def _connect(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError as error:
        raise InputError("a scheduler needs Dask: install isingwatch with its 'cluster' extra") from error
    try:
        # A client given an address that it cannot parse hangs as it is thrown away.
        get_address_host_port(address)
        return Client(address, set_as_default=False, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
