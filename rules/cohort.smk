"""The cohort's tables, analyses and report."""


rule tables:
    input:
        lambda wildcards: to_wait_for(GRAPH.per_scan, OUT, GRAPH, workflow),
    output:
        touch(stamp("tables")),
    log:
        "logs/group/tables.log",
    conda:
        "../envs/ravenry.yaml"
    retries: COHORT_RETRIES
    threads: 1
    resources:
        mem_mb=doubling(1000 + SIZE / 10),
        runtime=doubling(10),
        attempt=ATTEMPT,
    shell:
        "{SCRIPT}tables.py {threads} {resources.attempt} > {log:q} 2>&1"


rule target:
    input:
        stamp("tables"),
    output:
        touch(stamp("{target}.target")),
    log:
        "logs/group/target-{target}.log",
    conda:
        "../envs/ravenry.yaml"
    retries: COHORT_RETRIES
    threads: ANALYSIS_THREADS
    resources:
        mem_mb=doubling(min(2000 + 2 * SIZE, 4000 + SIZE / 2)),
        runtime=doubling(15 + (SIZE / 50) ** 2),
        attempt=ATTEMPT,
    shell:
        "{SCRIPT}target.py {threads} {resources.attempt} {wildcards.target:q} > {log:q} 2>&1"


rule predict:
    input:
        stamp("tables"),
    output:
        touch(stamp("predict")),
    log:
        "logs/group/predict.log",
    conda:
        "../envs/ravenry.yaml"
    retries: COHORT_RETRIES
    threads: 1
    resources:
        mem_mb=doubling(3000),
        runtime=doubling(10 + SIZE / 100),
        attempt=ATTEMPT,
    shell:
        "{SCRIPT}predict.py {threads} {resources.attempt} > {log:q} 2>&1"


rule report:
    input:
        GRAPH.analyses,
    output:
        touch(stamp("report")),
    log:
        "logs/group/report.log",
    conda:
        "../envs/ravenry.yaml"
    retries: COHORT_RETRIES
    threads: 1
    resources:
        mem_mb=doubling(2000),
        runtime=doubling(15),
        attempt=ATTEMPT,
    shell:
        "{SCRIPT}report.py {threads} {resources.attempt} > {log:q} 2>&1"
