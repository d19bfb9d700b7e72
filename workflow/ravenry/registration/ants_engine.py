"""The `ants` engine: SyN on the same attributes, specified through nipype and run by ANTsPy."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ravenry.imaging.io import write_image
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume, bounding_box
from ravenry.registration.ants_process import run_ants
from ravenry.registration.attributes import Anatomy, moment_invariants
from ravenry.registration.pyramid import in_millimetres, in_nodes, level_grid, node_spacing
from ravenry.registration.transform import read_warp
from ravenry.registration.unfolding import unfold


@dataclass(frozen=True)
class SynPass:
    """One run of SyN, which ANTs calls a stage.

    `iterations` maps each voxel size in mm to a count, and `metrics` are (attribute, ANTs' name,
    weight). `step` is the longest move of an iteration in voxels, and `variance` that of the
    Gaussian that smooths it.
    """

    iterations: dict[int, int]
    metrics: tuple[tuple[str, str, float], ...]
    step: float = 0.8
    variance: float = 1.0


TISSUES = (("gm", "MeanSquares", 1.0), ("wm", "MeanSquares", 1.0))
# ANTs' correlation is slow, so it is used only where voxels are few. Every pass ends on the finest
# grid, if only for 0 iterations, or ANTs could not join their fields. nipype pairs metrics with
# images by position, so each pass lists its metrics in the order of the first.
SYN_PASSES = (
    SynPass(
        {4: 25, 2: 0, 1: 0}, (*TISSUES, ("intensity", "CC", 2.0), ("moments", "MeanSquares", 0.3))
    ),
    SynPass({2: 25, 1: 0}, TISSUES),
    SynPass({1: 9}, TISSUES, step=1.5, variance=2.0),
)
SHARPNESS = 1.5  # the power that sharpens the template's tissue fractions; see hammer.Level
MARGIN_MM = 4  # of empty space around the brain; ANTs spends as long on it as on the brain
CORRELATION_RADIUS = 2
SOUND_TISSUE = "moving_mask.nii.gz"


def register(
    moving: Anatomy,
    template: Template,
    smoothness: float,
    python: str,
    lesions: Volume | None = None,
) -> Volume:
    """Displacements in mm that take the template onto an affinely aligned scan.

    `python` is the interpreter that has ANTsPy. What lies in `lesions`, on the scan's grid, is
    ignored.
    """
    spacing = round(moving.grid.spacing[0])
    fixed = Anatomy.of(template).on(moving.grid).sharpened(SHARPNESS)
    if lesions:
        # Moments and ANTs' smoothing would carry what is in a lesion out to its surroundings.
        moving = moving.filled(lesions.data, fixed)
    box = bounding_box(fixed.brain, np.ceil(MARGIN_MM / spacing))
    # ANTs splits its arguments at commas and brackets, so it sees only bare file names.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for side, anatomy in (("fixed", fixed), ("moving", moving)):
            for name, data in _attributes(anatomy).items():
                image = Volume(data, moving.grid.affine).crop(box)
                write_image(Path(f"{side}_{name}.nii.gz"), image)
        if lesions:
            write_image(Path(SOUND_TISSUE), lesions.with_data(lesions.data < 0.25).crop(box))
        run_ants(python, arguments(spacing, smoothness, masked=lesions is not None))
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


def arguments(spacing: int, smoothness: float, *, masked: bool = False) -> list[str]:
    """antsRegistration's arguments, for the attribute images in the current folder."""
    # nipype would otherwise ask a server for its newest version.
    os.environ["NIPYPE_NO_ET"] = "1"
    from nipype.interfaces.ants import Registration

    passes = [syn for syn in SYN_PASSES if max(syn.iterations) >= spacing]

    def by_pass(describe: Callable[[SynPass], Any]) -> list:
        return [describe(syn) for syn in passes]

    def by_level(describe: Callable[[int, int], Any]) -> list:
        """A value for each shrink factor and iteration count of each pass."""
        return [
            [
                describe(size // spacing, count)
                for size, count in syn.iterations.items()
                if size >= spacing
            ]
            for syn in passes
        ]

    interface = Registration(
        dimension=3,
        float=True,
        fixed_image=[f"fixed_{name}.nii.gz" for name, _, _ in SYN_PASSES[0].metrics],
        moving_image=[f"moving_{name}.nii.gz" for name, _, _ in SYN_PASSES[0].metrics],
        metric=by_pass(lambda syn: [kind for _, kind, _ in syn.metrics]),
        metric_weight=by_pass(lambda syn: [weight for _, _, weight in syn.metrics]),
        radius_or_number_of_bins=by_pass(lambda syn: [CORRELATION_RADIUS] * len(syn.metrics)),
        transforms=["SyN"] * len(passes),
        transform_parameters=by_pass(lambda syn: (syn.step, syn.variance * smoothness**2, 0.0)),
        number_of_iterations=by_level(lambda _, count: count),
        shrink_factors=by_level(lambda shrink, _: shrink),
        smoothing_sigmas=by_level(lambda shrink, _: 0.3 * (shrink - 1)),
        sigma_units=["vox"] * len(passes),
        convergence_threshold=[1e-7] * len(passes),
        convergence_window_size=[10] * len(passes),
        collapse_output_transforms=True,
        use_histogram_matching=False,
        output_transform_prefix="syn_",
    )
    # nipype puts spaces inside brackets, which a shell would pass on and ANTsPy does not.
    line = re.sub(r"\[[^]]*\]", lambda match: match[0].replace(" ", ""), interface.cmdline)
    # nipype has no way to mask the moving image alone.
    return shlex.split(line)[1:] + ["--masks", f"[NULL,{SOUND_TISSUE}]"] * masked
