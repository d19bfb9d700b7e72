"""Write report.html and its figures."""

from ravenry.pipeline.cohort_job import run_analysis
from ravenry.steps import report as stage

run_analysis("report", stage.run)
