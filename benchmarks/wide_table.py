"""What a dry run costs with a table as wide as a biobank's export.

python -m benchmarks.wide_table [--rows 10000] [--columns 3700]
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.scheduling import cost

from ravenry.cohort.resources import WORKFLOW

KINDS_OF_ROW = 500


def write_table(path: Path, rows: int, columns: int) -> None:
    """Measurements, codes and words in turn, with a fifth of the cells empty and all quoted."""
    rng = np.random.default_rng(0)
    cells = rng.normal(5000, 1000, (KINDS_OF_ROW, columns)).round(2).astype(str)
    cells[:, 1::3] = rng.integers(5, size=cells[:, 1::3].shape)
    cells[:, 2::3] = rng.choice(["Yes", "No", "Sometimes"], cells[:, 2::3].shape)
    cells[rng.random(cells.shape) < 0.2] = ""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        fields = (f"{number}-2.0" for number in range(columns))
        writer.writerow(["participant_id", "t1w", "group", "age", *fields])
        for number in range(rows):
            (path.parent / f"{number}.nii").touch()
            own = [number, f"{number}.nii", "ab"[number % 2], round(rng.uniform(45, 80), 1)]
            writer.writerow([*own, *cells[number % KINDS_OF_ROW].tolist()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--columns", type=int, default=3700)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table, out = Path(folder, "scans.csv"), Path(folder, "out")
        write_table(table, options.rows, options.columns)
        words = ("--target", "group", "--covariate", "age", "--dry-run")
        seconds, megabytes = cost(WORKFLOW, "ravenry", "run", table, out, *words)
        size = table.stat().st_size / 1e6
    print(f"A table of {size:.0f} MB: {seconds:.1f} CPU seconds and {megabytes:.0f} MB.")


if __name__ == "__main__":
    main()
