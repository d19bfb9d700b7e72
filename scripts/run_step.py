"""run_step.py OUT STEP SUBJECT THREADS ATTEMPT: one job, or a batch of them."""

import sys

from ravenry.pipeline.job import main

main(*sys.argv[1:])
