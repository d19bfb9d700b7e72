"""What a dry run says: which jobs would run, why, and roughly at what cost."""

from collections import defaultdict

from ravenry.cli.progress import duration
from ravenry.cohort.terms import Settings
from ravenry.cohort.wording import counted, listing
from ravenry.pipeline.planning import Job, Plan

# CPU seconds and megabytes of a per-scan job: a fixed part, and one at 1 mm that follows the
# number of voxels in the template's grid.
SCAN_SECONDS = {
    "anatomy": (2.7, 0.8),
    "register": (2.8, 2.5),
    "measure": (1.4, 2.0),
    "features": (0.4, 0.4),
    "fit": (0.3, 0.0),
}
ANTS_SECONDS = (10.0, 280.0)
SCAN_MEGABYTES = {"anatomy": (1, 5), "register": (14, 2), "measure": (1, 12), "features": (4, 0)}
# CPU seconds of a cohort step: a fixed part, and one for each scan.
STEP_SECONDS: dict[str, tuple[float, float]] = {
    "template": (3, 0),
    "tables": (1, 0.002),
    "target": (10, 0.25),
    "shapes": (5, 0.1),
    "predict": (2, 0.05),
    "report": (6, 0.01),
}
# Of each repeat or permutation of a target's folds: fixed, for each scan, and for each pair.
ROUND_SECONDS = (0.2, 0.004, 2.2e-5)


def _rounds_seconds(scans: int, learning: Settings) -> float:
    each = sum(seconds * scans**power for power, seconds in enumerate(ROUND_SECONDS))
    return (learning["repeats"] + learning["permutations"]) * each


def _cost(job: Job, plan: Plan) -> tuple[float, float]:
    settings = plan.request.settings
    if job.rule in STEP_SECONDS:
        fixed, each = STEP_SECONDS[job.rule]
        if job.rule == "target":
            fixed += _rounds_seconds(len(plan.scans), settings["learning"])
        return fixed + each * len(plan.scans), 0
    by_ants = job.rule == "register" and settings["registration"]["engine"] == "ants"
    seconds = ANTS_SECONDS if by_ants else SCAN_SECONDS[job.rule]
    megabytes = SCAN_MEGABYTES.get(job.rule, (0.5, 0))
    voxels = settings["resolution"] ** -3
    return seconds[0] + seconds[1] * voxels, megabytes[0] + megabytes[1] * voxels


def describe_plan(plan: Plan, cores: int) -> list[str]:
    jobs = sorted((job for job in plan.jobs if job.why), key=lambda job: job.rule != "template")
    if not jobs:
        return [f"Nothing to do: all results for {counted(len(plan.scans), 'scan')} are current."]
    subjects = defaultdict(list)
    for job in jobs:
        subjects[job.rule, job.why].append(job.subject)
    lines = [f"For {counted(len(plan.scans), 'scan')}, these would run:"]
    for (rule, why), names in subjects.items():
        whose = f" ({listing(names, 3)})" if any(names) else ""
        lines.append(f"  {rule:<9}{len(names):>6,}  {why}{whose}")
    seconds, megabytes = map(sum, zip(*(_cost(job, plan) for job in jobs), strict=True))
    disk = f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{max(megabytes, 1):.0f} MB"
    lines.append(
        f"Roughly {duration(seconds)} of CPU time ({duration(seconds / cores)} on "
        f"{counted(cores, 'core')}) and {disk} of disk."
    )
    return lines
