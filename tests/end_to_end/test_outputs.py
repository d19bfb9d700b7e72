import hashlib
import json
import os
import shutil
import subprocess
import sysconfig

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
        f"space-{SPACE}_desc-preproc_T1w.json",
        *(f"desc-{side}Hippocampus_spharm.surf.gii" for side in ("Left", "Right")),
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


@pytest.fixture
def bids_issues(lacking):
    """The BIDS validator's errors and kinds of warning for a folder. It has its schema built in."""
    program = shutil.which("bids-validator-deno", path=sysconfig.get_path("scripts"))
    if not program:
        lacking("needs bids-validator-deno")

    def issues(folder):
        command = [program, folder, "--format", "json", "--datasetTypes", "derivative"]
        offline = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
        report = json.loads(subprocess.run(command, env=offline, capture_output=True).stdout)
        assert report["summary"]["totalFiles"]
        found = report["issues"]["issues"]
        errors = [issue for issue in found if issue["severity"] == "error"]
        return errors, {
            issue["subCode" if issue["code"] == "SIDECAR_KEY_RECOMMENDED" else "code"]
            for issue in found
        }

    return issues


def test_the_output_is_a_valid_bids_derivative(finished, bids_issues):
    errors, kinds = bids_issues(finished.out)
    assert not errors
    # A README and authors are the user's to add, and the template overrides the scans' space.
    assert kinds <= {"README_FILE_MISSING", "TOO_FEW_AUTHORS", "SIDECAR_FIELD_OVERRIDE", "Sources"}


def test_the_maps_lie_on_the_template_the_atlas_and_the_masks(finished):
    def load(ending):
        return nib.load(finished.out / f"tpl-{SPACE}/anat/tpl-{SPACE}_{ending}.nii.gz")

    names = finished.read("desc-atlas_dseg.tsv").set_index("name")["index"]
    atlas, t1 = load("desc-atlas_dseg"), load("T1w").get_fdata()
    hippocampus = np.argwhere(atlas.get_fdata() == names["Left Hippocampus"]).mean(axis=0)
    place = nib.affines.apply_affine(atlas.affine, hippocampus)
    assert place == pytest.approx([-27, -22, -14], abs=4)
    assert np.median(t1[load("label-WM_probseg").get_fdata() > 0.9]) == pytest.approx(1, abs=0.02)
    brain = load("desc-brain_mask").get_fdata() > 0
    assert not t1[~brain].any()

    folder = finished.out / "group" / "diagnosis"
    mask = nib.load(folder / "mask.nii.gz")
    assert np.array_equal(mask.affine, nib.load(folder / "difference.nii.gz").affine)
    assert 1 < mask.get_fdata().sum() * 4**3 / brain.sum() < 1.3
    tested, statistic = (
        nib.load(folder / f"voxelwise_label-GM_{kind}.nii.gz").get_fdata()
        for kind in ("mask", "stat")
    )
    assert np.array_equal(tested > 0, statistic != 0)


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
        finished.results(
            "sub-*/**/*", "tpl-*/**/*", "group/**/*", "figures/**/*", "*.html", "*.tsv"
        )
    )
    warp = made[f"sub-02/anat/sub-02_from-T1w_to-{SPACE}_mode-image_xfm.nii.gz"]
    assert (warp["step"], warp["versions"]["numpy"]) == ("register", np.__version__)
    assert warp["settings"]["registration"]["engine"] == "hammer"
    image = finished.image(2)
    assert provenance["input_sha256"][str(image)] == hashlib.sha256(image.read_bytes()).hexdigest()


def test_shape_takes_masks_and_leaves_out_an_empty_one(lab, bids_issues):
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
    assert not bids_issues(lab.folder / "shapes")[0]
    assert len(list(lab.folder.glob("shapes/logs/group/fit-*.log"))) == 2


def test_stripped_scans_have_a_brain_size_that_their_totals_are_not_adjusted_for(finished):
    page = (finished.out / "report.html").read_text(encoding="utf-8").lower()
    for text in (page, finished.said.lower()):
        assert "brain size" in text
        assert "intracranial volume" not in text and "head size alone" not in text
    about = json.loads((finished.out / "group/volumes.json").read_text())
    assert about["icv"]["LongName"] == "Brain size"
    for path in finished.out.glob("group/*/metrics.json"):
        metrics = json.loads(path.read_text())
        assert "icv" in metrics["test"]["covariates"]
        assert "icv" not in metrics["totals"]["covariates"]
