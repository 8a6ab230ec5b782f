"""Markov chain sampling, for components that are too densely linked for elimination.

A step is a Gibbs sweep, which mixes well at weak couplings, and then a Swendsen-Wang flip of whole
clusters, which crosses between the modes that strong couplings make. Rows come from many chains,
each thinned until it has measurably forgotten its last row.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Spins
from isingwatch.core.compiling import kernel
from isingwatch.core.errors import InputError
from isingwatch.model.graph import ordered
from isingwatch.model.parts import Part

MOST_STEPS_BETWEEN_ROWS = 512
_CHAINS = 32
_PILOT_ROWS_PER_CHAIN = 64
_WARM_UP_ROWS = 20


class _Links(NamedTuple):
    """Node i has the neighbours `targets[starts[i]:starts[i + 1]]`."""

    starts: Integers
    targets: Integers
    weights: Floats
    fields: Floats


def sample_by_chains(part: Part, rows: int, rng: np.random.Generator) -> Spins:
    """Nodes x rows."""
    links, steps = _tuned(part)
    chains = max(1, min(_CHAINS, rows // _WARM_UP_ROWS))
    drawn = _run_chains(links, chains, -(-rows // chains), steps, rng).reshape(-1, len(part.fields))
    # Shuffling spreads whatever memory is left evenly over the table.
    return drawn[rng.permutation(len(drawn))[:rows]].T


@lru_cache(maxsize=8)
def _tuned(part: Part) -> tuple[_Links, int]:
    """The part as arrays, and the steps between rows: twice those after which no memory shows."""
    degrees = [len(around) for around in part.neighbours]
    sources, targets = np.repeat(np.arange(len(degrees)), degrees), np.concatenate(part.neighbours)
    weights = np.array(
        [part.weights[ordered(*pair)] for pair in np.column_stack([sources, targets]).tolist()]
    )
    links = _Links(np.cumsum([0, *degrees]), targets, weights, part.fields)
    rng = np.random.default_rng(0)
    steps = 1
    while steps < MOST_STEPS_BETWEEN_ROWS:
        pilot = _run_chains(links, _CHAINS, _PILOT_ROWS_PER_CHAIN, steps, rng)
        steps *= 2
        if _is_forgetful(pilot, sources[sources < targets], targets[sources < targets]):
            return links, steps
    raise InputError(
        "the model is too densely linked for exact sampling, and its couplings are too strong and "
        f"conflicting for a Markov chain to mix within {MOST_STEPS_BETWEEN_ROWS} steps"
    )


def _is_forgetful(pilot: Spins, first: Integers, second: Integers) -> bool:
    """Whether nodes and edge products are unrelated to their values in the row before.

    Means are taken over all chains, so chains that are stuck in different modes count as memory.
    """
    coins = np.concatenate([pilot, pilot[..., first] * pilot[..., second]], axis=-1)
    later, earlier = coins[:, 1:].reshape(-1, coins.shape[-1]), coins[:, :-1].reshape(-1, coins.shape[-1])
    means = later.mean(axis=0)
    covariances = (later * earlier).mean(axis=0) - means * earlier.mean(axis=0)
    # The floor keeps a coin that almost never turns from being judged on a handful of rows.
    memory = covariances / np.maximum(1 - means**2, 0.2)
    return bool(memory.max() < 0.15 and memory.mean() < 0.02)


def _run_chains(links: _Links, chains: int, rows: int, steps: int, rng: np.random.Generator) -> Spins:
    drawn = np.empty((chains, _WARM_UP_ROWS + rows, len(links.fields)), np.int8)
    bonds = -np.expm1(-2 * np.abs(links.weights))
    for chain in drawn:
        spins = rng.choice(np.array([-1, 1], np.int8), len(links.fields))
        _run_chain(*links, bonds, spins, steps, rng, chain, np.empty(len(spins), np.int64), spins == 0)
    return drawn[:, _WARM_UP_ROWS:]


@kernel
def _run_chain(
    starts: Integers,
    targets: Integers,
    weights: Floats,
    fields: Floats,
    bonds: Floats,
    spins: Spins,
    steps: int,
    rng: np.random.Generator,
    drawn: Spins,
    cluster: Integers,
    taken: Flags,
) -> None:
    for step in range(len(drawn) * steps):
        for node in range(len(spins)):
            pull = fields[node]
            for link in range(starts[node], starts[node + 1]):
                pull += weights[link] * spins[targets[link]]
            spins[node] = 1 if rng.random() * (1 + np.exp(-2 * pull)) < 1 else -1
            taken[node] = False
        for seed in range(len(spins)):
            if taken[seed]:
                continue
            cluster[0], taken[seed] = seed, True
            size, grown, pull = 1, 0, 0.0
            while grown < size:
                node = cluster[grown]
                grown += 1
                pull += fields[node] * spins[node]
                for link in range(starts[node], starts[node + 1]):
                    other = targets[link]
                    satisfied = weights[link] * spins[node] * spins[other] > 0
                    if satisfied and not taken[other] and rng.random() < bonds[link]:
                        cluster[size], taken[other] = other, True
                        size += 1
            if rng.random() * (1 + np.exp(2 * pull)) < 1:
                for member in range(size):
                    spins[cluster[member]] = -spins[cluster[member]]
        for node in range(len(spins)):
            drawn[step // steps, node] = spins[node]
