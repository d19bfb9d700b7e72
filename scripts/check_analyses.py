"""check_analyses.py OUT: fail if an analysis that the run asked for could not be made."""

import sys
from pathlib import Path

from ravenry.pipeline.outcome import problems
from ravenry.pipeline.specifications import read_run

sys.exit("\n".join(problems(read_run(Path(sys.argv[1])).setup)) or None)
