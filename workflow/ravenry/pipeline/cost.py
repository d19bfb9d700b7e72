"""The CPU time and memory that a job has used, for its log."""

import resource
import sys
from pathlib import Path


def cost_so_far() -> tuple[float, float]:
    """This process's CPU seconds and peak megabytes."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / 2**20
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's peak
        status = Path("/proc/self/status").read_text()
        megabytes = int(status.partition("VmHWM:")[2].split()[0]) / 2**10
    return usage.ru_utime + usage.ru_stime, megabytes


def cost_with_children() -> tuple[float, float]:
    """As `cost_so_far`, with any process that the job started, such as ANTsPy's."""
    seconds, megabytes = cost_so_far()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    largest = children.ru_maxrss / (2**10 if sys.platform == "linux" else 2**20)
    # A child's figure starts from this process's peak, so only a higher one is its own.
    megabytes += largest if largest > megabytes else 0
    return seconds + children.ru_utime + children.ru_stime, megabytes
