import os
import shutil

import pytest

from ravenry.cohort.resources import WORKFLOW

TARGET = ("--target", "diagnosis")
STAGES = ("anatomy", "register", "measure", "features")
ANALYSES = {"group/target-diagnosis", "group/shapes", "group/report"}
NUMBERS = ("sub-*/anat/*", "group/**/*.tsv", "group/**/metrics.json", "group/**/*.nii.gz")


def stages_of(scan):
    return {f"{scan}/{stage}" for stage in STAGES}


def test_removing_and_adding_a_person_ends_as_a_fresh_run_did(lab, finished):
    """The fresh run was `ravenry` on one core. The last one here is plain Snakemake on two."""
    everyone = lab.table.read_text()
    lab.edit_table(lambda table: table[table["participant_id"] != "04"])
    lab.forget("sub-04")
    lab.run(*TARGET)
    assert lab.ran() == {"group/tables", *ANALYSES}
    assert "sub-04" not in set(lab.read("group/diagnosis/predictions.tsv")["participant_id"])

    lab.table.write_text(everyone)
    lab.snakemake("targets=diagnosis")
    assert lab.ran() == {*stages_of("sub-04"), "group/fit-0", "group/tables", *ANALYSES}
    assert lab.results(*NUMBERS) == finished.results(*NUMBERS)
    assert lab.would_run(*TARGET) == set()


def test_editing_a_variable_runs_only_the_analyses(lab):
    lab.edit_table(lambda table: table.replace({"patient": "=SUM(1)<b>"}))
    lab.run(*TARGET)
    assert lab.ran() == ANALYSES
    observed = lab.read("group/diagnosis/predictions.tsv")["observed"]
    assert set(observed) == {"control", "'=SUM(1)<b>"}
    assert "=SUM(1)<b>" not in (lab.out / "report.html").read_text()


def test_moved_folders_and_touched_files_run_nothing(lab):
    (lab.folder / "in").rename(lab.folder / "moved")
    for image in (lab.folder / "moved").iterdir():
        image.touch()
    # An argument for Snakemake makes it look for itself.
    lab.run(*TARGET, "--", "--printshellcmds", source=lab.folder / "moved" / "scans.tsv")
    assert lab.ran() == set()


def test_other_content_with_an_older_date_runs_again(lab, finished):
    lab.run("participant", "--participant-label", "01", "--dry-run")
    shutil.copyfile(lab.image(2), lab.image(1))
    os.utime(lab.image(1), (1e9, 1e9))
    lab.run("participant", "--participant-label", "01", "02")
    assert lab.ran() == {*stages_of("sub-01"), "group/fit-0", "group/tables"}
    original = finished.read("group/volumes.tsv")["gm"][1]
    assert list(lab.read("group/volumes.tsv")["gm"]) == [original, original]
    assert "copy of sub-01" in lab.statuses()["reason"]["sub-02"]


def test_a_deleted_result_is_made_again(lab, finished):
    next(lab.out.glob("sub-01/anat/*label-WM_ravens.nii.gz")).unlink()
    lab.run("participant", "--participant-label", "01")
    assert lab.ran() == {"sub-01/measure", "sub-01/features", "group/fit-0", "group/tables"}
    assert lab.results("sub-01/anat/*") == finished.results("sub-01/anat/*")


def test_a_changed_setting_runs_its_stage_and_no_earlier_one(lab):
    before = lab.results("work/scans/sub-01/features.npy")
    lab.run("participant", "--participant-label", "1", "--set", "features.wavelet=db3")
    assert lab.ran() == {"sub-01/features", "group/tables"}
    assert lab.results("work/scans/sub-01/features.npy") != before


LATER = {"tables", "target", "shapes", "report"}


@pytest.mark.parametrize(
    "setting, rules",
    [
        ("registration.smoothness=2", {"register", "measure", "features", "fit", *LATER}),
        ("shape.fit_degree=7", {"fit", "shapes", "report"}),
        ("shape.test_degree=2", {"shapes", "report"}),
        ("learning.repeats=2", {"target", "report"}),
        ("exclude=02", LATER),
        ("resolution=4.0", set()),
    ],
)
def test_what_a_setting_would_run(lab, setting, rules):
    assert lab.would_run(*TARGET, "--set", setting) == rules


def test_a_dry_run_with_other_settings_loses_nothing(lab):
    assert "rule register" in lab.snakemake("targets=diagnosis", "resolution=3", extra=["-n"])
    lab.run(*TARGET, "--", "--printshellcmds")
    assert lab.ran() == set()


def test_an_upgrade_runs_the_stages_whose_code_changed(lab):
    tree = lab.folder / "upgrade"
    caches = shutil.ignore_patterns("__pycache__")  # other tests may be writing to them
    for folder in ("workflow", "scripts"):
        shutil.copytree(WORKFLOW / folder, tree / folder, ignore=caches)
    shutil.copy(WORKFLOW / "config.yaml", tree)

    def after_editing(pattern):
        with next((tree / "workflow" / "ravenry").glob(pattern)).open("a") as file:
            file.write("\n\n")
        return lab.would_run(*TARGET, env={"PYTHONPATH": str(tree / "workflow")})

    assert after_editing("__init__.py") == set()
    assert after_editing("report/page/*.css") == {"report"}
    assert after_editing("report/stage.py") == {"report"}
    assert after_editing("anatomy/measure_stage.py") == {"measure", "features", "fit", *LATER}
    assert after_editing("imaging/io.py") >= set(STAGES)


def test_unchanged_images_are_not_read(lab):
    refuse = (
        "def refuse(event, arguments):\n"
        "    if event == 'open' and '/in/0' in str(arguments[0]):\n"
        "        print('opened', os.path.basename(arguments[0]))\n"
        "sys.addaudithook(refuse)\n"
    )
    lab.run(*TARGET, "--dry-run")
    lab.image(5).touch()
    said = lab.run(*TARGET, "--dry-run", env=lab.injecting(refuse))
    assert [line for line in said.splitlines() if "opened" in line] == ["opened 05.nii.gz"]
    assert "Nothing to do" in said


@pytest.mark.parametrize(
    "algorithm, rules",
    [("ravens", {"measure", "features", "fit", *LATER}), ("ants", set())],
)
def test_a_new_version_of_an_algorithm_runs_its_stage(lab, algorithm, rules):
    raised = f"from ravenry.cohort.algorithms import ALGORITHM_VERSIONS as v\nv['{algorithm}'] += 1"
    assert lab.would_run(*TARGET, env=lab.injecting(raised)) == rules
