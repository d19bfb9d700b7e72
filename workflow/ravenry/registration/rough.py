"""A quick, smooth warp by intensity alone, which brings the template's priors to a scan."""

import numpy as np

from ravenry.imaging.filters import coarsen
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import interleave, resample
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume
from ravenry.registration.descent import Schedule, descend
from ravenry.registration.forces import Forces
from ravenry.registration.pyramid import in_millimetres, in_nodes, level_grid
from ravenry.registration.transform import Warp
from ravenry.registration.unfolding import unfold

NODES_MM = 4.0
# The dark CSF and skull around a brain are compared too: they are what holds its edge in place.
MARGIN_MM = 2.0
LEVELS = (
    (4.0, Schedule(25, 0.4, 1.0, 0.6, damping=0.1)),
    (2.0, Schedule(16, 0.25, 0.8, 0.5, damping=0.1)),
)


def rough_warp(
    scan: Volume, template: Template, affine: np.ndarray, lesions: Volume | None = None
) -> Warp:
    """The warp from the template to a head or brain whose bright tissue is about 1.

    It ignores what lies in `lesions`.
    """
    nodes = level_grid(template, NODES_MM)
    field = in_nodes(None, nodes)
    compared = template.mask.with_data(template.depth.data > -MARGIN_MM)
    for spacing, schedule in LEVELS:
        grid = nodes.at(spacing)
        moving = resample(coarsen(scan, spacing), grid, affine).data
        window = rebin(compared, grid).data
        forces = Forces(
            fixed=rebin(template.t1, grid).data[None],
            moving=[interleave([moving])],
            weights=np.ones(1),
            confidence=window,
            brain=window > 0.5,
            factor=round(NODES_MM / spacing),
            windowed=True,
            ignored=resample(coarsen(lesions, spacing), grid, affine).data if lesions else None,
        )
        field = unfold(descend(field, forces, schedule))
    return Warp.after(affine, in_millimetres(field, nodes))
