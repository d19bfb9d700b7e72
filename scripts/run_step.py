"""run_step.py OUT STEP THREADS ATTEMPT [SUBJECT ...]: one job, or a batch of them."""

import sys

from ravenry.pipeline.job import main

main(*sys.argv[1:])
