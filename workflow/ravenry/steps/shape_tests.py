"""One target's tests and deformation, for one structure."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ravenry.cohort.errors import InputError
from ravenry.cohort.terms import Target
from ravenry.inference.association import confounds
from ravenry.inference.design import Design, testing_design
from ravenry.learning.kfda import kfda_test
from ravenry.learning.split_tests import contrasts, mean_difference_test, split_results
from ravenry.outputs.files import replacing
from ravenry.outputs.jobs import Record, Study
from ravenry.shape import results
from ravenry.shape.comparison import (
    GroupDeformation,
    descriptors,
    discriminative_deformation,
    normal_movement,
)
from ravenry.shape.formats import write_arrays, write_coef, write_ply
from ravenry.shape.spharm import surface, surface_faces

EXAMPLES_A_GROUP = 2


@dataclass(frozen=True)
class Shapes:
    """A structure's aligned coefficients and volumes by scan, and why other scans have none."""

    name: str
    coefficients: dict[str, np.ndarray]
    volumes: dict[str, float]
    left_out: dict[str, str]


def analyse(study: Study, target: Target, shapes: Shapes) -> Record:
    """Write the target's null distribution and deformation, and return its metrics."""
    metrics = {"structure": shapes.name, "target": target.column, "kind": target.kind}
    try:
        design = testing_design(study, target, shapes.coefficients)
    except InputError as error:
        return metrics | {"status": "skipped", "reason": str(error), "p_value": None}
    folder = study.layout.structure(shapes.name) / target.folder
    degree, seed = study.settings["shape"]["test_degree"], study.settings["seed"]
    options = {"permutations": study.settings["tests"]["permutations"], "seed": seed}
    coefficients = np.array([shapes.coefficients[scan] for scan in design.scans])
    features = descriptors(coefficients, degree)
    gram = features @ features.T
    headline = kfda_test(gram, design, **options)
    with replacing(folder / results.NULL) as partial:
        np.save(partial, headline.null)
    deformation = discriminative_deformation(coefficients, design, degree, seed)
    return metrics | {
        "status": "ok",
        "reason": None,
        "p_value": headline.p_value,
        "statistic": headline.statistic,
        "permutations": options["permutations"],
        "n": len(design),
        "classes": {name: int(np.sum(design.y == i)) for i, name in enumerate(design.classes)},
        "covariates": list(design.coding),
        "notes": list(design.notes),
        "left_out": {scan: shapes.left_out.get(scan, why) for scan, why in design.left_out.items()},
        "volume": _volume_test(
            np.array([shapes.volumes[s] for s in design.scans]), design, options
        ),
        **split_results(gram, design, **options),
        "confounds": confounds(study, target, design),
        "deformation": _write_deformation(folder, deformation, np.array(design.scans)),
    }


def _volume_test(volumes: np.ndarray, design: Design, options: Record) -> Record:
    if design.classes:
        groups = {name: design.y == index for index, name in enumerate(design.classes)}
    else:
        (low, high), positive = next(contrasts(design))
        groups = {low: ~positive, high: positive}
    centred = volumes - np.median(volumes)
    return {
        "p_value": mean_difference_test(np.outer(centred, centred), design, **options).p_value,
        "mean_mm3": {name: float(volumes[rows].mean()) for name, rows in groups.items()},
    }


def _write_deformation(folder: Path, deformation: GroupDeformation, scans: np.ndarray) -> Record:
    mean, faces = surface(deformation.original.mean(0)), surface_faces()
    signed, groups = deformation.signed_mm, np.array(deformation.groups)
    write_ply(folder / results.DEFORMATION_MESH, mean, faces, signed_mm=signed)
    for scan, shape in zip(scans, deformation.deformed, strict=True):
        write_coef(folder / results.DEFORMED_FOLDER / f"{scan}.coef", shape)
    shown = _typical(deformation)
    original, deformed = deformation.original[shown], deformation.deformed[shown]
    movements = np.array(
        [normal_movement(a, b - a) for a, b in zip(original, deformed, strict=True)]
    )
    for scan, shape, movement in zip(scans[shown], deformed, movements, strict=True):
        path = folder / results.DEFORMED_FOLDER / f"{scan}.ply"
        write_ply(path, surface(shape), faces, signed_mm=movement)
    own_group = deformation.positive[shown].astype(int)
    write_arrays(
        folder / results.DEFORMATION,
        faces=faces.astype(np.int32),
        mean=np.float32(mean),
        signed_mm=np.float32(signed),
        scans=scans[shown],
        groups=groups[own_group],
        towards=groups[1 - own_group],
        original=np.float32(surface(original)),
        deformed=np.float32(surface(deformed)),
        example_signed_mm=np.float32(movements),
    )
    peak = np.abs(signed).argmax()
    return {
        "from": deformation.groups[0],
        "to": deformation.groups[1],
        "peak_mm": float(signed[peak]),
        "peak_position": mean[peak].tolist(),
    }


def _typical(deformation: GroupDeformation) -> list[int]:
    """The rows whose scores are nearest their group's median."""
    rows = []
    for group in map(np.flatnonzero, (~deformation.positive, deformation.positive)):
        offsets = np.abs(deformation.scores[group] - np.median(deformation.scores[group]))
        rows += group[np.argsort(offsets, kind="stable")[:EXAMPLES_A_GROUP]].tolist()
    return rows
