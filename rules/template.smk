"""The template and its atlas, once for the cohort."""


rule template:
    output:
        touch(stamp("template")),
    log:
        "logs/group/template.log",
    conda:
        "../envs/ravenry.yaml"
    retries: COHORT_RETRIES
    threads: 1
    resources:
        mem_mb=doubling(1500),
        runtime=doubling(10),
        attempt=ATTEMPT,
    shell:
        "{SCRIPT}template.py {threads} {resources.attempt} > {log:q} 2>&1"
