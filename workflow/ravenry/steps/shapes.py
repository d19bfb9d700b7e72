"""The cohort's shape stage: every structure aligned, listed and tested for every target."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from ravenry.cohort.terms import USABLE
from ravenry.imaging.template import load_atlas
from ravenry.inference.design import usable_scans
from ravenry.outputs.files import read_json, write_json, write_table
from ravenry.outputs.jobs import Record, Study
from ravenry.shape import results
from ravenry.shape.alignment import Alignment, align
from ravenry.shape.formats import write_arrays, write_coef, write_ply
from ravenry.shape.spharm import surface, surface_faces
from ravenry.shape.structures import structures
from ravenry.steps.shape_tests import Shapes, analyse

FIGURES = (
    "mean_distance_mm",
    "flipped_triangles",
    "repaired_voxels",
    "volume_mm3",
    "area_distortion",
    "distance_from_mean_mm",
)
# A shape is flagged at this many times the cohort's median distance from the mean.
FAR_FROM_MEAN = 3.0
FEWEST_TO_FLAG = 8


def run(study: Study) -> None:
    records = _records(study)
    by_command = "segmentation" if study.settings["command"] == "shape" else "atlas"
    source = next((record["source"] for record in records.values()), by_command)
    wanted = structures(study.settings, source == "segmentation")
    regions = load_atlas(study.layout.template).names if source == "atlas" else {}
    entries, cohorts = [], []
    for name, labels in wanted.items():
        fits = {scan: _fit_of(study, scan, name, records) for scan in study.scans.index}
        cohorts.append(_align_structure(study, name, fits))
        counts = Counter(fit["status"] for fit in fits.values())
        entries.append(
            {
                "name": name,
                "labels": labels,
                "source": source,
                "regions": [regions[label] for label in labels or () if label in regions],
                "fitted": counts["ok"] + counts["flagged"],
                "flagged": counts["flagged"],
                "left_out": counts["excluded"],
            }
        )
    for target in study.targets:
        metrics = [analyse(study, target, shapes) for shapes in cohorts]
        tested = [own for own in metrics if own["status"] == "ok"]
        _add_holm(tested)
        _add_holm([own["volume"] for own in tested])
        for own in metrics:
            write_json(
                study.layout.structure(own["structure"]) / target.folder / results.METRICS, own
            )
    chosen = {
        k: study.settings["shape"][k] for k in ("fit_degree", "test_degree", "normalise_volume")
    }
    write_json(study.layout.shapes / results.SUMMARY, {"structures": entries} | chosen)


def of_another_target(study: Study, file: Path) -> bool:
    """Whether a file of this stage is in the folder of a target that the study no longer has."""
    folders = file.relative_to(study.layout.shapes).parts[1:-1]
    current = {results.ALIGNED_FOLDER, *(target.folder for target in study.targets)}
    return bool(folders) and folders[0] not in current


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values corrected for their number, by Holm's step-down method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _add_holm(tests: list[Record]) -> None:
    for test, corrected in zip(tests, holm(np.array([t["p_value"] for t in tests])), strict=True):
        test["p_value_holm"] = float(corrected)


def _records(study: Study) -> dict[str, Record]:
    """The fits of usable scans. One whose fitting job failed has none."""
    records = {}
    for scan in usable_scans(study):
        if (path := study.layout.scan(scan).record(results.RECORD)).exists():
            records[scan] = read_json(path)
            for fit in records[scan]["structures"].values():
                fit["coefficients"] = np.array(fit.get("coefficients", []))
    return records


def _fit_of(study: Study, scan: str, structure: str, records: dict[str, Record]) -> Record:
    if scan in records:
        return records[scan]["structures"][structure]
    status, reason = study.scans.loc[scan, ["status", "reason"]]
    if status in USABLE:
        reason = read_json(study.layout.scan(scan).record("fit"))["reason"]
    return {"status": "excluded", "reason": reason if isinstance(reason, str) else status}


def _align_structure(study: Study, name: str, fits: dict[str, Record]) -> Shapes:
    """Align the fitted shapes, add what that shows to `fits`, and write the structure's files."""
    folder = study.layout.structure(name)
    fitted = {scan: fit for scan, fit in fits.items() if fit["status"] in USABLE}
    aligned: dict[str, np.ndarray] = {}
    if fitted:
        alignment = align(
            np.array([fit["coefficients"] for fit in fitted.values()]),
            study.settings["shape"]["normalise_volume"],
        )
        _flag_unusual(list(fitted.values()), alignment)
        aligned = dict(zip(fitted, alignment.coefficients, strict=True))
        mean, faces = surface(alignment.coefficients.mean(0)), surface_faces()
        write_arrays(
            folder / results.ALIGNED, scans=list(fitted), coefficients=alignment.coefficients
        )
        write_arrays(folder / results.MEAN, vertices=np.float32(mean), faces=faces.astype(np.int32))
        write_ply(folder / results.MEAN_MESH, mean, faces)
        for scan, shape in aligned.items():
            write_coef(folder / results.ALIGNED_FOLDER / f"{scan}.coef", shape)
            write_ply(folder / results.ALIGNED_FOLDER / f"{scan}.ply", surface(shape), faces)
    table = pd.DataFrame(list(fits.values()), study.scans.index, ["status", "reason", *FIGURES])
    people = study.scans[["participant_id", "session_id"]].assign(scan=study.scans.index)
    write_table(folder / results.FITS, people.join(table))
    return Shapes(
        name,
        aligned,
        volumes={scan: fit["volume_mm3"] for scan, fit in fitted.items()},
        left_out={scan: fit["reason"] for scan, fit in fits.items() if scan not in fitted},
    )


def _flag_unusual(fits: list[Record], alignment: Alignment) -> None:
    distances = alignment.distances_from_mean
    far = (distances > FAR_FROM_MEAN * np.median(distances) + 1e-6) & (len(fits) >= FEWEST_TO_FLAG)
    for fit, distance, is_far, mirrored in zip(
        fits, distances, far, alignment.mirrored, strict=True
    ):
        fit["distance_from_mean_mm"] = distance
        if mirrored:
            doubt = "the shape is a mirror image of the others: are left and right mixed?"
        elif is_far:
            doubt = f"the shape is unlike the others, {distance:.1f} mm from their mean"
        else:
            continue
        fit |= {"status": "flagged", "reason": "; ".join(filter(None, (fit["reason"], doubt)))}
