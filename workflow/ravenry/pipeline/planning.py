"""What each job's result would rest on, and so which jobs must run, and why."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import batched
from pathlib import Path

from ravenry.cohort.algorithms import algorithms_of
from ravenry.cohort.errors import InputError
from ravenry.cohort.resources import SCRIPTS
from ravenry.cohort.roster import Scan
from ravenry.cohort.settings import PATHS, TEMPLATE_FILES
from ravenry.cohort.terms import Settings, portable
from ravenry.learning.model_file import changed_algorithms
from ravenry.pipeline.checking import Request
from ravenry.pipeline.fingerprints import FileHashes, digest, source_digest
from ravenry.pipeline.stages import FIT, STAGES
from ravenry.pipeline.study import Spec, describe_study, for_target
from ravenry.pipeline.workspace import Workspace, why_outdated

type Basis = dict[str, str]
# An upgrade of these alone must not register a cohort again.
PLUMBING = ("cohort", "pipeline")
DATA_FOLDERS = {"template": ("imaging/data",), "report": ("report/page",)}
# These choose the scans and the targets, which enter the bases as such.
CHOICES = (*PATHS, "level", "participant_label", "exclude", "keep", "bids_filter", "target_kinds")
BATCH_SIZES = (8, 100)
FEWEST_BATCHES = 4


@dataclass(frozen=True)
class Job:
    """`subject` is its scan or target. `why` says why it must run, or is None if it need not."""

    rule: str
    subject: str
    basis: Basis
    why: str | None

    @property
    def name(self) -> str:
        return f"{self.subject}.{self.rule}" if self.subject else self.rule


@dataclass
class Plan:
    """`scans` has each scan's jobs by rule, and `steps` the cohort's by name."""

    request: Request
    study: Spec
    hashes: dict[Path, str]
    scans: dict[str, dict[str, Job]] = field(default_factory=dict)
    steps: dict[str, Job] = field(default_factory=dict)

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.request.root)

    @property
    def jobs(self) -> list[Job]:
        per_scan = [job for jobs in self.scans.values() for job in jobs.values()]
        return per_scan + list(self.steps.values())

    @property
    def batches(self) -> list[list[str]]:
        """The scans whose shapes are fitted, in batches that do not depend on the core count."""
        names = [name for name, jobs in self.scans.items() if FIT in jobs]
        size = min(max(math.ceil(len(names) / FEWEST_BATCHES), BATCH_SIZES[0]), BATCH_SIZES[1])
        return list(map(list, batched(names, size, strict=False)))

    @property
    def pending_batches(self) -> list[int]:
        batches = enumerate(self.batches)
        return [n for n, names in batches if any(self.scans[name][FIT].why for name in names)]


@cache
def _code(rule: str) -> str:
    skipped = () if rule == "tables" else PLUMBING
    return source_digest(SCRIPTS / f"{rule}.py", skipped, DATA_FOLDERS.get(rule, ()))


def _without(settings: Settings, *keys: str) -> Settings:
    return {key: value for key, value in settings.items() if key not in keys}


def _format(image: Path) -> str:
    """A name's ending decides how the bytes are read, so renaming can mend a file."""
    ending = re.search(r"(\.[^.]*)?(\.gz)?$", image.name, re.IGNORECASE)
    return ending[0] if ending and ending[0] != ".nii.gz" else ""


def _is_stale(model: Path) -> bool:
    """Whether `predict` would refuse this file, as it would one put back from an old backup."""
    try:
        return model.exists() and bool(changed_algorithms(model))
    except InputError:
        return True


class _Planner:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.root = plan, plan.request.root
        given = portable(plan.request.settings)
        self.layout = plan.request.layout
        self.algorithms = algorithms_of(given["registration"]["engine"])
        # A file counts by its content, wherever it lies.
        files = {key: given["template"][key] for key in TEMPLATE_FILES}
        contents = {key: file and plan.hashes[Path(file)] for key, file in files.items()}
        self.settings = _without(given, *CHOICES) | {"template": given["template"] | contents}

    def job(self, rule: str, subject: str, record: Path, after: list[Job], **parts: object) -> Job:
        basis = {name: digest(value) for name, value in parts.items()}
        basis |= {"code": _code(rule), "an earlier step": digest([job.basis for job in after])}
        why = why_outdated(record, basis, self.root)
        # The template is the same however often it is built, and so is a fit of the same labels.
        if not why and rule != FIT and any(job.why and job.rule != "template" for job in after):
            why = "an earlier step runs"
        return Job(rule, subject, basis, why)

    def step(self, rule: str, after: list[Job], subject: str = "", **parts: object) -> Job:
        name = Job(rule, subject, {}, None).name
        record = self.plan.workspace.step_record(name)
        self.plan.steps[name] = self.job(rule, subject, record, after, **parts)
        return self.plan.steps[name]

    def images(self, scan: Scan, roles: tuple[str, ...]) -> dict[str, str]:
        paths = {role: scan.inputs[role] for role in roles if role in scan.inputs}
        return {role: f"{self.plan.hashes.get(p)}{_format(p)}" for role, p in paths.items()}

    def add_images(self, scan: Scan, template: Job) -> None:
        files, previous = self.layout.scan(scan.name), template
        for stage in STAGES:
            previous = self.plan.scans[scan.name][stage.name] = self.job(
                stage.name,
                scan.name,
                files.record(stage.name),
                [previous],
                image=self.images(scan, stage.inputs),
                settings=[self.settings[key] for key in stage.settings],
                algorithm=[self.algorithms.get(name) for name in stage.algorithms],
            )

    def add_fit(self, scan: Scan) -> None:
        jobs = self.plan.scans[scan.name]
        jobs[FIT] = self.job(
            FIT,
            scan.name,
            self.layout.scan(scan.name).record(FIT),
            [jobs["measure"]] if self.plan.request.fits_from_atlas else [],
            image=self.images(scan, ("segmentation",)),
            settings=[self.plan.request.structures, self.settings["shape"]["fit_degree"]],
        )

    def add_scans(self) -> None:
        scans = self.plan.request.cohort.active
        self.plan.scans = {scan.name: {} for scan in scans}
        if self.settings["command"] != "shape":
            template = self.step("template", [], settings=self.settings["template"])
            for scan in scans:
                self.add_images(scan, template)
        for scan in scans if self.plan.request.structures else ():
            self.add_fit(scan)

    def of_rule(self, rule: str) -> list[Job]:
        return [jobs[rule] for jobs in self.plan.scans.values() if rule in jobs]

    def add_cohort(self) -> None:
        settings, study = self.settings, self.plan.study
        last = self.of_rule(FIT if settings["command"] == "shape" else STAGES[-1].name)
        tables = self.step("tables", last, cohort=[list(study["scans"].items()), study["kept"]])
        if self.plan.request.settings["level"] == "participant":
            return
        analyses = [tables]
        variables, columns = study["variables"], study["columns"]
        if settings["command"] == "predict":
            model = self.plan.hashes[Path(self.plan.request.settings["model"])]
            analyses.append(self.step("predict", [tables], model=model, variables=variables))
        for target in study["targets"] if settings["command"] == "run" else ():
            job = self.step(
                "target",
                [tables],
                target["folder"],
                variables=[target, for_target(study, target["folder"])["variables"], columns],
                settings=_without(settings, "targets", "shape"),
            )
            if not job.why and _is_stale(self.layout.target(target["folder"]).model):
                job = self.plan.steps[job.name] = replace(job, why="its model cannot be used")
            analyses.append(job)
        if self.plan.request.structures:
            tests = _without(settings["tests"], "voxelwise_permutations", "smoothing")
            job = self.step(
                "shapes",
                [tables, *self.of_rule(FIT)],
                variables=[study["targets"], variables, columns],
                settings=_without(settings, "learning", "features") | {"tests": tests},
            )
            analyses.append(job)
        self.step("report", analyses, settings=settings)


def make_plan(request: Request, hashes: FileHashes, dry_run: bool = False) -> Plan:
    """Compare what is asked with what OUT holds, and write nothing.

    A dry run does not read the images of a scan that has no results: it runs whatever they hold.
    """
    settings, workspace = request.settings, Workspace(request.root)
    scans = [
        s for s in request.cohort.active if not dry_run or workspace.scan_spec(s.name).exists()
    ]
    others = (settings["model"], *(settings["template"][key] for key in TEMPLATE_FILES))
    paths = [path for scan in scans for path in scan.inputs.values()]
    paths += [*request.cohort.roster.tables, *map(Path, filter(None, others))]
    plan = Plan(request, describe_study(settings, request.cohort), hashes.of_all(paths))
    planner = _Planner(plan)
    planner.add_scans()
    planner.add_cohort()
    return plan
