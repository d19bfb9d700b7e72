"""Snakemake's Slurm executor, mended where a run would hang or leave jobs behind."""

import shutil
import subprocess
from functools import cache
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake.exceptions import WorkflowError
from snakemake_executor_plugin_slurm.job_status_query import query_job_status
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry


async def _plain_states(command: str, logger: Any) -> tuple[dict[str, str] | None, float | None]:
    """sacct says `CANCELLED by 1000`, which the plugin would take for a job that still runs."""
    states, seconds = await query_job_status(command, logger)
    return states and {job: state.partition(" ")[0] for job, state in states.items()}, seconds


@cache
def _has_accounting() -> bool:
    sacct = shutil.which("sacct")
    return bool(sacct) and not subprocess.run(["sacct", "-nX"], capture_output=True).returncode


class Executor(plugin.Executor):
    """`refusal` is what Slurm said when it would not take a job."""

    refusal: str | None = None
    stopping = False

    def get_status_command(self) -> str:
        # Without accounting, sacct would be asked about the jobs for ever.
        return super().get_status_command() if _has_accounting() else "squeue"

    def run_job(self, job: Any) -> None:
        if not self.stopping:  # submissions wait in a queue of their own
            super().run_job(job)

    def report_job_error(self, job_info: Any, msg: str | None = None, **details: Any) -> None:
        """A refused first request ends the run. A retry may have grown past what a node has."""
        if job_info.external_jobid is None and job_info.job.attempt == 1:
            self.stopping = True
            Executor.refusal = Executor.refusal or (msg or "").partition("sbatch call:")[0].strip()
            self.workflow.scheduler.executor_error_callback(WorkflowError(Executor.refusal))
        else:
            super().report_job_error(job_info, msg=msg, **details)

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        self.stopping = True
        self._cancel_by_name()
        super().cancel_jobs(active_jobs)

    def shutdown(self) -> None:
        super().shutdown()
        if self.stopping:
            self._cancel_by_name()

    def _cancel_by_name(self) -> None:
        """The plugin's list lacks the jobs that it is submitting or asking about just now."""
        subprocess.run(["scancel", "--name", self.run_uuid], capture_output=True)


def install() -> None:
    plugin.query_job_status = _plain_states
    ExecutorPluginRegistry().get_plugin("slurm").executor = Executor
