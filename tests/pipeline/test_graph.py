"""Snakemake's graph of a large cohort, whose scans are finished but for the last."""

import re
import subprocess
import sys

import pytest

from ravenry.cohort.resources import SNAKEFILE
from ravenry.outputs.files import write_json
from ravenry.pipeline.checking import check
from ravenry.pipeline.graph import LARGE_COHORT
from ravenry.pipeline.planning import make_plan
from ravenry.pipeline.staging import claim


@pytest.fixture(scope="module")
def snakemake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    rows = (f"{n},{n}.nii" for n in range(LARGE_COHORT))
    (folder / "s.csv").write_text("\n".join(["participant_id,t1w", *rows]))
    paths = {"input": str(folder / "s.csv"), "output": str(folder / "out")}
    claim(folder / "out").close()
    plan = make_plan(check(paths, dry_run=True))
    for job in plan.pending:
        if job.step.scope == "scan" and job.subject != f"sub-{LARGE_COHORT - 1}":
            write_json(plan.record_path(job), {"status": "ok", "key": job.key, "files": {}})

    def run(*words):
        command = [sys.executable, "-m", "snakemake", "-s", SNAKEFILE, "--cores", "1", *words]
        config = ["--config", *(f"{key}={path}" for key, path in paths.items())]
        result = subprocess.run(command + config, cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def test_only_the_unfinished_scan_is_in_the_graph(snakemake):
    said = snakemake("--dry-run", "--debug-dag")
    assert set(re.findall(r"subject=(sub-\d+)", said)) == {f"sub-{LARGE_COHORT - 1}"}
    assert re.search(r"^features +1$", said, re.MULTILINE)


def test_finished_scans_can_be_forced(snakemake):
    said = snakemake("--dry-run", "--quiet", "rules", "--forcerun", "features")
    assert re.search(rf"^features +{LARGE_COHORT}$", said, re.MULTILINE)


def test_scans_with_and_without_sessions_have_rules(tmp_path):
    (tmp_path / "s.csv").write_text("participant_id,session_id,t1w\n1,a,1.nii\n2,,2.nii")
    command = [sys.executable, "-m", "snakemake", "-n", "-s", SNAKEFILE, "--cores", "1"]
    command += ["--config", "input=s.csv", "output=./out/", "level=participant"]
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "out/sub-1/ses-a/anat/sub-1_ses-a_desc-brain_mask.nii.gz" in said
    assert "out/sub-2/anat/sub-2_desc-brain_mask.nii.gz" in said
    assert not (tmp_path / "out").exists()
