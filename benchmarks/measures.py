"""Whether the volumes are true: the cavity, deep grey matter, lesions, dura and the midline.

    python -m benchmarks.measures DATA FOLDER [--kept]

The IXI scans are processed into FOLDER/ixi, and changed copies of some into FOLDER/changed, with
two scans of people with multiple sclerosis. `--kept` takes both folders as they are.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.cohorts import RESOLUTION, print_table, processed
from benchmarks.scoring import Scan, layout_of, scans_of
from scipy import ndimage

from ravenry.imaging.io import read_image, read_labels, write_image
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import resample_labels
from ravenry.imaging.template import load_atlas
from ravenry.imaging.volume import Volume
from ravenry.outputs.measurements import Measurements

SCALE = 0.96
FULLEST = 0.9
SHRUNKEN, MIRRORED = slice(3, None, 20), slice(5, None, 30)
PATIENTS = ("patient07", "patient19")
IMPLAUSIBLE = "sub-IXI175"  # its automatic hippocampi
AUTOMATIC = {"Hippocampus": (47, 48), "Caudate": (36, 37)}
VENTRICLES, OUTSIDE = (51, 52), (0, 1, 46)
MIDLINE = (
    "Third Ventricle",
    "Fourth Ventricle",
    "Brainstem",
    "Vermal lobules I-V",
    "Vermal lobules VI-VII",
    "Vermal lobules VIII-X",
)


def volumes_of(scans: list[Scan]) -> pd.DataFrame:
    return pd.DataFrame({scan.person: Measurements.read(scan.files).volumes for scan in scans}).T


def shrunken(scan: Scan) -> Volume:
    """The head with all that its brain mask holds scaled about its centre, and CSF in the gap."""
    head, mask = read_image(scan.folder / scan.row["t1w"]), read_image(scan.files.brain_mask).data
    centre = np.argwhere(mask).mean(axis=0)
    brain, share = (
        ndimage.affine_transform(
            np.float32(data), np.eye(3) / SCALE, centre - centre / SCALE, order=1
        )
        for data in (head.data * mask, mask)
    )
    csf = np.percentile(head.data[np.isin(scan.labels("dlmuse").data, VENTRICLES)], 25)
    return head.with_data(np.float32(np.where(mask, brain + (1 - share) * csf, head.data)))


def mirrored(scan: Scan) -> Volume:
    head = read_image(scan.folder / scan.row["t1w"])
    return Volume(head.data, np.diag([-1, 1, 1, 1]) @ head.affine)


def write_changed(scans: list[Scan], data: Path, table: Path) -> None:
    paths = {f"sub-{name}": data / "ms" / f"{name}_T1w.nii.gz" for name in PATIENTS}
    for change, chosen in ((shrunken, SHRUNKEN), (mirrored, MIRRORED)):
        for scan in scans[chosen]:
            name = scan.person + change.__name__
            paths[name] = table.with_name(f"{name}.nii.gz")
            write_image(paths[name], change(scan))
    pd.Series(paths, name="t1w").rename_axis("participant_id").to_csv(table, sep="\t")


def cavity(volumes: pd.DataFrame, changed: pd.DataFrame, references: pd.DataFrame) -> None:
    names = volumes.index[SHRUNKEN]
    before, after = volumes.loc[names], changed.loc[names + "shrunken"].set_axis(names)
    brain = (after["gm"] + after["wm"]) / (before["gm"] + before["wm"])
    rows = [
        (name, *(f"{100 * (value - 1):+.1f}" for value in (own.mean(), own.min(), own.max())))
        for name, own in (("GM + WM", brain), ("`icv`", after["icv"] / before["icv"]))
    ]
    print_table((f"Change in {len(names)} heads, %", "Mean", "Least", "Most"), rows)
    etiv = references["freesurfer_etiv"].dropna()
    ratio = (volumes["icv"] / etiv).dropna()
    # FreeSurfer's fit of the head has failed where its own brain all but fills that head.
    sound = etiv.index[references["freesurfer_brain"][etiv.index] < FULLEST * etiv]
    rows = [
        (len(own), f"{volumes['icv'][own].corr(etiv[own]):.3f}", f"{ratio[own].median():.3f}")
        for own in (ratio.index, sound)
    ]
    print_table(("Scans", "r with eTIV", "Median ratio"), rows)


def ageing(scans: list[Scan], volumes: pd.DataFrame, etiv: pd.Series, out: Path) -> None:
    scans = [scan for scan in scans if scan.person != IMPLAUSIBLE and scan.person in etiv]
    design = np.array(
        [(1, s.row["age"] / 10, s.row["sex"] == "M", etiv[s.person] / 1e6) for s in scans], float
    )
    atlas, rows = load_atlas(layout_of(out).template), []

    def fit(values: list[float]) -> tuple[float, np.ndarray]:
        weights = np.linalg.lstsq(design, values)[0]
        return 100 * weights[1] / np.mean(values), values - design @ weights

    for name, labels in AUTOMATIC.items():
        own = [label for label, region in atlas.names.items() if region.endswith(name)]
        region = atlas.labels.with_data(np.isin(atlas.labels.data, own))
        share = rebin(region, region.grid.at(RESOLUTION)).data
        measures = {
            "The automatic labels": [np.isin(s.labels("dlmuse").data, labels).sum() for s in scans],
            "`volumes.tsv`": [volumes.loc[s.person].filter(like=name).sum() for s in scans],
            "The GM map": [(read_image(s.files.ravens("GM")).data * share).sum() for s in scans],
        }
        reference = fit(measures["The automatic labels"])[1]
        for measure, values in measures.items():
            slope, residuals = fit(values)
            r = np.corrcoef(residuals, reference)[0, 1]
            rows.append((name, measure, f"{slope:+.2f}", f"{r:.2f}"))
    print_table((f"{len(scans)} scans", "Measure", "% a decade", "Partial r"), rows)


def lesions(data: Path, out: Path) -> None:
    rows = []
    for name in PATIENTS:
        gm = read_image(layout_of(out).scan(f"sub-{name}").probseg("GM"))
        mask = (
            resample_labels(read_labels(data / "ms" / f"{name}_lesions.nii.gz"), gm.grid).data > 0
        )
        size = mask.sum() * gm.grid.voxel_volume / 1000
        rows.append((name, f"{size:.0f}", f"{100 * gm.data[mask].mean():.1f}"))
    print_table(("Scan", "Lesions, ml", "Counted as GM, %"), rows)


def dura(scans: list[Scan]) -> None:
    """Grey matter outside the labelled brain, and the part of it that is not even beside it."""
    amounts = []
    for scan in scans:
        gm, outside = (
            read_image(scan.files.probseg("GM")),
            np.isin(scan.labels("dlmuse").data, OUTSIDE),
        )
        places = (outside, ndimage.binary_erosion(outside))
        amounts.append([gm.data[place].sum() * gm.grid.voxel_volume / 1000 for place in places])
    means = [f"{mean:.1f}" for mean in np.mean(amounts, axis=0)]
    print_table(("GM outside the labels, ml", "Over a voxel outside"), [means])


def sides(volumes: pd.DataFrame, changed: pd.DataFrame) -> None:
    names = volumes.index[MIRRORED]
    flipped, rows = changed.loc[names + "mirrored"].set_axis(names), []
    for name in (*MIDLINE, *AUTOMATIC):
        both = [f"Right {name}", f"Left {name}"]
        right, left = volumes[both].mean()
        ratios = flipped[both[::-1]].to_numpy() / volumes.loc[names, both].to_numpy()
        rows.append((name, f"{right / left:.3f}", f"{100 * np.abs(ratios - 1).mean():.1f}"))
    print_table(("Structure", "Right over left", f"{len(names)} mirrored scans, % off"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kept", action="store_true")
    options = parser.parse_args()
    data, folder = options.data.resolve(), options.folder.resolve()
    table, out = data / "ixi" / "scans.tsv", folder / "ixi"
    processed(table, out, cached=options.kept)
    scans, copies = scans_of(table, out), folder / "copies" / "scans.tsv"
    if not (options.kept and copies.exists()):
        write_changed(scans, data, copies)
        processed(copies, folder / "changed")
    volumes, changed = volumes_of(scans), volumes_of(scans_of(copies, folder / "changed"))
    references = pd.read_csv(table.with_name("references.tsv"), sep="\t", index_col=0)
    cavity(volumes, changed, references)
    ageing(scans, volumes, references["freesurfer_etiv"].dropna(), out)
    lesions(data, folder / "changed")
    dura(scans)
    sides(volumes, changed)


if __name__ == "__main__":
    main()
