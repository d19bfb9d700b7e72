"""Apply a saved model to the cohort."""

from ravenry.steps import predict as predict_stage
from ravenry.pipeline.cohort_job import run_analysis

run_analysis("predict", predict_stage.run)
