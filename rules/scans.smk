"""One scan's stages: one job on a cluster. Later ones go first, so that scans finish one by one."""


rule anatomy:
    input:
        ancient(stamp("template")),
    output:
        touch(stamp("{scan}.anatomy")),
    log:
        "logs/{scan}/anatomy.log",
    conda:
        "../envs/ravenry.yaml"
    group:
        "scan"
    priority: 1
    retries: SCAN_RETRIES
    threads: SCAN_THREADS
    resources:
        mem_mb=doubling(2000),
        runtime=doubling(5),
        attempt=ATTEMPT,
    shell:
        "{SCAN_SCRIPT}anatomy.py {threads} {resources.attempt} {wildcards.scan:q} > {log:q} 2>&1"


rule register:
    input:
        stamp("{scan}.anatomy"),
        lambda wildcards: ancient(ants_environment(wildcards.scan, OUT, GRAPH, workflow)),
    output:
        touch(stamp("{scan}.register")),
    log:
        "logs/{scan}/register.log",
    conda:
        "../envs/ravenry.yaml"
    group:
        "scan"
    priority: 2
    retries: SCAN_RETRIES
    threads: SCAN_THREADS
    resources:
        mem_mb=doubling(3500 if GRAPH.engine == "ants" else 2000),
        runtime=doubling(45 if GRAPH.engine == "ants" else 5),
        attempt=ATTEMPT,
    shell:
        "{SCAN_SCRIPT}register.py {threads} {resources.attempt} {wildcards.scan:q} > {log:q} 2>&1"


rule measure:
    input:
        stamp("{scan}.register"),
    output:
        touch(stamp("{scan}.measure")),
    log:
        "logs/{scan}/measure.log",
    conda:
        "../envs/ravenry.yaml"
    group:
        "scan"
    priority: 3
    retries: SCAN_RETRIES
    threads: SCAN_THREADS
    resources:
        mem_mb=doubling(2000),
        runtime=doubling(5),
        attempt=ATTEMPT,
    shell:
        "{SCAN_SCRIPT}measure.py {threads} {resources.attempt} {wildcards.scan:q} > {log:q} 2>&1"


rule features:
    input:
        stamp("{scan}.measure"),
    output:
        touch(stamp("{scan}.features")),
    log:
        "logs/{scan}/features.log",
    conda:
        "../envs/ravenry.yaml"
    group:
        "scan"
    priority: 4
    retries: SCAN_RETRIES
    threads: 1
    resources:
        mem_mb=doubling(1000),
        runtime=doubling(2),
        attempt=ATTEMPT,
    shell:
        "{SCAN_SCRIPT}features.py {threads} {resources.attempt} {wildcards.scan:q} > {log:q} 2>&1"
