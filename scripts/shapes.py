"""Align the cohort's shapes, and test them for every target."""

from ravenry.pipeline.cohort_job import run_analysis
from ravenry.steps import shapes as cohort_stage

run_analysis("shapes", cohort_stage.run, cohort_stage.of_another_target)
