"""Compute one scan's wavelet features and draw its QC picture."""

from ravenry.steps import features as features_stage
from ravenry.pipeline.scan_job import run_stage
from ravenry.report import qc_picture as qc_stage

run_stage("features", features_stage.run, qc_stage.run)
