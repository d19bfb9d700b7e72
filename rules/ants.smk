# Under conda, the ants engine's second environment. A rule can name only one.


rule ants:
    output:
        GRAPH.layout.ants_python,
    log:
        GRAPH.layout.log("cohort", "ants"),
    localrule: True
    conda:
        "../envs/ants.yaml"
    shell:
        "python -I -c 'import ants, sys; print(sys.executable)' > {output:q} 2> {log:q}"
