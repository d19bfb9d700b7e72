"""Rules of the code base that no single module can keep."""

import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from ravenry.cohort.algorithms import ALGORITHM_VERSIONS, ENGINES
from ravenry.cohort.resources import PACKAGE, SCRIPTS, WORKFLOW
from ravenry.cohort.schema import Registration
from ravenry.pipeline.fingerprints import imported_files
from ravenry.pipeline.stages import FIT, STAGES

PROJECT = tomllib.loads((WORKFLOW / "pyproject.toml").read_text())["project"]
ORDER = [
    *("cohort", "imaging", "registration", "anatomy", "inference"),
    *("learning", "shape", "report", "pipeline", "cli"),
]


def test_a_package_imports_only_those_before_it():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(ORDER)
    upwards = [
        f"{source.relative_to(PACKAGE)} imports {imported.relative_to(PACKAGE)}"
        for source in PACKAGE.glob("*/*.py")
        for imported in imported_files(source)
        if ORDER.index(imported.parent.name) > ORDER.index(source.parent.name)
    ]
    assert not upwards


@pytest.mark.parametrize("name", [*(stage.name for stage in STAGES), FIT])
def test_a_per_scan_job_loads_nothing_of_the_planner(name):
    imports = re.findall(r"^from .*", (SCRIPTS / f"{name}.py").read_text(), re.MULTILINE)
    code = "\n".join([*imports, "import sys; print(*sys.modules)"])
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pydantic", "snakemake", "sklearn", "matplotlib"}.intersection(loaded)


def pins_of(lock):
    text = (WORKFLOW / lock).read_text()
    assert "://" not in text
    return set(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))


def conda_pins_of(name):
    environment = yaml.safe_load((WORKFLOW / "envs" / name).read_text())
    return dict(line.split("==") for line in environment["dependencies"][-1]["pip"])


def test_the_locks_and_the_conda_environments_agree():
    pins, in_conda = pins_of("requirements.lock"), conda_pins_of("ravenry.yaml")
    needed = {Requirement(line).name for line in PROJECT["dependencies"]}
    assert needed <= set(dict(pins))
    assert in_conda.items() <= pins
    assert {name for name in needed if not name.startswith(("snakemake", "uv"))} <= set(in_conda)
    assert "antspyx" in conda_pins_of("ants.yaml")
    assert conda_pins_of("ants.yaml").items() <= pins_of("envs/ants.lock")


def test_every_lower_bound_is_a_version_that_the_tests_run():
    pins = {(name, Version(version)) for name, version in pins_of("requirements.lock")}
    for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]:
        needed = Requirement(line)
        (lowest,) = (part.version for part in needed.specifier if part.operator == ">=")
        assert (needed.name, Version(lowest)) in pins


def test_a_model_records_every_per_scan_setting_and_knows_every_engine():
    from ravenry.learning import model

    assert set(model.SCAN_SETTINGS) == {key for stage in STAGES for key in stage.settings}
    assert list(ENGINES) == Registration.model_json_schema()["properties"]["engine"]["enum"]
    assert {name for stage in STAGES for name in stage.algorithms} == set(ALGORITHM_VERSIONS)
