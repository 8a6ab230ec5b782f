"""What the Matplotlib figures share."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats
from isingwatch.core.extras import require
from isingwatch.model.ising import Ising
from isingwatch.report.names import short_names
from isingwatch.report.network import strength

# The page's colours, which colour-blind readers can tell apart.
INK, GREY, PALE, BLUE, RED = "#1c2430", "#8a94a3", "#dfe3e9", "#0072b2", "#c45200"
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text with a user's names in it, whose dollar signs are not mathematics."""

_MOST_NAMED = 60
_LONGEST_NAME = 24
_LARGEST_RELAXED = 300


def new_figure(width: float, height: float) -> Any:
    require("matplotlib", "a figure")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def labels_of(names: Sequence[Node]) -> list[str]:
    return short_names([str(name) for name in names], _LONGEST_NAME)


def draw_model(axes: Any, model: Ising, marked: Collection[Node] = ()) -> None:
    from matplotlib.collections import LineCollection

    places, small = _places(model), len(model.nodes) <= _MOST_NAMED
    scale = 1 if small else max(math.sqrt(_MOST_NAMED / len(model.nodes)), 0.2)
    signs = {edge: 0 if value is None else np.sign(strength(value)) for edge, value in model.edges.items()}
    styles = (1, "positive", BLUE, "-"), (-1, "negative", RED, "--"), (0, "sign unknown", GREY, ":")
    for sign, name, colour, dashes in styles:
        if edges := [edge for edge in model.edges if signs[edge] == sign]:
            widths = [scale * (0.8 + 3 * abs(strength(model.edges[edge]))) for edge in edges]
            lines = [places[list(edge)] for edge in edges]
            axes.add_collection(LineCollection(lines, lw=widths, color=colour, ls=dashes, label=name))
    if set(signs.values()) - {1}:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    chosen = np.zeros(len(places), bool)
    chosen[[model.index(node) for node in marked]] = True
    axes.scatter(*places[~chosen].T, s=40 * scale**2, color=INK, zorder=3)
    axes.scatter(*places[chosen].T, s=90 * scale, color=RED, marker="s", zorder=3)
    backing = {"facecolor": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
    named = list(model.nodes if small else marked if len(marked) <= _MOST_NAMED else ())
    for node, label in zip(named, labels_of(named), strict=True):
        axes.annotate(
            label,
            places[model.index(node)],
            xytext=(0, 7),
            textcoords="offset points",
            ha="center",
            size=8,
            bbox=backing,
            **AS_TEXT,
        )
    axes.margins(0.08)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def _places(model: Ising) -> Floats:
    """Each component on its own, with edges about one unit long; then the components on shelves."""
    components = sorted(model.component_positions, key=len, reverse=True)
    shapes = [_shape(model, component) for component in components]
    sizes = [np.ptp(shape, axis=0) + 1.2 for shape in shapes]
    width = max(1.3 * math.sqrt(sum(size.prod() for size in sizes)), *(size[0] for size in sizes))
    places, left, top, tallest = np.zeros((len(model.nodes), 2)), 0.0, 0.0, 0.0
    for component, shape, size in zip(components, shapes, sizes, strict=True):
        if left + size[0] > width:
            left, top, tallest = 0.0, top - tallest, 0.0
        places[list(component)] = shape - [shape[:, 0].min() - left, shape[:, 1].max() - top]
        left, tallest = left + size[0], max(tallest, size[1])
    return places


def _shape(model: Ising, component: tuple[int, ...]) -> Floats:
    if len(component) <= 2:
        return np.array([[0.0, 0.0], [1.0, 0.0]])[: len(component)]
    import networkx

    graph = networkx.Graph((node, other) for node in component for other in model.neighbours[node])
    if len(component) <= _LARGEST_RELAXED:
        found = networkx.kamada_kawai_layout(graph)
    else:
        # Relaxing costs the square of the size at every step. Layers by distance cost no more than the size.
        found = networkx.bfs_layout(graph, component[0])
        extent = np.ptp(list(found.values()), axis=0) + 1e-9
        return np.array([found[node] / extent * math.sqrt(len(component)) for node in component])
    edge = np.median([np.linalg.norm(found[first] - found[second]) for first, second in graph.edges])
    shape = np.array([found[node] for node in component]) / edge
    shape -= shape.mean(axis=0)
    # Lay its longest direction flat.
    return np.asarray(shape @ np.linalg.svd(shape, full_matrices=False)[2].T)
