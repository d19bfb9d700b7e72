"""Rules of the code base that no single module can keep."""

import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from ravenry.cohort.fingerprints import imported_files
from ravenry.cohort.resources import PACKAGE, SCRIPTS, WORKFLOW
from ravenry.pipeline.stages import FIT, STAGES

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


def test_the_lock_and_the_conda_environment_agree():
    lock = (WORKFLOW / "requirements.lock").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", lock, re.MULTILINE))
    project = tomllib.loads((WORKFLOW / "pyproject.toml").read_text())["project"]
    needed = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    assert needed <= set(pins) and "://" not in lock
    environment = yaml.safe_load((WORKFLOW / "envs" / "ravenry.yaml").read_text())
    in_conda = dict(line.split("==") for line in environment["dependencies"][-1]["pip"])
    assert in_conda.items() <= pins.items()
    assert {name for name in needed if not name.startswith("snakemake")} <= set(in_conda)


def test_a_model_records_every_per_scan_setting_and_knows_every_engine():
    from ravenry.learning import model
    from ravenry.registration.stage import ENGINES

    assert set(model.SCAN_SETTINGS) == {key for stage in STAGES for key in stage.settings}
    assert set(model.ENGINES) == set(ENGINES)
