"""The command that `predict` prints for a model of other algorithms."""

import json
import shlex
import shutil

import numpy as np
import pytest

from ravenry.cli.arguments import parse
from ravenry.cli.running import _request
from ravenry.learning.model import Model
from ravenry.learning.refit import refit_advice
from ravenry.outputs.files import read_json, write_json

MODEL = "group/diagnosis/model.npz"


@pytest.fixture
def last_run(lab):
    """Changes what the folder says of its last run, and returns those settings."""

    def last_run(**changes):
        provenance = read_json(lab.out / "provenance.json")
        provenance["settings"] |= {"input": str(lab.table), "output": str(lab.out)} | changes
        write_json(lab.out / "provenance.json", provenance)
        return provenance["settings"]

    return last_run


def advised(path):
    program, *words = shlex.split(refit_advice(path, Model.load(path)).splitlines()[-1])
    assert program == "ravenry"
    return words


def settings_of(words):
    return _request(parse(words), {}).settings


def test_it_repeats_every_setting_of_the_run_that_made_the_model(lab, last_run):
    lab.edit_table(lambda table: table.rename(columns={"age": "-âge, in 'years'"}))
    settings = last_run(
        targets=["sex", "diagnosis"],
        covariates=["-âge, in 'years'"],
        target_kinds={"-âge, in 'years'": "regression"},
        exclude=["01"],
        keep=["sub-02"],
        seed=7,
    )
    assert settings_of(advised(lab.out / MODEL)) == settings


def test_a_later_run_of_other_people_and_settings_does_not_enter_it(lab, last_run):
    before = last_run()
    last_run(level="participant", targets=[], covariates=["age"], resolution=6, exclude=["02"])
    last_run(participant_label=["01", "02"], learning=before["learning"] | {"costs": [5.0]})
    lab.read("group/scans.tsv")[:2].to_csv(lab.out / "group/scans.tsv", sep="\t", na_rep="n/a")
    assert settings_of(advised(lab.out / MODEL)) == before | {
        "participant_label": [f"sub-{number:02}" for number in range(1, 9)],
        "target_kinds": {"diagnosis": "classification"},
        "learning": before["learning"] | {"folds": 4},
    }


def test_what_cannot_be_known_is_left_blank(lab, last_run):
    shutil.copy(lab.out / MODEL, lab.folder)
    words = advised(lab.folder / "model.npz")
    assert words[:5] == ["run", "INPUT", "OUT", "--target", "diagnosis"]
    assert "resolution=4.0" in words
    last_run(command="predict")
    assert advised(lab.out / MODEL)[:3] == ["run", "INPUT", str(lab.out)]


def test_it_also_replaces_an_old_model_in_a_current_folder(lab, last_run, finished):
    last_run()
    with np.load(lab.out / MODEL) as stored:
        arrays = dict(stored)
    about = json.loads(arrays["about"].item())
    about["algorithms"]["ravens"] = 0
    np.savez(lab.out / MODEL, **arrays | {"about": json.dumps(about)})
    said = lab.call(["predict", lab.out / MODEL, lab.table, "predicted"], status=2)
    assert not (lab.folder / "predicted").exists()
    lab.call(shlex.split(said.splitlines()[-1])[1:])
    assert lab.ran() == {
        *(f"group/{step}-diagnosis" for step in ("prediction", "metrics", "figures")),
        "group/report",
    }
    assert lab.results(MODEL) == finished.results(MODEL)
