"""The shapes step: each structure's fits are aligned across the cohort, judged and listed."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from ravenry.cohort.terms import USABLE
from ravenry.imaging.template import load_atlas
from ravenry.outputs.files import write_table
from ravenry.outputs.jobs import Study
from ravenry.outputs.records import read_record
from ravenry.outputs.shape_fits import FittedShape, NoShape, ScanFits
from ravenry.outputs.shape_metrics import ShapeSample, ShapeSummary, StructureSummary
from ravenry.shape import results
from ravenry.shape.alignment import Alignment, align
from ravenry.shape.formats import write_arrays, write_coef, write_mesh
from ravenry.shape.spharm import surface, surface_faces

type Fits = dict[str, FittedShape | NoShape]
FIT_COLUMNS = (
    *("status", "reason", "mean_distance_mm", "flipped_triangles"),
    *("repaired_voxels", "volume_mm3", "area_distortion"),
)
# A shape is flagged at this many times the cohort's median distance from the mean.
FAR_FROM_MEAN = 3.0
FEWEST_TO_FLAG = 8


def run(study: Study) -> None:
    settings = study.settings["shape"]
    regions = load_atlas(study.layout.template).names if settings["source"] == "atlas" else {}
    by_scan = {scan: _fits_of(study, scan) for scan in study.scans.index}
    structures = []
    for name, labels in settings["structures"].items():
        fits = _align_structure(study, name, {scan: own[name] for scan, own in by_scan.items()})
        counts = Counter(fit.status for fit in fits.values())
        structures.append(
            StructureSummary(
                name=name,
                labels=labels,
                source=settings["source"],
                regions=[regions[label] for label in labels or () if label in regions],
                fitted=counts["ok"] + counts["flagged"],
                flagged=counts["flagged"],
                left_out=counts["excluded"],
            )
        )
    ShapeSummary(
        structures=structures,
        fit_degree=settings["fit_degree"],
        test_degree=settings["test_degree"],
        normalise_volume=settings["normalise_volume"],
    ).write(study.layout.shapes / results.SUMMARY)


def _fits_of(study: Study, scan: str) -> Fits:
    """One scan's fits by structure. Where its job did not end well, any on disk are out of date."""
    files = study.layout.scan(scan)
    status, reason = study.scans.at[scan, "status"], study.scans.at[scan, "reason"]
    if status in USABLE:
        record = read_record(files.record("fit"))
        if record["status"] == "ok":
            return ScanFits.read(files).structures
        reason = record["reason"]
    missing = NoShape(reason=reason if isinstance(reason, str) else str(status))
    return dict.fromkeys(study.settings["shape"]["structures"], missing)


def _align_structure(study: Study, name: str, fits: Fits) -> Fits:
    """Write the structure's files. Returns the scans' fits, with the unusual ones flagged."""
    fitted = {scan: fit for scan, fit in fits.items() if isinstance(fit, FittedShape)}
    distances = {}
    if fitted:
        alignment = align(
            np.array([fit.coefficients for fit in fitted.values()]),
            study.settings["shape"]["normalise_volume"],
        )
        _write_aligned(study, name, list(fitted), alignment.coefficients)
        fits = fits | _flagged(fitted, alignment)
        distances = dict(zip(fitted, alignment.distances_from_mean, strict=True))
    table = pd.DataFrame(list(map(vars, fits.values())), study.scans.index, list(FIT_COLUMNS))
    table["distance_from_mean_mm"] = pd.Series(distances, dtype=float)
    people = study.scans[["participant_id", "session_id"]].assign(scan=study.scans.index)
    write_table(study.layout.structure(name) / results.FITS, people.join(table))
    ShapeSample(
        volumes={scan: fit.volume_mm3 for scan, fit in fitted.items()},
        left_out={scan: fit.reason for scan, fit in fits.items() if isinstance(fit, NoShape)},
    ).write(results.sample_file(study.layout, name))
    return fits


def _write_aligned(study: Study, name: str, scans: list[str], coefficients: np.ndarray) -> None:
    folder = study.layout.structure(name)
    mean, faces = surface(coefficients.mean(0)), surface_faces()
    write_arrays(folder / results.ALIGNED, scans=scans, coefficients=coefficients)
    write_arrays(folder / results.MEAN, vertices=np.float32(mean), faces=faces.astype(np.int32))
    write_mesh(folder / results.MEAN_MESH, mean, faces)
    for scan, shape in zip(scans, coefficients, strict=True):
        write_coef(folder / results.ALIGNED_FOLDER / f"{scan}.coef", shape)
        write_mesh(folder / results.ALIGNED_FOLDER / f"{scan}.ply", surface(shape), faces)


def _flagged(fits: dict[str, FittedShape], alignment: Alignment) -> Fits:
    """The fits that are mirrored or far from the mean, each with that doubt added."""
    distances = alignment.distances_from_mean
    far = (distances > FAR_FROM_MEAN * np.median(distances) + 1e-6) & (len(fits) >= FEWEST_TO_FLAG)
    flagged: Fits = {}
    for (scan, fit), distance, is_far, mirrored in zip(
        fits.items(), distances, far, alignment.mirrored, strict=True
    ):
        if mirrored:
            doubt = "the shape is a mirror image of the others: are left and right mixed?"
        elif is_far:
            doubt = f"the shape is unlike the others, {distance:.1f} mm from their mean"
        else:
            continue
        reason = "; ".join(filter(None, (fit.reason, doubt)))
        flagged[scan] = replace(fit, status="flagged", reason=reason)
    return flagged
