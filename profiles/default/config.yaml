# Snakemake reads this whenever it runs this Snakefile.
scheduler: greedy
# Ravenry's records say what is out of date, by content.
rerun-triggers: mtime
max-checksum-file-size: 0
# A job replaces its files only once all are complete, so a failed or killed one leaves none to remove.
keep-incomplete: true
ignore-incomplete: true
# Ravenry locks OUT itself, with a lock that ends with its process.
nolock: true
