"""Snakemake's Slurm executor, mended where a run would hang or leave jobs behind."""

import asyncio
import shutil
import subprocess
import time
from functools import cache
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake.exceptions import WorkflowError
from snakemake_executor_plugin_slurm.job_status_query import query_job_status
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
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
        try:
            if not self.stopping:  # submissions wait in a queue of their own
                super().run_job(job)
        except Exception as error:  # the plugin's own handler fails for a group of jobs
            self.report_job_error(SubmittedJobInfo(job), str(error.__context__ or error))

    def report_job_error(self, job_info: Any, msg: str | None = None, **details: Any) -> None:
        """A refused first request ends the run. A retry may have grown past what a node has."""
        if refused := job_info.external_jobid is None:
            Executor.refusal = (msg or "").partition("sbatch call:")[0].strip()
        if refused and job_info.job.attempt == 1:
            self.stopping = True
            self.workflow.scheduler.executor_error_callback(WorkflowError(Executor.refusal))
        else:
            super().report_job_error(job_info, msg=msg, **details)

    async def sleep(self) -> None:
        """The pause between questions to Slurm grows to minutes, and must not delay the exit."""
        end = time.monotonic() + self.next_seconds_between_status_checks
        while self.wait and time.monotonic() < end:
            await asyncio.sleep(0.2)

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
