"""A small study, taken through the real cohort stages, whose names try to break the page."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from scipy import ndimage

from ravenry.cohort.terms import Target
from ravenry.imaging import template_building as template_stage
from ravenry.imaging.io import write_image
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres
from ravenry.imaging.template import load_template
from ravenry.imaging.volume import Volume
from ravenry.outputs.files import replacing, write_json, write_table
from ravenry.outputs.jobs import ScanJob, Study
from ravenry.outputs.layout import TISSUES, Layout
from ravenry.steps import features as features_stage
from ravenry.steps import fit as fit_stage
from ravenry.steps import prediction as target_stage
from ravenry.steps import report as stage
from ravenry.steps import shapes as cohort_stage

PATIENT = "=$x^$</script><img src=x onerror=window.broken=1>"
HIPPOCAMPUS = (-26, -20, -15)
TARGETS = (
    Target("group", "group", "classification"),
    Target("<b>age</b> $_$", "age", "regression"),
    Target("noise", "noise", "classification"),
)
PEOPLE, MASKS = 26, 14


def small_settings():
    settings = yaml.safe_load((Path(__file__).parents[2] / "config.yaml").read_text())
    settings["resolution"] = 6
    settings["features"]["levels"] = 2
    settings["learning"] |= {"folds": 3, "repeats": 1, "inner_folds": 3, "permutations": 19}
    settings["learning"] |= {"feature_counts": [5], "costs": [1], "kernel_widths": [1]}
    settings["tests"] |= {"permutations": 199, "voxelwise_permutations": 39}
    settings["shape"] |= {"fit_degree": 6, "test_degree": 4}
    return settings


def write_maps(job, priors, loss, rng):
    grid = priors[0].grid
    near = (np.linalg.norm(centres(grid).T - HIPPOCAMPUS, axis=1) < 11).reshape(grid.shape)
    for tissue, prior in zip(TISSUES, priors, strict=True):
        density = prior.data * np.exp(ndimage.gaussian_filter(rng.normal(0, 0.2, grid.shape), 0.7))
        density *= 1 - loss * near * (tissue == "GM")
        write_image(job.files.ravens(tissue), prior.with_data(density.astype(np.float32)))
    features_stage.run(job)


def write_measurements(job, icv, fit):
    volumes = {"gm": 0.48 * icv, "wm": 0.34 * icv, "csf": 0.18 * icv, "icv": icv, "<Pons>": 9e3}
    record = {"qc": {"template_fit": fit}, "volumes": volumes, "stripped": False, "given": ["t1w"]}
    write_json(job.files.record("measure"), record)
    with replacing(job.files.qc_picture) as path:
        Image.new("RGB", (200 + int(job.name[-2:]), 80)).save(path)


def write_mask(path, bulge, rng):
    x, y, z = np.indices((24, 36, 22)) - np.array([12, 18, 11])[:, None, None, None]
    radii = np.array([6.5, 14, 4.5]) * rng.normal(1, 0.02, 3)
    body = ((x - y**2 / 70) / radii[0]) ** 2 + (y / radii[1]) ** 2 + (z / radii[2]) ** 2 < 1
    bump = x**2 + (y - 5) ** 2 + (z - 3) ** 2 < 16
    write_image(path, Volume(body | (bump & bulge), np.eye(4)))
    return path


def table_of(names):
    columns = {"participant_id": names, "session_id": None, "status": "ok", "reason": None}
    return pd.DataFrame(columns, index=names)


@pytest.fixture(scope="session")
def reported_run(tmp_path_factory):
    """Patients have less GM at the left hippocampus, as the old do. `noise` means nothing."""
    settings, rng = small_settings(), np.random.default_rng(1)
    layout = Layout(tmp_path_factory.mktemp("run"), "space")
    template_stage.run(settings, layout)
    template = load_template(layout.template)
    priors = [rebin(own, template.grid.at(6)) for own in (template.gm, template.wm, template.csf)]
    scans = table_of([f"sub-{index:02}" for index in range(PEOPLE)])
    ill = np.arange(PEOPLE) % 2 == 1
    variables = pd.DataFrame(
        {
            "group": np.where(ill, PATIENT, "control"),
            TARGETS[1].column: 40 + 30 * ill + rng.normal(0, 5, PEOPLE),
            "noise": np.array(["01", "NA", "_c"])[np.arange(PEOPLE) // 2 % 3],
            "icv": rng.normal(1.5e6, 5e4, PEOPLE),
        },
        index=scans.index,
    )
    for name, own, icv in zip(scans.index[1:], ill[1:], variables["icv"][1:], strict=True):
        job = ScanJob(name, {}, settings, layout)
        write_maps(job, priors, 0.4 * own, rng)
        write_measurements(job, icv, {"sub-07": 0.8, "sub-09": 0.75}.get(name, 0.9))
    scans.loc["sub-00", ["status", "reason"]] = "excluded", "<i>upside down</i>"
    scans.loc["sub-05", ["status", "reason"]] = "flagged", "noisy"
    write_table(layout.scans_table, scans.assign(stripped=[None] + [False] * (PEOPLE - 1)))
    write_table(layout.volumes_table, variables[["icv"]])
    study = Study(scans, variables, TARGETS, settings, layout)
    for target in TARGETS:
        target_stage.run(study, target)
    stage.run(study)
    return study


@pytest.fixture(scope="session")
def reported_shapes(tmp_path_factory):
    """Patients have a bump on top. The last mask is empty."""
    settings, rng = small_settings() | {"command": "shape"}, np.random.default_rng(2)
    layout = Layout(tmp_path_factory.mktemp("shape"), "space")
    scans = table_of([f"sub-{index:02}" for index in range(MASKS + 1)])
    ill = np.arange(len(scans)) % 2 == 1
    masks = [layout.root / f"{name}.nii.gz" for name in scans.index]
    for path, own in zip(masks, ill, strict=True):
        write_mask(path, own, rng)
    write_image(masks[-1], Volume(np.zeros((8, 8, 8), np.uint8), np.eye(4)))
    jobs = [
        ScanJob(name, {"segmentation": path}, settings, layout)
        for name, path in zip(scans.index, masks, strict=True)
    ]
    fit_stage.run(jobs)
    scans[["status", "reason"]] = [fit_stage.outcome(job.files) for job in jobs]
    variables = pd.DataFrame({"group": np.where(ill, PATIENT, "control")}, index=scans.index)
    study = Study(scans, variables, TARGETS[:1], settings, layout)
    cohort_stage.run(study)
    stage.run(study)
    return study


@pytest.fixture
def copied(reported_run, tmp_path):
    """The run in a folder of its own, without targets."""
    large = shutil.ignore_patterns("sub-*.nii.gz", "results", "template")
    shutil.copytree(reported_run.layout.root, tmp_path / "out", ignore=large)
    layout = replace(reported_run.layout, root=tmp_path / "out")
    layout.template.symlink_to(reported_run.layout.template)
    return replace(reported_run, layout=layout, targets=())
