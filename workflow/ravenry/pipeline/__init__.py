"""From the steps' declarations to a plan, Snakemake's rules and what each job does."""

import atexit
import gc

# Collecting the libraries' objects at exit would add a noticeable time to every short job.
atexit.register(gc.freeze)
