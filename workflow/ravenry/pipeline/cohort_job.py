"""Running one of the cohort's steps."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ravenry.cohort.errors import InputError
from ravenry.cohort.files import read_json, write_json
from ravenry.cohort.jobs import USABLE, Record, Settings, Study, Target
from ravenry.cohort.layout import Layout
from ravenry.pipeline.attempts import Call, attempting, remove_results, write_record
from ravenry.pipeline.stages import FIT
from ravenry.pipeline.study import load_study
from ravenry.pipeline.workspace import Workspace, locked, read_record


def failed_fits(study: Study) -> dict[str, str]:
    """The reason for each usable scan whose shape fit did not finish."""
    batches = read_json(Workspace(study.layout.root).graph)["batches"]
    usable = set(study.scans.index[study.scans["status"].isin(USABLE)])
    names = (name for batch in batches for name in batch if name in usable)
    records = {name: read_record(study.layout.scan(name).record(FIT)) for name in names}
    return {name: r["reason"] for name, r in records.items() if r.get("status") == "failed"}


def _files(places: list[Path]) -> Iterator[Path]:
    for place in places:
        yield from place.rglob("*") if place.is_dir() else [place]


@contextmanager
def step(name: str, places: list[Path]) -> Iterator[Record]:
    """Surround the step whose results are the files in `places`. Yields its record, to be filled.

    A fault that the user can mend is recorded, so that the other targets and the report go on.
    """
    workspace = Workspace(Path.cwd())
    record, basis = workspace.step_record(name), read_json(workspace.study)["basis"][name]
    outcome: Record = {}
    with locked(record.with_suffix(".lock")):
        remove_results(record, workspace.root, [])
        with attempting(workspace.step_record(f"{name}.attempt"), name):
            try:
                yield outcome
            except InputError as error:
                print(error)
                outcome["problems"] = list(error.problems)
        write_record(record, outcome, basis, workspace.root, _files(places))


def _provisional(study: Study, with_fits: bool) -> Record:
    """A result that lacks a failed scan is made again, since the next run may not lack it."""
    failed = (study.scans["status"] == "failed").any() or (with_fits and failed_fits(study))
    return {"status": "provisional"} if failed else {}


def run_template(build: Callable[[Settings, Layout], None]) -> None:
    settings = read_json(Workspace(Path.cwd()).study)["settings"]
    layout = Layout(Path.cwd(), settings["template"]["name"])
    with step("template", [layout.template]):
        build({"template": settings["template"]}, layout)


def run_analysis(name: str, run: Callable[[Study], None], result: Callable[[Layout], Path]) -> None:
    study = load_study(Path.cwd(), Call.from_command_line().threads)
    with step(name, [result(study.layout)]) as outcome:
        outcome |= _provisional(study, with_fits=True)
        run(study)


def run_target(run: Callable[[Study, Target], None]) -> None:
    call = Call.from_command_line()
    study = load_study(Path.cwd(), call.threads)
    target = next(target for target in study.targets if target.folder == call.subject)
    folder = study.layout.target(target.folder)
    with step(f"{target.folder}.target", [folder]) as outcome:
        outcome |= _provisional(study, with_fits=False)
        try:
            run(study, target)
        except InputError as error:
            shutil.rmtree(folder, ignore_errors=True)
            write_json(folder / "error.json", {"problems": list(error.problems)})
            raise
