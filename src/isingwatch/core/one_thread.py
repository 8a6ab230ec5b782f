"""Keeping NumPy's matrix routines to one thread."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_LOCK, _LIMIT = Lock(), ExitStack()
_holders = 0


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """A monitor's matrices are small: more threads would only spin, and could change the rounding.

    The limit is the whole process's, so it is lifted when the last thread that asked for it is done.
    """
    global _holders
    with _LOCK:
        if not _holders:
            _LIMIT.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _LOCK:
            _holders -= 1
            if not _holders:
                _LIMIT.close()
