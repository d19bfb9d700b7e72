"""A step's declaration, as the directives of its Snakemake rules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from snakemake.io import report
from snakemake.ioflags import update

from ravenry.pipeline.job import ATTEMPTS
from ravenry.steps.step import Step

if TYPE_CHECKING:
    from ravenry.pipeline.graph import Graph

# A scan's steps run their own threads. With BLAS on one, sums do not depend on the core count.
ONE_BLAS_THREAD = ("OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "MKL_NUM_THREADS=1")
BATCH = "{batch}"


@dataclass
class Rule:
    """`subject` is the pattern of wildcards that stands for a job's scan, batch or target."""

    graph: Graph
    step: Step
    name: str
    subject: str

    def __post_init__(self) -> None:
        graph, step, per_scan = self.graph, self.step, self.step.scope == "scan"
        self.log = graph.layout.log(
            "cohort" if self.subject == BATCH else step.scope, step.name, self.subject
        )
        # A scan's steps are one job on a cluster. Later ones go first, so scans finish one by one.
        self.group = "scan" if per_scan and not step.batched else None
        self.priority = list(graph.steps).index(step.name) if self.group else 0
        # Inside a cluster job a retry would get no more memory or time, so only the scheduler retries.
        self.retries = ATTEMPTS - (not per_scan) if graph.workflow.is_main_process else 0
        self.threads = min(step.threads, graph.threads(per_scan))
        self.resources = {
            "mem_mb": self._doubling(graph.setup(step.memory)),
            "runtime": self._doubling(graph.setup(step.minutes)),
            "attempt": self._by_attempt(
                "attempt-{}".format
            ),  # a number would be summed over a group
        }

    def _by_attempt(self, resource: Callable[[int], Any]) -> Any:
        """Snakemake takes long over a function in a large graph, and a dry run has one attempt."""
        if self.graph.workflow.output_settings.dryrun:
            return resource(1)
        return lambda wildcards, attempt: resource(attempt)

    def _doubling(self, first: float) -> Any:
        """Each retry gets twice as much, but the one that only records a failure."""
        return self._by_attempt(lambda attempt: int(first * 2 ** ((attempt - 1) % ATTEMPTS)))

    @property
    def outputs(self) -> dict[str, Any]:
        step, setup = self.step, self.graph.setup
        if self.subject == BATCH:
            return {"scans": setup.layout.batch(step.name, BATCH)}
        outputs = {}
        for name, files in (
            step.files(setup, self.subject) | {"record": step.record(setup, self.subject)}
        ).items():
            flagged = update(list(map(str, files)) if isinstance(files, list) else str(files))
            category = "{target}" if step.scope == "analysis" else "Cohort"
            outputs[name] = report(flagged, category=category) if name in step.shown else flagged
        return outputs

    def inputs(self, wildcards: Any) -> list[Any]:
        subject = self.subject.format(**wildcards)
        if self.subject == BATCH:
            scans = self.graph.setup.batches[int(subject)]
            return [
                file for scan in scans for file in self.graph.inputs(self.step, scan, gathers=True)
            ]
        return self.graph.inputs(self.step, subject, gathers=self.step.scope != "scan")

    def command(self, wildcards: Any, output: Any) -> str:
        """Snakemake repeats no job for a change of a parameter that takes `output`."""
        self.graph.note_demands()
        variables = ONE_BLAS_THREAD if self.step.scope == "scan" else ()
        words = self.step.name, self.subject.format(**wildcards)
        return self.graph.script("run_step.py", *words, variables=variables)


def rules_of(graph: Graph, step: Step) -> Iterator[Rule]:
    if step.scope != "scan":
        yield Rule(graph, step, step.name, "{target}" if step.scope == "analysis" else "")
        return
    # A batch cannot name its scans' files, so a second rule makes one of them on request.
    if step.batched:
        yield Rule(graph, step, step.name, BATCH)
    # All files of a rule need the same wildcards, and a session adds one.
    forms = sorted(
        {"{subject}_{session}" if "_" in scan else "{subject}" for scan in graph.setup.scans}
    )
    for form, ending in zip(forms, ("", "_session"), strict=False):
        yield Rule(graph, step, step.name + "_one" * step.batched + ending, form)
