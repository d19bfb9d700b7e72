"""Planning a run, and what each Snakemake job does around its stage."""

import atexit
import gc

# Every command and job comes through here. None needs its libraries taken apart before it exits.
atexit.register(gc.freeze)
