"""Fit SPHARM surfaces to a batch of scans' structures."""

from ravenry.pipeline.fit_job import run_batch
from ravenry.shape import fit_stage

run_batch(fit_stage.run)
