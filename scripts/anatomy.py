"""Find one scan's brain, correct its shading and segment its tissues."""

from ravenry.steps import anatomy as segment_stage
from ravenry.pipeline.scan_job import run_stage

run_stage("anatomy", segment_stage.run)
