"""The procedures for known models that the benchmarks measure, each with a model that suits it."""

from dataclasses import dataclass, field

import procedure_scores as scores

import isingwatch as iw


def chains(count, length, coupling):
    nodes = count * length
    return iw.Ising(nodes, {(node - 1, node): coupling for node in range(1, nodes) if node % length})


def with_every_coupling(model, coupling):
    return iw.Ising(model.nodes, dict.fromkeys(model.couplings, coupling))


@dataclass(frozen=True)
class Case:
    model: iw.Ising
    settings: dict = field(default_factory=dict)
    law: iw.Ising | None = None
    """The truth, where the model leaves it open."""


FOREST = chains(3, 3, 0.8)
BOUNDED = with_every_coupling(FOREST, (0.6, 1.2))
WEAKEST = with_every_coupling(FOREST, 0.6)
LOOPY = iw.Ising(
    5,
    {(0, 1): 0.5, (1, 2): 0.6, (0, 2): 0.9, (2, 3): -0.4, (3, 4): 0.7, (1, 4): 0.3},
    [0.3, -0.2, 0.1, 0.4, -0.3],
)
ADDED, REMOVED = {"look_for": "added"}, {"look_for": "removed"}

CASES = {
    "Beta mixture, 20 unlinked nodes": Case(iw.Ising(20), ADDED),
    "GLR, 20 unlinked nodes": Case(iw.Ising(20), ADDED | {"rule": "glr"}),
    "GLR, clamp 0.3": Case(FOREST, ADDED | {"clamp": 0.3}),
    "GLR, window 50": Case(FOREST, ADDED | {"rule": "glr", "window": 50}),
    "Uniform mixture": Case(FOREST, ADDED | {"rule": "mixture"}),
    "Run": Case(FOREST, ADDED | {"rule": "run"}),
    "Fixed window of 80": Case(FOREST, ADDED | {"rule": "window", "window": 80}),
    "CuSums for an added 0.5": Case(FOREST, ADDED | {"rule": "cusum", "clamp": 0.5}),
    "Beta mixture, two chains of 10 at 2.5": Case(chains(2, 10, 2.5), ADDED),
    "GLR, two chains of 10 at 1.5": Case(chains(2, 10, 1.5), ADDED | {"rule": "glr"}),
    "Any change, two chains of 5 at 2.5": Case(chains(2, 5, 2.5)),
    "Any change, loops and fields": Case(LOOPY),
    "Added, loops and fields": Case(LOOPY, ADDED | {"rule": "glr"}),
    "Up to 2 edges": Case(FOREST, ADDED | {"max_edges": 2}),
    "Exactly 3 edges, 6 unlinked nodes": Case(iw.Ising(6), ADDED | {"exact_edges": 3}),
    "Centres": Case(FOREST, {"representatives": "centres"}),
    "Own nodes, two in one chain": Case(FOREST, {"representatives": [0, 2, 3, 8]}),
    "Own score, Jeffreys, 20 unlinked nodes": Case(iw.Ising(20), ADDED | {"rule": scores.jeffreys}),
    "Own score, Pearson, loops and fields": Case(LOOPY, {"rule": scores.pearson}),
    "Own score, 100 to 400 rows": Case(FOREST, ADDED | {"rule": scores.from_100_to_400}),
    "Known change of two parameters": Case(LOOPY, {"after": LOOPY.without_edge(0, 2).with_field(3, 0.0)}),
    "Removed, CuSum": Case(FOREST, REMOVED),
    "Removed, loops and fields": Case(LOOPY, REMOVED),
    "Removed, fewest pairs": Case(chains(2, 5, 1.0), {"representatives": "fewest"}),
    "Mei, weakest weights": Case(BOUNDED, REMOVED, WEAKEST),
    "Mei, no upper bound, weakest weights": Case(with_every_coupling(FOREST, (0.6, None)), REMOVED, WEAKEST),
    "Mei, fewest pairs, weakest weights": Case(BOUNDED, {"representatives": "fewest"}, WEAKEST),
    "Least favourable, weakest weights": Case(BOUNDED, {"rule": "least-favourable"}, WEAKEST),
    "Added, structure only": Case(with_every_coupling(FOREST, None), ADDED, FOREST),
    "Any change, bounds only": Case(BOUNDED, {}, WEAKEST),
    "Removed, structure only": Case(with_every_coupling(FOREST, None), REMOVED, FOREST),
}
