import json
import re
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from ravenry.cli.arguments import parse
from ravenry.cli.main import main


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{n},{n}.nii,{'ab'[n % 2]},x,{'cd'[n > 0]}" for n in range(8)]
    (tmp_path / "s.csv").write_text("\n".join(["participant_id,t1w,group,same,rare", *rows]))


def test_options_may_stand_anywhere():
    line = "run --target a in out --target b participant -- --cores 3"
    options = parse(line.split())
    assert (options.targets, options.level) == (["a", "b"], "participant")
    assert options.snakemake == ["--cores", "3"]


@pytest.mark.parametrize(
    "words, example",
    [
        ([], "ravenry run scans.tsv"),
        (["demo"], "examples:\n  ravenry demo"),
        (["run"], "ravenry run scans.tsv"),
        (["shape"], "ravenry shape masks.tsv"),
        (["predict"], "ravenry predict results/"),
        (["install-ants"], "examples:\n  ravenry install-ants"),
    ],
)
def test_help_has_examples_and_loads_no_heavy_library(words, example):
    command = [sys.executable, "-X", "importtime", "-m", "ravenry", *words, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert example in result.stdout
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not loaded & {"numpy", "pandas", "pydantic", "yaml", "snakemake", "rich"}


@pytest.mark.parametrize(
    "words, message",
    [
        ("rnu s.csv out", "Did you mean 'run'?"),
        ("run s.csv out --targt group", "Did you mean '--target'?"),
        ("run s.csv out --target grup", "Did you mean 'group'?"),
        ("run s.csv out --target same", "'same' has only one class"),
        ("run s.csv out --target rare", "too few people"),
        ("run s.csv out --target group --covariate same", "same for every scan"),
        ("run s.csv out --target group --site group", "both a target and the site"),
        ("run s.csv out --set resolution", "KEY=VALUE"),
        ("run s.csv out --config absent.yaml", "absent.yaml"),
        ("run s.csv out --cores 0", "--cores"),
        ("run s.csv out --participant-label 77", "'77' in participant_label is not in the cohort"),
        ("run s.csv out --participant_label 77", "'77' in participant_label is not in the cohort"),
        ("run s.csv out --cores 1_0", "--cores"),
        ("run s.csv out -- --no-such-flag", "--no-such-flag"),
        ("run s.csv out", "8 images cannot be found"),
        ("run absent.csv out", "No such file"),
        ("run ~nobody9/s.csv out", "No such file"),
        ("run . out", "no sub-* folders"),
        ("run s.csv s.csv/out", "Cannot write to OUT"),
        ("shape s.csv out", "needs a column 'segmentation'"),
        ("predict s.csv s.csv out", "model"),
    ],
)
def test_a_fault_gets_one_line_and_nothing_runs(words, message, capsys, tmp_path):
    try:
        status = main(words.split())
    except SystemExit as stop:
        status = stop.code
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 2 and message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "description, message", [({}, "did not write"), ({"RavenryFormatVersion": 99}, "newer")]
)
def test_anothers_data_set_is_not_written_over(description, message, capsys, tmp_path):
    (tmp_path / "dataset_description.json").write_text(json.dumps(description))
    assert main(["run", "s.csv", "."]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["figures/mine.png", "report.html", "sub-1/anat/a.nii"])
def test_a_folder_that_uses_our_names_is_not_written_over(name, capsys, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    assert main(["run", "s.csv", "."]) == 2
    assert f"holds {name.partition('/')[0]}," in capsys.readouterr().err


def test_an_input_among_the_results_is_refused(capsys, tmp_path):
    (tmp_path / "s.csv").write_text("participant_id,t1w\n1,out/sub-1/anat/a.nii")
    assert main(["run", "s.csv", "out"]) == 2
    assert "among OUT's results" in capsys.readouterr().err


def test_a_dry_run_says_what_why_and_how_much_and_writes_nothing(capsys, tmp_path):
    assert main(["run", "s.csv", "out", "--target", "group", "--dry-run"]) == 0
    said = capsys.readouterr().out
    assert "Target group: a (4 people), b (4 people)." in said
    assert "register      8  not done yet" in said
    assert "8 images cannot be found" in said and "0.nii" in said
    assert "of CPU time" in said and "of disk" in said
    assert not (tmp_path / "out").exists()


def test_the_estimate_of_a_target_follows_its_permutations(capsys):
    minutes = []
    for count in (999, 1999):
        words = ["--target", "group", "--set", f"learning.permutations={count}", "--dry-run"]
        assert main(["run", "s.csv", "out", *words]) == 0
        minutes.append(int(re.search(r"Roughly (\d+) min", capsys.readouterr().out)[1]))
    assert minutes[1] - minutes[0] in (3, 4, 5)


@pytest.mark.parametrize(
    "sites, cause", [("AAAAAAAA", "at least two sites"), ("AAAAAABB", "without the site A")]
)
def test_a_validation_by_site_that_cannot_work_is_refused_at_once(sites, cause, capsys, tmp_path):
    rows = [f"{n},{n}.nii,{'ab'[n % 2]},{site}" for n, site in enumerate(sites)]
    (tmp_path / "s.csv").write_text("\n".join(["participant_id,t1w,group,site", *rows]))
    words = "run s.csv out --target group --site site --set learning.validation=leave-site-out"
    assert main(words.split()) == 2
    assert cause in capsys.readouterr().err


def test_a_dry_run_names_analyze_files(capsys, tmp_path):
    for name, kind in (("old", nib.AnalyzeImage), ("new", nib.Nifti1Pair)):
        nib.save(kind(np.ones((2, 2, 2), np.int16), np.eye(4)), tmp_path / f"{name}.img")
    (tmp_path / "s.csv").write_text("participant_id,t1w\n1,old.img\n2,new.hdr")
    assert main(["run", "s.csv", "out", "--dry-run"]) == 0
    assert re.search("left from right.* 1 image: old.img", capsys.readouterr().out)
