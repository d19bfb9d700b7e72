"""snakemake --cores 4 --config input=scans.tsv output=results targets=[group]"""

import sys
from pathlib import Path

# A checkout runs without being installed.
sys.path.insert(0, str(Path(workflow.basedir, "workflow")))


configfile: Path(workflow.basedir, "config.yaml")


include: "rules/common.smk"
include: "rules/template.smk"
include: "rules/ants.smk"
include: "rules/scans.smk"
include: "rules/shapes.smk"
include: "rules/cohort.smk"


rule all:
    default_target: True
    input:
        GRAPH.everything,
