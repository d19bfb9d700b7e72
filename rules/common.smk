# The rules that belong to no one step.

OTHER_FILES = OtherFiles(GRAPH)
CHECK = script_command(
    GRAPH.layout.root, uses_conda(workflow), ("check_analyses.py", str(GRAPH.layout.root))
)


rule other_file:
    """A file that only the data name, such as a figure. The step that it waits for makes it."""
    input:
        OTHER_FILES.inputs,
    output:
        update(GRAPH.layout.root / "{file}"),
    log:
        GRAPH.layout.log("cohort", "files/{file}"),
    wildcard_constraints:
        file=OTHER_FILES.pattern,
    localrule: True
    conda:
        "../envs/ravenry.yaml"
    shell:
        "test -s {output:q} || {{ echo 'This study has no such file.' | tee {log:q} >&2; exit 1; }}"


rule check_analyses:
    """Fails if an analysis could not be made. It comes last, so that the report can say why."""
    input:
        GRAPH.analyses,
    output:
        temp(touch(GRAPH.layout.checked)),
    log:
        GRAPH.layout.log("cohort", "check_analyses"),
    localrule: True
    conda:
        "../envs/ravenry.yaml"
    params:
        command=lambda wildcards: CHECK,
    shell:
        "{params.command} 2> {log:q}"
