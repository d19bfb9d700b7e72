"""Planning and the jobs' runners, with stand-ins for the stages."""

import sys

import pandas as pd
import pytest

from ravenry.cohort.errors import InputError
from ravenry.imaging.template import save_template
from ravenry.outputs.files import read_json, write_json
from ravenry.pipeline.checking import check
from ravenry.pipeline.cohort_job import run_analysis, run_target, step
from ravenry.pipeline.fit_job import run_batch
from ravenry.pipeline.scan_job import run_stage
from ravenry.pipeline.staging import claim, plan_run, stage
from ravenry.steps.shapes import of_another_target
from ravenry.steps.tables import run_tables


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Plans a run into OUT, which becomes the working folder as it is for a job."""
    rows = ["participant_id,t1w,segmentation,group,Sex,age,name,dose"]
    for n in range(8):
        (tmp_path / f"{n}.nii").write_text(str(n))
        dose = n or "some"
        rows.append(f"{n},{n}.nii,{n}.nii,{'ab'[n % 2]},{n // 4},{30 + n},x{n},{dose}")
    (tmp_path / "s.csv").write_text("\n".join(rows))

    def plan(**changes):
        paths = {"input": str(tmp_path / "s.csv"), "output": str(tmp_path / "out")}
        request = check(paths | {"targets": ["group"]} | changes)
        with claim(request.root):
            stage(made := plan_run(request, dry_run=False))
        monkeypatch.chdir(request.root)
        return made

    return plan


@pytest.fixture
def called(monkeypatch):
    def called(subject, attempt=1):
        monkeypatch.setattr(sys, "argv", ["script", "1", f"attempt-{attempt}", subject])

    return called


def test_a_step_removes_only_what_it_wrote(plan, tmp_path):
    plan()
    folder = tmp_path / "out/group/group"
    folder.mkdir(parents=True)
    (folder / "mine.R").touch()
    with step("group.target"):
        write_json(folder / "deep/first.json", 1)
    with pytest.raises(KeyboardInterrupt), step("group.target"):
        write_json(folder / "second.json", 1)
        raise KeyboardInterrupt
    with step("group.target", folder / "error.json"):
        write_json(folder / "third.json", 1)
        raise InputError("too few")
    assert {file.name for file in folder.iterdir()} == {"mine.R", "error.json"}
    record = read_json(tmp_path / "out/work/steps/group.target.json")
    assert record["files"] == ["group/group/error.json"]


def test_an_earlier_targets_shapes_stay_until_it_is_asked_again(plan, called, tmp_path):
    folder = tmp_path / "out/group/shape/mask"

    def analyse(target, name):
        def write(study):
            for place in (target, "aligned"):
                write_json(folder / place / name, 1)

        scans = plan(command="shape", targets=[target]).study["scans"]
        write_json(tmp_path / "out/work/steps/tables.json", {"scans": scans})
        called("")
        run_analysis("shapes", write, of_another_target)
        return {str(file.relative_to(folder)) for file in folder.glob("*/*")}

    analyse("group", "1")
    assert analyse("Sex", "2") == {"group/1", "Sex/2", "aligned/2"}
    assert analyse("group", "3") == {"group/3", "Sex/2", "aligned/3"}


def test_masks_do_not_replace_a_study_of_images(plan):
    plan()
    with pytest.raises(InputError, match="holds the results of `ravenry run`"):
        plan(command="shape")


def test_an_outlier_of_the_cohort_is_flagged_in_its_table(plan, template):
    layout = plan().request.layout
    save_template(template, layout.template)
    for n in range(8):
        files, volumes = layout.scan(f"sub-{n}"), {"gm": 7e5, "wm": 5e5, "csf": 3e5, "icv": 15e5}
        qc = {"noise": 0.08 if n == 3 else 0.02 + n / 1000}
        more = {"failures": [], "notes": [], "stripped": True}
        write_json(files.record("measure"), {"qc": qc, "volumes": volumes} | more)
        write_json(files.record("features"), {"status": "ok"})
    run_tables()
    scans = pd.read_csv(layout.scans_table, sep="\t")
    assert list(scans["status"]) == ["ok"] * 3 + ["flagged"] + ["ok"] * 4
    assert scans["reason"][3] == "Noise 0.08 is unusual for this cohort"


def test_a_target_sees_the_other_columns_whatever_else_is_asked(plan, called, tmp_path):
    alone, both = plan(), plan(targets=["Sex", "group"])
    assert alone.steps["group.target"].basis == both.steps["group.target"].basis
    write_json(tmp_path / "out/work/steps/tables.json", {"scans": both.study["scans"], "icv": {}})
    called("group")
    seen = []
    run_target(lambda study, target: seen.append(study))
    assert list(seen[0].variables) == ["group", "icv"]
    assert seen[0].others.loc["sub-5"].to_dict() == {"age": 35, "dose": 5, "sex": 1}


def test_a_file_renamed_to_another_format_is_tried_again(plan, tmp_path):
    before = plan().scans
    (tmp_path / "0.nii").rename(tmp_path / "0.nii.gz")
    table = tmp_path / "s.csv"
    table.write_text(table.read_text().replace("0.nii", "0.nii.gz"))
    after = plan().scans
    assert [name for name in before if before[name] != after[name]] == ["sub-0"]


def test_an_image_out_of_a_nodes_reach_is_a_failure_and_no_exclusion(plan, called, tmp_path):
    plan()
    (tmp_path / "0.nii").unlink()
    called("sub-0")
    with pytest.raises(OSError, match="cannot read"):
        run_stage("anatomy", lambda job: {})


def test_a_killed_fit_costs_only_its_own_scan(plan, called, tmp_path):
    def fit(jobs):
        if jobs[0].name == "sub-2":
            raise KeyboardInterrupt

    plan(command="shape")
    for attempt in (1, 2, 3):
        called("0", attempt)
        with pytest.raises(KeyboardInterrupt):
            run_batch(fit)
    called("0", 4)
    run_batch(fit)
    records = (read_json(tmp_path / f"out/work/scans/sub-{n}/fit.json") for n in range(8))
    assert [record["status"] for record in records] == ["ok"] * 2 + ["failed"] + ["ok"] * 5
