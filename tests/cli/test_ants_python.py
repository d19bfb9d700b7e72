"""A run that asks for the ants engine is refused at once unless ANTsPy can be run."""

import os
import sys

import pytest

from ravenry.cli.main import main
from ravenry.cohort.settings import read_settings
from ravenry.pipeline import ants_python
from ravenry.pipeline.checking import check
from ravenry.registration.ants_process import AntsError, run_ants

RUN = ["run", "s.csv", "out", "--set", "registration.engine=ants"]


@pytest.fixture(autouse=True)
def no_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ants_python, "DEFAULT_PYTHON", tmp_path / "own" / "python")
    (tmp_path / "s.csv").write_text("participant_id,t1w,segmentation\n1,1.nii,1.nii")


@pytest.fixture
def program(tmp_path):
    def program(name, line):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
        return path

    return program


@pytest.mark.parametrize(
    "named, cause",
    [
        ("null", "needs ANTsPy, in an environment of its own"),
        (sys.executable, "No module named 'ants'"),
        ("./absent", "No such file"),
        ("./s.csv", "Permission denied"),
        ("/bin", "Permission denied"),
        ("/bin/true", "gave no answer"),
    ],
)
@pytest.mark.parametrize("extra", [[], ["--dry-run"]])
def test_the_refusal_names_the_cause_and_the_mend(named, cause, extra, capsys, tmp_path):
    assert main([*RUN, "--set", f"registration.ants_python={named}", *extra]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "`ravenry install-ants`" in line and "`make ants`" in line
    assert not (tmp_path / "out").exists()


def test_a_broken_environment_of_our_own_is_refused(program, capsys):
    program("own/python", "echo 'ImportError: no numpy' >&2; exit 1")
    assert main(RUN) == 2
    assert "ImportError: no numpy. Mend it with `ravenry install-ants`" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words",
    [
        [*RUN, "--dry-run", "--", "--sdm", "conda"],
        [*RUN, "--dry-run", "--", "--use-conda"],
        ["shape", *RUN[1:], "--dry-run"],
        ["run", "s.csv", "out", "--set", "registration.ants_python=absent", "--dry-run"],
    ],
)
def test_no_environment_is_asked_of_a_run_that_needs_none(words):
    assert main(words) == 0


def test_a_python_is_found_on_the_path_or_beside_the_settings(program, tmp_path, monkeypatch):
    python = program("lab/antspy", "echo 1.2")
    monkeypatch.setenv("PATH", f"{python.parent}{os.pathsep}{os.environ['PATH']}")
    for named in ("antspy", "./antspy"):
        settings = python.with_name("settings.yaml")
        settings.write_text(f"registration: {{engine: ants, ants_python: {named}}}")
        found = check(
            read_settings(settings) | {"input": "s.csv", "output": "out"}, dry_run=True
        ).ants
        assert (found.path, found.version) == (str(python), "1.2")


def test_a_killed_registration_says_so(program):
    with pytest.raises(AntsError, match=r"ended by a signal \(Killed"):
        run_ants(str(program("python", "kill -9 $$")), ["--anything"])
