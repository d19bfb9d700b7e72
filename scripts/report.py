"""Write report.html and its figures."""

from ravenry.pipeline.cohort_job import run_analysis
from ravenry.report import stage

run_analysis("report", stage.run)
