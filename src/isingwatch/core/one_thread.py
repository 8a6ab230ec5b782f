"""Keeping NumPy's matrix routines to one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_LOCK = Lock()
_usual_threads: list[int] = []
_holders = 0


@cache
def _libraries() -> Any:
    """They are told directly, which takes a tenth of the time of their controller's `limit`."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """A monitor's matrices are small: more threads would only spin, and could change the rounding.

    The limit is the whole process's, so it is lifted when the last thread that asked for it is done.
    """
    global _holders
    with _LOCK:
        if not _holders:
            _usual_threads[:] = [library.get_num_threads() for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _holders += 1
    try:
        yield
    finally:
        with _LOCK:
            _holders -= 1
            if not _holders:
                for library, count in zip(_libraries(), _usual_threads, strict=True):
                    library.set_num_threads(count)
