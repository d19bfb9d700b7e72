"""A command from start to end: check, plan, run Snakemake, and say how it went."""

import os
import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from ravenry.cohort.cohort import collecting
from ravenry.cohort.errors import InputError
from ravenry.cohort.settings import merged, parse_assignment, read_settings
from ravenry.cohort.terms import Settings
from ravenry.outputs.layout import LOCK
from ravenry.pipeline.checking import Request, check
from ravenry.pipeline.planning import make_plan
from ravenry.pipeline.staging import claim, finish, start

SLOW_TO_HASH = 500
OPTIONS = (
    *("command", "model", "input", "output", "level"),
    *("targets", "covariates", "site", "participants", "participant_label"),
)


def _request(options: Namespace, base: Settings) -> Request:
    """Options win over --set, which wins over --config."""
    problems: list[str] = []
    layers = []
    if options.config:
        with collecting(problems):
            layers.append(read_settings(Path(options.config)))
    for assignment in options.set:
        with collecting(problems):
            layers.append(parse_assignment(assignment))
    given = {key: value for key in OPTIONS if (value := getattr(options, key, None)) is not None}
    conda = False
    if options.snakemake:  # a plain dry run does without Snakemake's slow import
        from ravenry.cli.scheduler import uses_conda

        with collecting(problems):
            conda = uses_conda(options.snakemake)
    with collecting(problems):
        request = check(merged(base, *layers, given), conda, options.dry_run or bool(problems))
    if problems:
        raise InputError(*problems)
    return request


def _preview(request: Request, cores: int) -> int:
    from ravenry.cli.preview import describe_plan

    with ExitStack() as stack:
        if (request.root / LOCK).exists():
            stack.enter_context(claim(request.root))
        print(*describe_plan(make_plan(request, dry_run=True), cores), sep="\n")
    return 0


def run_command(options: Namespace) -> int:
    # On a cluster's node, this counts the cores that were granted rather than all that it has.
    cores = options.cores or os.process_cpu_count() or 1
    base: Settings = {}
    if options.command == "demo":
        from ravenry.cli.demo import prepare_demo

        base = prepare_demo(Path(options.output).absolute(), cores)
        options.command = "run"
    request = _request(options, base)
    for note in request.cohort.roster.notes:
        print(f"note: {note}")
    if options.dry_run:
        return _preview(request, cores)

    from ravenry.cli.closing import close, explain_stop
    from ravenry.cli.scheduler import Scheduler

    scheduler = Scheduler(request.layout, cores, options.snakemake)
    with claim(request.root):
        if len(request.cohort.active) >= SLOW_TO_HASH:
            print("Looking for changes. New images are read once for that.", file=sys.stderr)
        plan = make_plan(request, scheduler.only_looks)
        if scheduler.only_looks:
            return 0 if scheduler.run(plan) else 1
        start(plan)
        try:
            succeeded = scheduler.run(plan)
        finally:
            finish(plan)
        if scheduler.interrupted:
            raise KeyboardInterrupt
        if not succeeded:
            explain_stop(plan, scheduler.log)
        return close(plan, bool(options.snakemake)) if succeeded else 1
