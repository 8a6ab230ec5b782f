"""Checks on the nodes, couplings and fields that a person gives for a model."""

import math
from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError

Coupling: TypeAlias = float | tuple[float, float] | None
"""Known, known to lie in `(low, high)`, or unknown. One of the two bounds may be infinite."""

MOST_NODES = 1_000_000


def checked_nodes(nodes: int | Iterable[Node]) -> tuple[Node, ...]:
    if isinstance(nodes, Iterable) and not isinstance(nodes, str):
        names = tuple(_checked_name(node) for node in nodes)
        _require_count(len(names))
        # A file's header, and a key in JSON, cannot tell 1 from "1".
        name, count = Counter(map(str, names)).most_common(1)[0]
        if count > 1:
            raise InputError(f"the model has {count} nodes named {name!r}")
        return names
    if isinstance(nodes, bool) or not isinstance(nodes, Integral):
        raise InputError(f"nodes must be a count or a list of names, not {nodes!r}")
    _require_count(int(nodes))
    return tuple(range(int(nodes)))


def checked_coupling(value: Any, first: Node, second: Node) -> Coupling:
    what = f"the coupling of {first!r} and {second!r}"
    if value is None:
        return None
    if not isinstance(value, tuple | list | np.ndarray):
        return checked_number(value, what)
    if np.ndim(np.asarray(value, dtype=object)) != 1 or len(value) != 2:
        raise InputError(f"{what} must be a number, a (low, high) pair or None, not {value!r}")
    low, high = (
        open_end if _is_open(bound, open_end) else checked_number(bound, f"the {side} bound on {what}")
        for bound, side, open_end in zip(value, ("lower", "upper"), (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise InputError(f"the bounds on {what} must be (low, high), not ({low:g}, {high:g})")
    return None if math.isinf(low) and math.isinf(high) else (low, high)


def checked_number(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}")
    return float(value)


def weakest_magnitude(coupling: Coupling) -> float:
    """The least absolute value that the coupling can have."""
    if coupling is None:
        return 0.0
    if isinstance(coupling, tuple):
        return max(coupling[0], -coupling[1], 0.0)
    return abs(coupling)


def strongest_magnitude(coupling: Coupling) -> float:
    """The greatest absolute value that the coupling can have."""
    return math.inf if coupling is None else float(np.abs(coupling).max())


def _is_open(bound: Any, open_end: float) -> bool:
    return bound is None or (isinstance(bound, Real) and bound == open_end)


def _checked_name(node: Any) -> Node:
    if isinstance(node, str):
        return str(node)
    if isinstance(node, Integral) and not isinstance(node, bool):
        return int(node)
    raise InputError(f"a node's name must be text or a whole number, not {node!r}")


def _require_count(count: int) -> None:
    if not 1 <= count <= MOST_NODES:
        raise InputError(f"a model has between 1 and {MOST_NODES:,} nodes, not {count:,}")
