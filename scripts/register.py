"""Register one scan to the template."""

from ravenry.pipeline.scan_job import run_stage
from ravenry.registration import stage

run_stage("register", stage.run)
