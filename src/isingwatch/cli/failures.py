"""How a command ends when it fails: with one line, and never with the status that means an alarm."""

import functools
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

import typer

from isingwatch.cli.terminal import say
from isingwatch.core.errors import InputError

BAD_INPUT, FAILED, BROKEN_PIPE = 2, 3, 141

_ADDRESSES_FOR_LIBRARIES = 2**30
"""Short of addresses, the compiler and the matrix library end the process themselves, the latter with 1."""


def failing_in_one_line(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        # Dask logs tracebacks of the failures that it also raises.
        logging.getLogger("distributed").addHandler(logging.NullHandler())
        try:
            _make_room_for_libraries()
            # A library's warning speaks of its code, which is of no use to whoever runs the command.
            with warnings.catch_warnings():
                if not os.environ.get("ISINGWATCH_TRACEBACK"):
                    warnings.showwarning = lambda *arguments, **options: None
                command(**arguments)
        except typer.Exit:
            raise
        except BrokenPipeError:
            # Nothing more is saved: an alarm that could not be printed must come again.
            sys.stdout = sys.stderr
            raise typer.Exit(BROKEN_PIPE) from None
        except Exception as error:
            if os.environ.get("ISINGWATCH_TRACEBACK"):
                traceback.print_exc()
            text, status = _account(error)
            say(f"isingwatch: {text}")
            raise typer.Exit(status) from None

    return guarded


def _make_room_for_libraries() -> None:
    from isingwatch.core.memory import spare_addresses

    if spare_addresses() < _ADDRESSES_FOR_LIBRARIES:
        raise MemoryError("ulimit -v must leave 1 GiB for the libraries")


def _account(error: Exception) -> tuple[str, int]:
    detail = " ".join(str(error).split())
    if isinstance(error, InputError):
        return str(error), BAD_INPUT
    if isinstance(error, MemoryError):
        return f"out of memory{': ' * bool(detail)}{detail}", FAILED
    if isinstance(error, ConnectionError):
        return detail, FAILED
    if isinstance(error, OSError):
        return f"{error.filename or 'cannot go on'}: {error.strerror or detail}", BAD_INPUT
    return f"failed with {type(error).__name__}: {detail} (ISINGWATCH_TRACEBACK=1 shows where)", FAILED
