"""Coarsening a closed mesh by collapsing its shortest edges, in rounds that can be undone."""

from dataclasses import dataclass

import numpy as np

from ravenry.imaging.compiled import jit
from ravenry.shape.mesh import half_edges

_SHORT_SHARE = 0.5  # only this share of the edges, the shortest, may collapse in a round


@dataclass(frozen=True)
class Level:
    """A mesh on the `kept` vertices of a finer one, whose vertex i merged into `parent[i]`.

    `parent` and `faces` use this level's numbering. No two vertices that went were neighbours.
    """

    kept: np.ndarray
    parent: np.ndarray
    faces: np.ndarray


def coarsen(vertices: np.ndarray, faces: np.ndarray) -> Level:
    """Remove about a fifth of the vertices, and at least one, from a mesh of five or more."""
    start, end = half_edges(faces)
    by_start = np.argsort(start, kind="stable")
    rings = np.concatenate([[0], np.cumsum(np.bincount(start))])
    order = np.argsort(((vertices[start] - vertices[end]) ** 2).sum(1), kind="stable")
    target = np.arange(len(vertices))
    _collapse(start[order], end[order], rings, end[by_start], target)
    kept = target == np.arange(len(vertices))
    if kept.all():
        raise ValueError("the mesh does not have the topology of a sphere")
    parent = (np.cumsum(kept) - 1)[target]
    a, b, c = (merged := parent[faces]).T
    return Level(kept, parent, merged[(a != b) & (b != c) & (c != a)])


@jit
def _collapse(
    start: np.ndarray,
    end: np.ndarray,
    rings: np.ndarray,
    neighbours: np.ndarray,
    target: np.ndarray,
) -> None:
    """Collapse edges in the given order, wherever the mesh stays a sphere.

    A removed vertex's `target` is set to the vertex that it merges into. The neighbours of vertex v
    are `neighbours[rings[v] : rings[v + 1]]`.
    """
    # A vertex beside one that goes has new neighbours, so it takes part in no other collapse.
    disturbed = np.zeros(target.size, np.int64)
    left = target.size
    for edge in range(start.size):
        if left == 4 or (edge > _SHORT_SHARE * start.size and left < target.size):
            break
        going, staying = start[edge], end[edge]
        if disturbed[going] or disturbed[staying]:
            continue
        shared = 0
        for i in range(rings[going], rings[going + 1]):
            for j in range(rings[staying], rings[staying + 1]):
                shared += neighbours[i] == neighbours[j]
        if shared == 2:
            target[going] = staying
            left -= 1
            disturbed[going] = 1
            for i in range(rings[going], rings[going + 1]):
                disturbed[neighbours[i]] = 1
