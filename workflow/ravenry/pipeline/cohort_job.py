"""Running one of the cohort's steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ravenry.cohort.errors import InputError
from ravenry.cohort.terms import USABLE, Settings, Target
from ravenry.outputs.files import read_json, watching, write_json
from ravenry.outputs.jobs import Record, Study
from ravenry.outputs.layout import Layout
from ravenry.pipeline.attempts import Call, attempting, write_record
from ravenry.pipeline.journal import Journal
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


@contextmanager
def step(
    name: str, problems_file: Path | None = None, stays: Callable[[Path], bool] | None = None
) -> Iterator[Record]:
    """Surround a step, whose results are the files that it writes. Yields its record, to be filled.

    A fault that the user can mend is recorded, so that the other targets and the report go on.
    `stays` tells the earlier results that this run is not asked about.
    """
    workspace = Workspace(Path.cwd())
    record, basis = workspace.step_record(name), read_json(workspace.study)["basis"][name]
    journal = Journal(record.with_suffix(".written"), workspace.root)
    outcome: Record = {}
    with locked(record.with_suffix(".lock")):
        spared = set(filter(stays, journal.files)) if stays else set()
        record.unlink(missing_ok=True)
        journal.remove_files(spared)
        with attempting(workspace.step_record(f"{name}.attempt"), name), watching(journal.add):
            try:
                yield outcome
            except InputError as error:
                print(error)
                outcome["problems"] = list(error.problems)
                journal.remove_files(spared)
                if problems_file:
                    write_json(problems_file, {"problems": outcome["problems"]})
        write_record(record, outcome, basis, workspace.root, journal.files - spared)


def _provisional(study: Study, with_fits: bool) -> Record:
    """A result that lacks a failed scan is made again, since the next run may not lack it."""
    failed = (study.scans["status"] == "failed").any() or (with_fits and failed_fits(study))
    return {"status": "provisional"} if failed else {}


def run_template(build: Callable[[Settings, Layout], None]) -> None:
    settings = read_json(Workspace(Path.cwd()).study)["settings"]
    layout = Layout(Path.cwd(), settings["template"]["name"])
    with step("template"):
        build({"template": settings["template"]}, layout)


def run_analysis(
    name: str, run: Callable[[Study], None], stays: Callable[[Study, Path], bool] | None = None
) -> None:
    study = load_study(Path.cwd(), Call.from_command_line().threads)
    with step(name, stays=stays and partial(stays, study)) as outcome:
        outcome |= _provisional(study, with_fits=True)
        run(study)


def run_target(run: Callable[[Study, Target], None]) -> None:
    call = Call.from_command_line()
    study = load_study(Path.cwd(), call.threads, call.subject)
    (target,) = study.targets
    problems_file = study.layout.target(target.folder).folder / "error.json"
    with step(f"{target.folder}.target", problems_file) as outcome:
        outcome |= _provisional(study, with_fits=False)
        run(study, target)
