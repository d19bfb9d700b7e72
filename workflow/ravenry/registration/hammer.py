"""The default engine: attribute vectors matched from coarse to fine, distinctive voxels first."""

from dataclasses import dataclass

import numpy as np

from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import interleave
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume
from ravenry.registration.attributes import Anatomy, distinctiveness, edge_types, moment_invariants
from ravenry.registration.descent import Pace, descend, unfold
from ravenry.registration.forces import Forces
from ravenry.registration.pyramid import brain_on, in_millimetres, in_nodes, level_grid


@dataclass(frozen=True)
class Level:
    spacing: float
    factor: int
    pace: Pace
    tissue: tuple = (1.0, 1.0, 0.0)
    moments: float = 0.0
    edges: float = 0.0
    hierarchy: float = 0.0
    floor: float = 1e-3
    intensity: float = 1.0
    deep: float = 1.0


LEVELS = (
    Level(4.0, 1, Pace(30)),
    Level(2.0, 1, Pace(30)),
    Level(1.0, 2, Pace(10, step=0.25, force_sigma=0.5, warp_sigma=0.35)),
)


def register(moving: Anatomy, template: Template, smoothness: float = 1.0, levels=LEVELS) -> Volume:
    displacement = None
    for level in levels:
        if level.spacing < moving.grid.spacing[0]:
            break
        grid = level_grid(template, level.spacing)
        nodes = grid.at(level.spacing * level.factor)
        pair = Anatomy.of(template).on(grid), moving.on(grid)
        channels = []
        for anatomy in pair:
            own = list(anatomy.layers)
            weights = [level.intensity, *level.tissue]
            if level.moments:
                own += moment_invariants(anatomy.wm) + moment_invariants(anatomy.gm)
                weights += [level.moments] * 8
            if level.edges:
                own += edge_types(anatomy)
                weights += [level.edges] * 3
            channels.append(own)
        trust = 1 - level.deep * np.minimum(
            3 * smooth_voxels(rebin(template.nuclei, grid).data, 2 / level.spacing), 1
        )
        forces = Forces(
            np.stack(channels[0]),
            [interleave(channels[1][n : n + 4]) for n in range(0, len(weights), 4)],
            np.array(weights),
            trust,
            brain_on(template, grid),
            level.factor,
            level.floor,
        )
        joins = None
        if level.hierarchy:
            d = distinctiveness(pair[0])
            ranks = np.quantile(d[brain_on(template, grid)], np.linspace(0, 1, 21))
            joins = level.hierarchy * np.clip(np.interp(d, ranks, np.linspace(1, -0.15, 21)), 0, 1)
        field = unfold(descend(in_nodes(displacement, nodes), forces, level.pace, joins))
        displacement = in_millimetres(field, nodes)
    return displacement
