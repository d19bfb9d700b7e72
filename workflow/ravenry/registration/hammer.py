"""The default engine: attribute vectors matched from coarse to fine, distinctive voxels first."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import call

import numpy as np

from ravenry.imaging.compiled import parallel_map
from ravenry.imaging.filters import coarsen, convolve, smooth, smooth_voxels
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import interleave, resample
from ravenry.imaging.template import Template
from ravenry.imaging.trilinear import LANES
from ravenry.imaging.volume import Volume, bounding_box
from ravenry.registration.attributes import Anatomy, distinctiveness, edge_types, moment_invariants
from ravenry.registration.descent import Schedule, descend
from ravenry.registration.forces import Forces
from ravenry.registration.pyramid import in_millimetres, in_nodes, level_grid, node_spacing
from ravenry.registration.unfolding import unfold

FIRST_DRIVERS = 0.15  # the share of the brain's voxels that drive from the start
# Damps zigzags from one node to the next, which the stored inverse could not follow. It leaves
# longer waves almost as they are.
LOW_PASS = np.array([0, 0, 1, 0, 0]) - 0.012 * np.array([1, -4, 6, -4, 1])


@dataclass(frozen=True)
class Level:
    """One voxel size in mm, with the weights of its four kinds of attribute.

    `hierarchy` is the share of the iterations over which the other voxels join the first drivers.

    The template is an average of many brains, and so more blurred than any scan. To make the two
    alike, its tissue fractions are raised to the power `sharpness`, and the scan is smoothed by
    `blur`, a σ in voxels.
    """

    spacing: float
    schedule: Schedule
    intensity: float = 1.0
    tissues: float = 2.0
    edges: float = 0.0
    moments: float = 0.0
    hierarchy: float = 0.0
    sharpness: float = 1.0
    blur: float = 0.0


LEVELS = (
    Level(4.0, Schedule(30, 0.5, 1.0, 0.6, bulk=0.5), edges=0.2, moments=0.1, hierarchy=0.3),
    Level(
        2.0, Schedule(24, 0.55, 1.0, 0.45, bulk=0.55), intensity=0.55, hierarchy=0.25, sharpness=1.4
    ),
    Level(1.0, Schedule(9, 0.45, 0.45, 0.1, bulk=0.19), intensity=0.4, sharpness=1.7, blur=0.5),
)


def register(
    moving: Anatomy,
    template: Template,
    smoothness: float,
    levels: Sequence[Level] = LEVELS,
    *,
    lesions: Volume | None = None,
) -> Volume:
    """Displacements in mm that take the template onto an affinely aligned scan.

    Levels finer than the scan's grid are left out. What lies in `lesions` is ignored.
    """
    levels = [level for level in levels if level.spacing >= moving.grid.spacing[0]]
    pairs = [(Anatomy.of(template), moving)]
    for level in reversed(levels):
        grid = level_grid(template, level.spacing)
        pairs.append((pairs[-1][0].on(grid), pairs[-1][1].on(grid)))
    confidence = _tissue_confidence(template)
    displacement = None
    for level in levels:
        fixed, moving = pairs.pop()
        nodes = fixed.grid.at(node_spacing(level.spacing))
        forces = _forces(fixed, moving, level, confidence, lesions)
        start_times = level.hierarchy * _joining_order(fixed) if level.hierarchy else None
        field = descend(
            in_nodes(displacement, nodes), forces, level.schedule.smoother(smoothness), start_times
        )
        displacement = in_millimetres(unfold(convolve(field, [LOW_PASS] * 3)), nodes)
    assert displacement is not None
    return displacement


def _attributes(anatomy: Anatomy, level: Level) -> list[tuple[float, np.ndarray]]:
    """The channels that a level compares, each with its weight."""
    channels = [(level.intensity, anatomy.intensity)]
    if level.tissues:
        channels += [(level.tissues, anatomy.gm), (level.tissues, anatomy.wm)]
    if level.edges:
        channels += [(level.edges, edge) for edge in edge_types(anatomy)]
    if level.moments:
        for invariants in parallel_map(moment_invariants, (anatomy.gm, anatomy.wm, anatomy.csf)):
            channels += [(level.moments, invariant) for invariant in invariants]
    return channels


def _forces(
    fixed: Anatomy, moving: Anatomy, level: Level, confidence: Volume, lesions: Volume | None
) -> Forces:
    ignored = rebin(lesions, fixed.grid).data if lesions else None
    if ignored is not None:
        # Moments and edges would carry what is in a lesion out to its surroundings.
        moving = moving.filled(ignored, fixed)

    def targets() -> np.ndarray:
        return np.stack(
            [channel for _, channel in _attributes(fixed.sharpened(level.sharpness), level)]
        )

    def sources() -> tuple[np.ndarray, list[np.ndarray]]:
        weights, channels = zip(*_attributes(moving, level), strict=True)
        groups = [interleave(channels[n : n + LANES]) for n in range(0, len(channels), LANES)]
        blurred = [smooth_voxels(group, level.blur) for group in groups] if level.blur else groups
        return np.array(weights), blurred

    stack, (weights, groups) = parallel_map(call, (targets, sources))
    on_grid = np.ones(fixed.grid.shape, np.float32)
    box = fixed.grid.box_around(confidence.grid.corners())
    on_grid[box] = resample(confidence, fixed.grid.window(box), extend=True).data
    return Forces(
        fixed=stack,
        moving=groups,
        weights=weights,
        confidence=on_grid,
        brain=fixed.brain,
        factor=round(node_spacing(level.spacing) / level.spacing),
        ignored=ignored,
    )


def _tissue_confidence(template: Template) -> Volume:
    """How much the tissue fractions count at each place, from 0 to 1.

    It is 0 at the deep nuclei, where a scan's fractions mostly repeat the template's priors.
    """
    near = smooth(coarsen(template.nuclei, 2.0), 2.0)
    confidence = near.with_data(1 - np.minimum(3 * near.data, 1))
    return confidence.crop(bounding_box(confidence.data < 1, 2)) if near.data.any() else confidence


def _joining_order(fixed: Anatomy) -> np.ndarray:
    """0 for the first drivers, rising to 1 for the least distinctive voxels."""
    distinct = distinctiveness(fixed)
    shares = np.linspace(0, 1 - FIRST_DRIVERS, 18)
    limits = np.quantile(distinct[fixed.brain], shares)
    return np.interp(distinct, limits, np.linspace(1, 0, len(shares))).astype(np.float32)
