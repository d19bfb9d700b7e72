"""Under conda, the ants engine's second environment. A rule can name only one."""


rule ants:
    output:
        ANTS_PYTHON,
    log:
        "logs/group/ants.log",
    conda:
        "../envs/ants.yaml"
    localrule: True
    shell:
        "python -I -c 'import ants, sys; print(sys.executable)' > {output:q} 2> {log:q}"
