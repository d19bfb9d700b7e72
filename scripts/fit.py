"""Fit SPHARM surfaces to a batch of scans' structures."""

from ravenry.pipeline.fit_job import run_batch
from ravenry.steps import fit as fit_stage

run_batch(fit_stage.run)
