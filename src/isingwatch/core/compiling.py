"""How every compiled loop is built."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic

from isingwatch.core.kernel_cache import attach_cache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the interpreter, so threads can share work."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no array. It counts no references, which is costly in hot code."""
    return _cached(function, _nrt=False)


def summing_kernel(function: Function) -> Function:
    """A lean one whose sums and products are taken in vectors. Their order depends on their length alone."""
    return _cached(function, _nrt=False, fastmath={"reassoc"})


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    attach_cache(dispatcher, function)
    dispatcher.compile = _without_collecting()(dispatcher.compile)
    return cast(Function, dispatcher)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Compiling makes so many objects that looking for garbage among them takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def part(function: Function) -> Function:
    """For kernels only, so it compiles sooner. It makes no array."""
    return _for_kernels(function)


def inlined(function: Function) -> Function:
    """A part so short that calling it would cost more than its work."""
    return _for_kernels(function, forceinline=True)


def summing(function: Function) -> Function:
    """A part whose sums and maxima may be taken in any order, and so in vectors. It meets no NaN."""
    return _for_kernels(function, fastmath={"reassoc", "nnan", "nsz"})


def _for_kernels(function: Function, **options: Any) -> Function:
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def _count_bits(context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return word(word), emit


popcount: Callable[[Any], Any] = intrinsic(_count_bits)
"""The number of set bits, in the type of its argument. For kernels only."""


@partial(_for_kernels, fastmath={"reassoc"})
def inner_product(left: Any, right: Any) -> float:
    """Summed in vectors.

    The order depends on the length alone, so equal rows give equal sums. For kernels.
    """
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


def on_first_compile(callback: Callable[[], None]) -> None:
    """Call `callback` once, if and when a kernel has to be compiled because the cache lacks it."""
    pending = [callback]

    def on_start(self: Any, details: Any) -> None:
        if pending:
            pending.pop()()

    methods = {"on_start": on_start, "on_end": lambda self, details: None}
    event.register("numba:compile", type("FirstCompile", (event.Listener,), methods)())
