"""Write scans.tsv and volumes.tsv."""

from ravenry.steps.tables import run_tables

run_tables()
