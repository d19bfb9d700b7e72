"""What all rules share. Their outputs are stamps: see ravenry.pipeline.workspace."""

import os

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from ravenry.pipeline.attempts import ATTEMPTS
from ravenry.pipeline.graph import ONE_BLAS_THREAD, open_graph, script_prefix, stamp

min_version("9.27")

OUT, GRAPH = open_graph(config, workflow)


workdir: OUT


os.chdir(OUT)  # also under --directory, where Snakemake ignores the line above

SIZE = len(GRAPH.scans) or sum(map(len, GRAPH.batches))
CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
SCRIPT = script_prefix(OUT, CONDA)
SCAN_SCRIPT = script_prefix(OUT, CONDA, *ONE_BLAS_THREAD)
# Inside a cluster job a retry would get no more memory or time, so only the scheduler retries.
SCAN_RETRIES = ATTEMPTS if workflow.is_main_process else 0
COHORT_RETRIES = ATTEMPTS - 1 if workflow.is_main_process else 0


wildcard_constraints:
    scan="[^./]+",
    target="[^./]+",
    batch=r"\d+",


def doubling(first):
    """A resource that doubles with each attempt. Recording a failure needs only the first's."""
    return lambda wildcards, attempt: int(first * 2 ** ((attempt - 1) % ATTEMPTS))


def attempt_number(wildcards, attempt):
    return f"attempt-{attempt}"  # as text, or Snakemake would add it up over a group


def scan_threads(wildcards):
    local = workflow.is_main_process and workflow.local_exec
    return GRAPH.scan_threads(workflow.cores) if local else 1
