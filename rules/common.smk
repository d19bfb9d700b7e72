"""What all rules share. Their outputs are stamps: see ravenry.pipeline.workspace."""

import os

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from ravenry.pipeline.attempts import ATTEMPTS
from ravenry.pipeline.graph import (
    ONE_BLAS_THREAD,
    ants_environment,
    open_graph,
    say_what_is_missing,
    script_prefix,
    stamp,
    to_wait_for,
)
from ravenry.pipeline.workspace import ANTS_PYTHON

min_version("9.27")

CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
OUT, GRAPH = open_graph(config, workflow, CONDA)


workdir: OUT


os.chdir(OUT)  # also under --directory, where Snakemake ignores the line above

SIZE = GRAPH.size
if CONDA:
    # Or pip would skip a library that the user has in ~/.local, where jobs do not look.
    os.environ["PIP_IGNORE_INSTALLED"] = "1"
SCRIPT = script_prefix(OUT, CONDA)
SCAN_SCRIPT = script_prefix(OUT, CONDA, *ONE_BLAS_THREAD)
# Inside a cluster job a retry would get no more memory or time, so only the scheduler retries.
SCAN_RETRIES = ATTEMPTS if workflow.is_main_process else 0
COHORT_RETRIES = ATTEMPTS - 1 if workflow.is_main_process else 0
ON_CLUSTER = not workflow.is_main_process or workflow.resource_settings.nodes is not None
SCAN_THREADS, ANALYSIS_THREADS = GRAPH.threads(workflow.resource_settings.cores or 1, ON_CLUSTER)


wildcard_constraints:
    scan="[^./]+",
    target="[^./]+",
    batch=r"\d+",


onsuccess:
    say_what_is_missing(config, OUT)


def by_attempt(resource):
    """Snakemake takes long over a function in a large graph, and a dry run has one attempt."""
    if workflow.output_settings.dryrun:
        return resource(1)
    return lambda wildcards, attempt: resource(attempt)


def doubling(first):
    """A resource that doubles with each attempt. Recording a failure needs only the first's."""
    return by_attempt(lambda attempt: int(first * 2 ** ((attempt - 1) % ATTEMPTS)))


# As text, or Snakemake would add it up over a group.
ATTEMPT = by_attempt("attempt-{}".format)
