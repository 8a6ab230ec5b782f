"""Names for the kinds of array that pass between the layers."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[Any]
"""Rows x columns of any boolean, integer or floating type. NaN is missing."""

EXCLUDED = np.inf
"""Stands for a cell that the user has excluded. Unlike a missing one, it is no silence."""

Spins: TypeAlias = NDArray[np.int8]
"""Rows x nodes of +1, -1, or 0 for missing."""

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

Json: TypeAlias = dict[str, Any]
Saved: TypeAlias = Mapping[str, object]
"""The state of a part, to those who only pass it on. It nests JSON values and numeric arrays."""
