import hashlib
import json

import nibabel as nib
import numpy as np
import pytest

SPACE = "MNI152NLin2009aSym"


def test_every_documented_file_is_written(finished):
    endings = [
        "desc-brain_mask.nii.gz",
        "desc-preproc_T1w.nii.gz",
        "desc-atlas_dseg.nii.gz",
        f"from-T1w_to-{SPACE}_mode-image_xfm.nii.gz",
        f"from-{SPACE}_to-T1w_mode-image_xfm.nii.gz",
        f"space-{SPACE}_desc-preproc_T1w.nii.gz",
        *(f"label-{tissue}_probseg.nii.gz" for tissue in ("GM", "WM", "CSF")),
        *(f"space-{SPACE}_label-{tissue}_ravens.nii.gz" for tissue in ("GM", "WM", "CSF")),
        *(f"desc-{s}Hippocampus_spharm.{e}" for s in ("Left", "Right") for e in ("ply", "coef")),
    ]
    written = {path.name for path in (finished.out / "sub-03" / "anat").iterdir()}
    assert written == {f"sub-03_{ending}" for ending in endings}
    for name in [
        "report.html",
        *(f"group/diagnosis/{name}" for name in ("metrics.json", "predictions.tsv", "model.npz")),
        *(f"group/diagnosis/{name}" for name in ("difference.nii.gz", "peaks.tsv")),
        "group/shape/LeftHippocampus/fits.tsv",
        "group/shape/LeftHippocampus/diagnosis/metrics.json",
        "logs/sub-03/register.log",
    ]:
        assert (finished.out / name).stat().st_size, name
    assert not list(finished.out.rglob(".partial*"))


def test_nothing_is_written_where_the_command_was_given(finished):
    assert {path.name for path in finished.folder.iterdir()} == {"in", "out", "settings.yaml"}


def test_the_terminal_shows_progress_and_the_answer(finished):
    assert "Scans: 8 of 8 done" in finished.said
    assert "balanced accuracy" in finished.said
    assert str(finished.out / "report.html") in finished.said


def test_volumes_are_the_mass_of_each_scans_own_maps(finished):
    volumes = finished.read("group/volumes.tsv").set_index("participant_id")
    assert list(volumes.index) == [f"sub-{number:02}" for number in range(1, 9)]
    assert set(finished.statuses()["status"]) <= {"ok", "flagged"}
    for scan, row in volumes.iterrows():
        image = nib.load(next(finished.out.glob(f"{scan}/anat/*label-GM_ravens.nii.gz")))
        assert image.get_fdata().sum() * 4**3 == pytest.approx(row["gm"], rel=1e-3)
        assert row["icv"] == pytest.approx(row["gm"] + row["wm"] + row["csf"], rel=0.02)


def test_the_output_says_how_it_was_made(finished):
    description = json.loads((finished.out / "dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative"
    assert description["RavenryFormatVersion"] == 1
    provenance = json.loads((finished.out / "provenance.json").read_text())
    assert provenance["settings"]["resolution"] == 4
    assert provenance["versions"]["numpy"] == np.__version__
    made = {name: origin for origin in provenance["made_by"] for name in origin["files"]}
    assert set(made) == set(
        finished.results("sub-*/**/*", "group/**/*", "figures/**/*", "*.html", "*.tsv")
    )
    warp = made[f"sub-02/anat/sub-02_from-T1w_to-{SPACE}_mode-image_xfm.nii.gz"]
    assert (warp["step"], warp["versions"]["numpy"]) == ("register", np.__version__)
    assert warp["settings"]["registration"]["engine"] == "hammer"
    image = finished.image(2)
    assert provenance["input_sha256"][str(image)] == hashlib.sha256(image.read_bytes()).hexdigest()


def test_shape_takes_masks_and_leaves_out_an_empty_one(lab):
    rows = ["participant_id,segmentation,group"]
    x, y, z = np.mgrid[-14:15, -14:15, -14:15]
    for n in range(9):
        mask = (x / (7 + 4 * (n % 2))) ** 2 + (y / (5 + n / 8)) ** 2 + (
            (z - x**2 / 30) / 4
        ) ** 2 < 1
        image = nib.Nifti1Image((mask * (n < 8)).astype(np.uint8), np.eye(4))
        nib.save(image, lab.folder / f"mask_{n}.nii")
        rows.append(f"mask_{n},mask_{n}.nii,{'+-'[n % 2]}")
    (lab.folder / "masks.csv").write_text("\n".join(rows))
    words = ["shape", "masks.csv", "shapes", "--target", "group", "--config", "settings.yaml"]
    said = lab.call([*words, "--set", "tests.permutations=999"], status=3)
    assert "sub-mask8 excluded" in said.splitlines()[-1]
    scans = lab.read("../shapes/group/scans.tsv")
    assert list(scans["participant_id"]) == [f"sub-mask_{n}" for n in range(9)]
    metrics = json.loads((lab.folder / "shapes/group/shape/mask/group/metrics.json").read_text())
    assert metrics["p_value"] < 0.1
    assert (lab.folder / "shapes" / "report.html").exists()
    assert len(list(lab.folder.glob("shapes/logs/group/fit-*.log"))) == 2
