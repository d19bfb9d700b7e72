# snakemake --cores 4 --config input=scans.tsv output=results targets=[group]

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
CHECKOUT = Path(workflow.snakefile).parent
# A checkout runs without being installed.
sys.path.insert(0, str(CHECKOUT / "workflow"))

from ravenry.pipeline.commands import script_command
from ravenry.pipeline.graph import open_graph, uses_conda
from ravenry.pipeline.rules import OtherFiles, rules_of


configfile: CHECKOUT / "config.yaml"


GRAPH = open_graph(config, workflow)


rule all:
    input:
        GRAPH.everything,


include: "rules/steps.smk"
include: "rules/ants.smk"
include: "rules/common.smk"
