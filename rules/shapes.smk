"""Shapes: fitted in batches of scans, then compared across the cohort."""


rule fit:
    input:
        lambda wildcards: to_wait_for(GRAPH.labels_of(wildcards.batch), OUT, GRAPH, workflow),
    output:
        touch(stamp("{batch}.fit")),
    log:
        "logs/group/fit-{batch}.log",
    conda:
        "../envs/ravenry.yaml"
    retries: SCAN_RETRIES
    threads: 1
    resources:
        mem_mb=doubling(1500),
        runtime=doubling(30),
        attempt=ATTEMPT,
    shell:
        "{SCAN_SCRIPT}fit.py {threads} {resources.attempt} {wildcards.batch:q} > {log:q} 2>&1"


rule shapes:
    input:
        stamp("tables"),
        GRAPH.fits,
    output:
        touch(stamp("shapes")),
    log:
        "logs/group/shapes.log",
    conda:
        "../envs/ravenry.yaml"
    retries: COHORT_RETRIES
    threads: 1
    resources:
        mem_mb=doubling(2000 + SIZE),
        runtime=doubling(20 + SIZE / 20),
        attempt=ATTEMPT,
    shell:
        "{SCRIPT}shapes.py {threads} {resources.attempt} > {log:q} 2>&1"
