"""The fit step: each structure's mask to a surface and its coefficients."""

import numpy as np

from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.io import read_labels
from ravenry.imaging.volume import Volume
from ravenry.outputs.jobs import ScanJob
from ravenry.outputs.shape_fits import FittedShape, NoShape, ScanFits
from ravenry.shape import spharm
from ravenry.shape.formats import write_coef, write_mesh
from ravenry.shape.topology import bounds

# A fit is flagged where it misses the mask by more than both of these, on average.
POOR_FIT_MM = 0.5
POOR_FIT_VOXELS = 0.5


def run(job: ScanJob) -> None:
    """Fit every structure. A bad mask is recorded with its reason."""
    wanted, source = job.settings["shape"]["structures"], job.settings["shape"]["source"]
    if source == "segmentation" and source not in job.inputs:
        raise UnusableScan("no segmentation was given")
    fits: dict[str, FittedShape | NoShape]
    try:
        image = read_labels(job.inputs.get(source, job.files.atlas))
    except UnusableScan as error:
        fits = dict.fromkeys(wanted, NoShape(reason=str(error)))
    else:
        fits = {name: _fit(job, name, image, labels) for name, labels in wanted.items()}
    ScanFits(source, fits).write(job.files)


def _fit(job: ScanJob, name: str, image: Volume, labels: list[int] | None) -> FittedShape | NoShape:
    try:
        mask = _mask(image.data, labels)
        fit = spharm.fit_mask(mask, image.affine, job.settings["shape"]["fit_degree"])
    except UnusableScan as error:
        return NoShape(reason=str(error))
    write_mesh(job.files.surface(name), spharm.surface(fit.coefficients), spharm.surface_faces())
    write_coef(job.files.coefficients(name), fit.coefficients)
    doubts = []
    if any(
        side.start == 0 or side.stop == end
        for side, end in zip(bounds(mask), mask.shape, strict=True)
    ):
        doubts.append("the structure reaches the edge of the image, and may be cut")
    if fit.mean_distance_mm > max(POOR_FIT_MM, POOR_FIT_VOXELS * min(image.grid.spacing)):
        doubts.append(
            f"the fitted surface lies {fit.mean_distance_mm:.2f} mm from the mask on average; "
            "a higher shape.fit_degree follows it more closely"
        )
    return FittedShape(
        **vars(fit) | {"coefficients": fit.coefficients.tolist()},
        status="flagged" if doubts else "ok",
        reason="; ".join(doubts) or None,
    )


def _mask(data: np.ndarray, labels: list[int] | None) -> np.ndarray:
    if labels is None:
        return data != 0
    mask = np.isin(data, labels) if len(labels) > 1 else data == labels[0]
    if missing := [str(label) for label in np.setdiff1d(labels, data[mask])]:
        # A structure without one of its parts would look like a real change of shape.
        raise UnusableScan(
            f"label {', '.join(missing)} is missing" if data.any() else "the mask is empty"
        )
    return mask
