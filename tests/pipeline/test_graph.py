"""Snakemake's graph of a large cohort, whose scans are finished but for the last."""

import re
import subprocess
import sys

import pytest

from ravenry.cohort.resources import SNAKEFILE
from ravenry.outputs.files import write_json
from ravenry.pipeline.checking import check
from ravenry.pipeline.graph import LARGE_COHORT
from ravenry.pipeline.staging import claim, plan_run


@pytest.fixture(scope="module")
def snakemake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    rows = (f"{n},{n}.nii" for n in range(LARGE_COHORT))
    (folder / "s.csv").write_text("\n".join(["participant_id,t1w", *rows]))
    paths = {"input": str(folder / "s.csv"), "output": str(folder / "out")}
    plan = plan_run(check(paths), dry_run=False)
    claim(plan.request.root).close()
    for name in list(plan.scans)[:-1]:
        write_json(plan.workspace.scan_spec(name), {})
        for rule, job in plan.scans[name].items():
            record = {"status": "ok", "basis": job.basis, "files": []}
            write_json(plan.request.layout.scan(name).record(rule), record)

    def run(*words):
        command = [sys.executable, "-m", "snakemake", "-s", SNAKEFILE, "--cores", "1", *words]
        config = ["--config", *(f"{key}={path}" for key, path in paths.items())]
        result = subprocess.run(command + config, cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def test_only_the_unfinished_scan_is_in_the_graph(snakemake):
    said = snakemake("--dry-run", "--debug-dag")
    assert set(re.findall(r"scan=(sub-\d+)", said)) == {f"sub-{LARGE_COHORT - 1}"}
    assert re.search(r"^features +1$", said, re.MULTILINE)


def test_finished_scans_can_be_forced(snakemake):
    said = snakemake("--dry-run", "--quiet", "rules", "--forcerun", "features")
    assert re.search(rf"^features +{LARGE_COHORT}$", said, re.MULTILINE)
