"""Register one scan to the template."""

from ravenry.pipeline.scan_job import run_stage
from ravenry.steps import register as stage

run_stage("register", stage.run)
