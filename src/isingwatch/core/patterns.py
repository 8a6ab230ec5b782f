"""Columns as users name them: by a name in any letter case, or by a pattern with `*` and `?`."""

import re
from collections.abc import Sequence

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags


def matching(pattern: Node, names: Sequence[Node]) -> Flags:
    """A column's own name means that column alone, whatever characters it holds."""
    wanted, folded = str(pattern).casefold(), [str(name).casefold() for name in names]
    if str(pattern) in map(str, names):
        return np.array([str(name) == str(pattern) for name in names], np.bool_)
    if wanted in folded:
        return np.array([name == wanted for name in folded], np.bool_)
    expression = re.compile(re.escape(wanted).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
    return np.array([bool(expression.fullmatch(name)) for name in folded], np.bool_)
