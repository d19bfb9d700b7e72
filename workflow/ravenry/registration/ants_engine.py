"""The `ants` engine: SyN on the same attributes, specified through nipype and run by ANTsPy."""

import os
import re
import shlex
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ravenry.imaging.io import write_image
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume
from ravenry.registration.attributes import Anatomy, moment_invariants
from ravenry.registration.descent import unfold
from ravenry.registration.pyramid import in_millimetres, in_nodes, level_grid, node_spacing
from ravenry.registration.transform import read_warp


@dataclass(frozen=True)
class Stage:
    """One SyN stage. Each metric is (attribute, ANTs' name, weight); `iterations` is by mm."""

    metrics: tuple[tuple[str, str, float], ...]
    iterations: dict[int, int]
    step: float
    update_variance: float


STAGES = (
    Stage(
        metrics=(
            ("intensity", "CC", 1.0),
            ("wm", "MeanSquares", 0.5),
            ("moments", "MeanSquares", 0.2),
        ),
        iterations={4: 60, 2: 50, 1: 4},
        step=0.4,
        update_variance=2.0,
    ),
)
CORRELATION_RADIUS = 2


def register(moving: Anatomy, template: Template, smoothness: float) -> Volume:
    """Displacements in mm that take the template onto an affinely aligned scan."""
    # nipype would otherwise ask a server for its newest version.
    os.environ["NIPYPE_NO_ET"] = "1"
    # ITK's sums depend on the thread count, and so would the warp.
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
    import ants

    spacing = round(moving.grid.spacing[0])
    # ANTs splits its arguments at commas and brackets, so it sees only bare file names.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for side, anatomy in (("fixed", Anatomy.of(template).on(moving.grid)), ("moving", moving)):
            for name, data in _attributes(anatomy).items():
                write_image(Path(f"{side}_{name}.nii.gz"), Volume(data, moving.grid.affine))
        ants.registration(arguments(spacing, smoothness), None)
        displacement = read_warp(Path("syn_0Warp.nii.gz")).field
    nodes = level_grid(template, spacing).at(node_spacing(spacing))
    return in_millimetres(unfold(in_nodes(displacement, nodes)), nodes)


def _attributes(anatomy: Anatomy) -> dict[str, np.ndarray]:
    return {
        "intensity": anatomy.intensity,
        "gm": anatomy.gm,
        "wm": anatomy.wm,
        "moments": moment_invariants(anatomy.wm)[1],
    }


def arguments(spacing: int, smoothness: float) -> list[str]:
    """antsRegistration's arguments, for the attribute images in the current folder."""
    from nipype.interfaces.ants import Registration

    (stage,) = STAGES
    levels = [size for size in stage.iterations if size >= spacing]
    names, metrics, weights = map(list, zip(*stage.metrics, strict=True))
    interface = Registration(
        dimension=3,
        float=True,
        fixed_image=[f"fixed_{name}.nii.gz" for name in names],
        moving_image=[f"moving_{name}.nii.gz" for name in names],
        metric=[metrics],
        metric_weight=[weights],
        radius_or_number_of_bins=[[CORRELATION_RADIUS] * len(names)],
        transforms=["SyN"],
        transform_parameters=[(stage.step, stage.update_variance * smoothness**2, 0.0)],
        number_of_iterations=[[stage.iterations[size] for size in levels]],
        shrink_factors=[[size // spacing for size in levels]],
        smoothing_sigmas=[[0.4 * (size // spacing - 1) for size in levels]],
        sigma_units=["vox"],
        convergence_threshold=[1e-7],
        convergence_window_size=[10],
        use_histogram_matching=False,
        output_transform_prefix="syn_",
    )
    # nipype puts spaces inside brackets, which a shell would pass on and ANTsPy does not.
    line = re.sub(r"\[[^]]*\]", lambda match: match[0].replace(" ", ""), interface.cmdline)
    return shlex.split(line)[1:]
