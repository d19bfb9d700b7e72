"""The manual's commands, run as they stand on the small cohort, and its list of settings."""

import re
import shlex
import shutil

import pandas as pd
import pytest
from snakemake.cli import parse_args

from ravenry.cli.arguments import parse
from ravenry.cohort.resources import WORKFLOW
from ravenry.cohort.settings import complete_settings, default_settings, read_settings

PAGES = [*sorted(WORKFLOW.glob("*.md")), *sorted(WORKFLOW.glob("docs/**/*.md"))]
# The system tests run these, and are slow.
ONLY_PARSED = {"demo", "install-ants", "--profile", "--sdm"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    for block in blocks(page, "(?:sh|bash)"):
        for line in block.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                yield [words[0].rpartition("/")[2], *words[1:]]


def furnish(lab):
    """The files that the manual speaks of. Its OUT, `results`, already has the scans done."""
    for path in lab.table.parent.iterdir():
        shutil.copy(path, lab.folder)
    table = pd.read_csv(lab.table, sep="\t", dtype=str)
    for person, image in zip(table["participant_id"], table["t1w"], strict=True):
        anat = lab.folder / "bids" / f"sub-{person}" / "anat"
        anat.mkdir(parents=True)
        shutil.copy(lab.folder / image, anat / f"sub-{person}_acq-mprage_T1w.nii.gz")
    people = table.drop(columns="t1w")
    people.to_csv(lab.folder / "bids" / "participants.tsv", sep="\t", index=False)
    labels = sorted(lab.out.glob("sub-*/anat/*dseg.nii.gz"))
    people.assign(segmentation=labels).to_csv(lab.folder / "masks.tsv", sep="\t", index=False)
    table[:2].to_csv(lab.folder / "new.tsv", sep="\t", index=False)
    for name in ("results", "predicted"):
        shutil.copytree(lab.out, lab.folder / name)


def run_quickly(lab, program, words):
    if program == "snakemake":
        quick = ["--snakefile", WORKFLOW / "Snakefile", "--configfile", "settings.yaml"]
        return lab.call([*words, *quick], module="snakemake")
    quick = read_settings(lab.folder / "settings.yaml") | {"registration": {"engine": "hammer"}}
    if words[0] == "shape":
        quick["shape"]["structures"] = {"hippocampus": 99}
    assignments = (f"--set={key}={value}" for key, value in quick.items())
    split = words.index("--") if "--" in words else len(words)
    return lab.call([*words[:split], *assignments, *words[split:]])


def test_the_commands_work(lab):
    furnish(lab)
    targets = re.findall(r"^([\w-]+):", (WORKFLOW / "Makefile").read_text(), re.MULTILINE)
    done = set()
    for program, *words in (command for page in PAGES for command in commands(page)):
        if program == "make":
            assert words[0] in targets
        elif program == "python" and words[0] == "-m" and words[1].startswith("benchmarks."):
            assert (WORKFLOW / f"{words[1].replace('.', '/')}.py").exists()
        elif program in ("ravenry", "snakemake") and ONLY_PARSED.intersection(words):
            passed_on = parse(words).snakemake if program == "ravenry" else words
            parse_args([word for word in passed_on if word not in ("--profile", "slurm")])
        elif program in ("ravenry", "snakemake") and (program, *words) not in done:
            run_quickly(lab, program, words)
            done.add((program, *words))
    assert {"run", "shape", "predict"} <= {command[1] for command in done}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_are_valid(page, tmp_path):
    for link in re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
    for block in blocks(page, "yaml"):
        (tmp_path / "settings.yaml").write_text(block)
        problems = []
        complete_settings(read_settings(tmp_path / "settings.yaml"), problems)
        assert not [problem for problem in problems if re.match("Unknown|.* but it", problem)]


def test_every_setting_is_documented():
    page = (WORKFLOW / "docs" / "settings.md").read_text()
    for key, value in default_settings().items():
        for name in [f"{key}.{part}" for part in value] if value and type(value) is dict else [key]:
            assert f"`{name}`" in page


def test_the_python_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = blocks(WORKFLOW / "docs" / "api.md", "python"), {}
    for example in examples:
        exec(example, names)
    assert examples
