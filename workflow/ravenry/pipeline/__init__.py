"""Planning a run, and what each Snakemake job does around its stage."""
