"""Rows drawn from a model: exactly wherever inference is exact, and by Markov chains elsewhere."""

from numbers import Integral

import numpy as np

from isingwatch.core.arrays import Spins
from isingwatch.core.errors import InputError
from isingwatch.model.ising import Ising
from isingwatch.model.parts import parts_of

SAMPLED_ROWS = 32_768
"""How many rows stand for a known model that is too densely linked to be solved."""


def sample(model: Ising, rows: int, seed: int | np.random.Generator | None) -> Spins:
    if not isinstance(rows, Integral) or rows < 0:
        raise InputError(f"rows must be a whole number of at least 0, not {rows!r}")
    if isinstance(seed, Integral) and seed < 0:
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}")
    model.require_known("sampling")
    rng = np.random.default_rng(seed)
    spins = np.empty((len(model.nodes), rows), np.int8)
    for part in parts_of(model):
        if part.is_tractable:
            spins[part.members] = part.law.sample(rows, rng)
        else:
            # Only this needs the compiler, which is slow to import.
            from isingwatch.model.chains import sample_by_chains

            spins[part.members] = sample_by_chains(part, rows, rng)
    return np.ascontiguousarray(spins.T)
