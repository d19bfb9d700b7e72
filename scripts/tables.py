"""Write scans.tsv and volumes.tsv."""

from ravenry.pipeline.tables import run_tables

run_tables()
