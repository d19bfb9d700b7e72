"""What a dry run says: which jobs would run, why, and roughly at what cost."""

from collections import defaultdict

from ravenry.cli.progress import duration
from ravenry.cohort.groups import describe_groups
from ravenry.cohort.wording import counted, listing
from ravenry.pipeline.planning import Plan


def describe_plan(plan: Plan, cores: int) -> list[str]:
    setup = plan.steps.setup
    scans = counted(setup.size, "scan")
    lines = list(describe_groups(plan.request.cohort, setup.settings["tests"]["session"]))
    if not plan.pending:
        return [*lines, f"Nothing to do: all results for {scans} are current."]
    subjects = defaultdict(list)
    for job in plan.pending:
        subjects[job.step, job.why].append(job.subject)
    lines.append(f"For {scans}, these would run:")
    seconds = megabytes = 0.0
    for (step, why), names in subjects.items():
        whose = f" ({listing(names, 3)})" if any(names) else ""
        lines.append(
            f"  {step.name:<8} {len(names):>{max(14 - max(len(step.name), 8), 1)},}  {why}{whose}"
        )
        seconds += len(names) * setup(step.seconds)
        megabytes += len(names) * setup(step.megabytes)
    disk = f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{max(megabytes, 1):.0f} MB"
    lines.append(
        f"Roughly {duration(seconds)} of CPU time ({duration(seconds / cores)} on "
        f"{counted(cores, 'core')}) and {disk} of disk."
    )
    return lines
