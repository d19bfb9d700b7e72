"""What the Snakefile asks: which rules there are, and what each job waits for.

Snakemake goes by dates, and the plan by content. So the inputs of a job whose result stands are
`ancient`, and a job that must run has a specification that was just written.
"""

import atexit
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient
from snakemake.settings.types import DeploymentMethod

from ravenry.cohort.errors import Busy, InputError
from ravenry.cohort.resources import WORKFLOW
from ravenry.cohort.text import home_expanded
from ravenry.outputs.provenance import DESCRIPTIONS
from ravenry.pipeline.commands import script_command
from ravenry.pipeline.rules import Rule, rules_of
from ravenry.pipeline.specifications import RUN, Run, read_run, write_run
from ravenry.steps.declarations import Steps
from ravenry.steps.step import Setup, Step

if TYPE_CHECKING:
    from ravenry.pipeline.planning import Job, Plan

LARGE_COHORT = 200
THREADS_ON_A_CLUSTER = 4
BY_COMMAND = "planned"
# The `ravenry` command puts its plan here. A module's Snakefile is read again for each `use rule`.
plans: dict[str, Plan] = {}
_started: set[int] = set()


class Graph:
    """`plan` is None inside a cluster job, which runs what it is told. Paths start with `out`."""

    def __init__(self, workflow: Any, setup: Setup, out: Path, plan: Plan | None = None) -> None:
        self.workflow, self.plan, self.layout = workflow, plan, replace(setup.layout, root=out)
        self.setup = replace(setup, layout=self.layout)
        self.steps = Steps(self.setup)
        self.conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
        self.on_cluster = (
            not workflow.is_main_process or workflow.resource_settings.nodes is not None
        )
        targets = "|".join(map(re.escape, setup.targets)) or "none"
        self.wildcards = {
            "subject": "sub-[^/_.]+",
            "session": "ses-[^/_.]+",
            "batch": r"\d+",
            "target": targets,
        }
        self._by_command = plan is plans.get(BY_COMMAND)
        self._demanded: list[str] | None = None

    def rules(self) -> Iterator[Rule]:
        return (rule for step in self.steps.values() for rule in rules_of(self, step))

    def threads(self, per_scan: bool) -> int:
        """Scans side by side use cores best, so one gets only those that would be idle.

        On a cluster, a small cohort's analysis is done sooner than a wider job would start.
        """
        if self.on_cluster or not self.plan:
            return 1 if per_scan or self.setup.size < LARGE_COHORT else THREADS_ON_A_CLUSTER
        scans = {
            job.subject
            for job in self.plan.pending
            if job.step.scope == "scan" and not job.step.batched
        }
        return max((self.workflow.resource_settings.cores or 1) // max(len(scans) * per_scan, 1), 1)

    def script(self, name: str, *words: str, variables: tuple[str, ...] = ()) -> str:
        return script_command(self.layout.root, self.conda, name, words, variables)

    @cached_property
    def forced(self) -> bool:
        chosen = self.workflow.dag_settings
        return bool(chosen.forceall or chosen.forcerun or chosen.forcetargets)

    @cached_property
    def executes(self) -> bool:
        """Whether jobs will run. Snakemake knows only after it has read the Snakefile."""
        plan, workflow = self.plan, self.workflow
        if not plan or workflow.execution_settings is None or workflow.output_settings.dryrun:
            return False
        if not self._by_command and id(plan) not in _started:
            from ravenry.pipeline.outcome import finish_and_tell
            from ravenry.pipeline.staging import start

            start(plan)
            _started.add(id(plan))
            atexit.register(finish_and_tell, plan)
        write_run(plan.request.root, Run(self.setup, self.forced))
        return True

    def note_demands(self) -> None:
        """Tell the jobs which files the user waits for, on the command line or in their own rules."""
        if self.plan and self.executes and self._demanded is None:
            dag, out = self.workflow.dag, self.layout.root
            theirs = (
                job
                for job in dag.jobs
                if not Path(str(job.rule.snakefile)).is_relative_to(WORKFLOW / "rules")
                and Path(str(job.rule.snakefile)) != WORKFLOW / "Snakefile"
            )
            files = map(Path, {*dag.targetfiles, *(file for job in theirs for file in job.input)})
            self._demanded = sorted(str(f.relative_to(out)) for f in files if f.is_relative_to(out))
            write_run(self.plan.request.root, Run(self.setup, self.forced, self._demanded))

    @cached_property
    def _reasons(self) -> Path:
        folder = TemporaryDirectory(prefix="ravenry-")
        atexit.register(folder.cleanup)
        return Path(folder.name)

    def _job(self, step: Step, subject: str) -> Job:
        if not self.plan:
            raise WorkflowError("Give a study, as in: --config input=scans.tsv output=results")
        if subject not in self.plan.jobs[step.name]:
            raise WorkflowError(f"{subject} is not among the scans to process.")
        return self.plan.jobs[step.name][subject]

    def _waits(self, job: Job) -> bool:
        """Whether the job has yet to run. `ravenry` makes several passes over one plan."""
        record = job.step.record(self.setup, job.subject)
        specification = self.layout.specification(job.step.scope, job.subject)
        if not (job.why and self.executes and record.exists()):
            return bool(job.why)
        return record.stat().st_mtime <= specification.stat().st_mtime

    @cached_property
    def _batch_of(self) -> dict[str, str]:
        return {scan: str(n) for n, scans in enumerate(self.setup.batches) for scan in scans}

    def _made_by(self, job: Job, name: str = "", gathered: bool = False) -> list[Path]:
        """The files of an earlier job to wait for. One that is done has only those that it made."""
        step, subject = job.step, job.subject
        # Snakemake spends milliseconds on each job that it is shown, done or not.
        hidden = gathered and step.scope == "scan" and self.setup.size >= LARGE_COHORT
        if hidden and not (self.forced or self.workflow.dag_settings.batch or self._waits(job)):
            return []
        if step.batched and gathered:
            files = [self.layout.batch(step.name, self._batch_of[subject])]
        else:
            files = [*step.paths(self.setup, subject, name), step.record(self.setup, subject)]
        return [
            file
            for file in files
            if job.why or (self.forced and step.batched and gathered) or file.exists()
        ]

    def inputs(self, step: Step, subject: str, gathers: bool) -> list[Any]:
        """What a job reads. `gathers` is whether it is for many scans."""
        if (
            not self.workflow.is_main_process
        ):  # only the order within a scan's group is left to find
            before = () if gathers else self.steps.before(step, subject)
            return [str(other.record(self.setup, whose)) for other, whose in before]
        job, specification = (
            self._job(step, subject),
            self.layout.specification(step.scope, subject),
        )
        assert self.plan
        if not self.executes and job.why:  # a view writes nothing into OUT
            (specification := self._reasons / job.why).touch()
        read = (
            (self._job(other, whose), name)
            for other, whose, name in self.steps.read_by(step, subject)
        )
        files = [file for other, name in read for file in self._made_by(other, name, gathers)]
        files = [
            str(file) for file in dict.fromkeys(files) if job.why or self.forced or file.exists()
        ]
        # A node that cannot see an image must fail its own scan, and not the run.
        images = [] if self.on_cluster else self.plan.request.readable_images(subject, step.images)
        fixed = [*(image for image in images if "{" not in image)]
        ants = self.plan.request.ants
        if "ants" in step.sources and ants and not ants.path and (job.why or self.forced):
            fixed.append(str(self.layout.ants_python))
        if job.why:
            return [str(specification), *files, *ancient(fixed)]
        fixed += [str(specification)] if specification.exists() else []
        return [*(files if self.forced else ancient(files)), *ancient(fixed)]

    def analyses(self, wildcards: Any = None) -> list[str]:
        jobs = self.plan.pending if self.plan else ()
        return [
            str(j.step.record(self.setup, j.subject))
            for j in jobs
            if j.step.scope in ("cohort", "analysis")
        ]

    def everything(self, wildcards: Any) -> list[str]:
        self._job(self.steps["tables"], "")
        assert self.plan
        jobs = [job for jobs in self.plan.jobs.values() for job in jobs.values()]
        files = [file for job in jobs for file in self._made_by(job, gathered=True)]
        if self.setup.size < LARGE_COHORT:  # so that --summary lists a finished batch's files
            files += [
                f
                for job in jobs
                if job.step.batched and not (job.why or self.forced)
                for f in self._made_by(job)
            ]
        if self.executes and not self._by_command and self.analyses():
            files.append(self.layout.checked)
        return list(map(str, dict.fromkeys(files)))

    @cached_property
    def other_files(self) -> dict[str, tuple[Step, str] | None]:
        """The pattern of each file that no rule names, and the job that makes it, if any does."""
        makers = [
            (step, subject)
            for step in self.steps.values()
            if step.scope != "scan"
            for subject in step.subjects(self.setup)
        ]
        found = {
            path: (step, subject)
            for step, subject in makers
            for path in step.more_files(self.setup, subject)
        }
        at_start = dict.fromkeys(
            [self.layout.provenance, *(self.layout.root / name for name in DESCRIPTIONS)]
        )
        return {
            re.escape(str(path.relative_to(self.layout.root))).replace(r"\*", "[^/]*"): job
            for path, job in (found | at_start).items()
        }

    def maker_of(self, wildcards: Any) -> list[Any]:
        maker = next(
            job
            for pattern, job in self.other_files.items()
            if re.fullmatch(pattern, wildcards.file)
        )
        if not (self.executes, maker)[1]:
            return []
        record = str(maker[0].record(self.setup, maker[1]))
        return [record if self._job(*maker).why else ancient(record)]


def open_graph(config: dict[str, Any], workflow: Any) -> Graph:
    """Plain Snakemake plans here. The `ravenry` command and a cluster job's parent have planned."""
    out = home_expanded(str(config.get("output") or "results"))
    if "{" in str(out) and "{" in str(out := Path(os.path.relpath(out))):
        raise WorkflowError(f"Snakemake would take the braces in {out} for a wildcard.")
    if not workflow.is_main_process and (out / RUN).exists():
        return Graph(workflow, read_run(out).setup, out)

    from ravenry.pipeline import slurm
    from ravenry.pipeline.checking import check, example_setup
    from ravenry.pipeline.planning import make_plan
    from ravenry.pipeline.staging import claim

    if not workflow.is_main_process or not (config.get("input") or config.get("output")):
        return Graph(workflow, example_setup(), out)  # enough for --lint and --list-rules
    slurm.install()
    name = BY_COMMAND if BY_COMMAND in plans else json.dumps(config, default=str)
    if name not in plans:
        conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
        dry_run = workflow.output_settings.dryrun
        try:
            request = check(config, conda, dry_run)
            if not dry_run:
                atexit.register(claim(request.root).close)
            plans[name] = make_plan(request, dry_run)
        except (InputError, Busy) as error:
            raise WorkflowError(str(error)) from None
        for note in request.cohort.roster.notes:
            print(note, file=sys.stderr)
    return Graph(workflow, plans[name].steps.setup, out, plans[name])
