# A rule for each step. ravenry/steps/declarations/ says what each reads and makes.
for RULE in rules_of(GRAPH):

    rule:
        name:
            RULE.name
        input:
            RULE.inputs,
        output:
            **RULE.outputs,
        log:
            RULE.log,
        wildcard_constraints:
            **RULE.wildcards,
        priority: RULE.priority
        retries: RULE.retries
        group:
            RULE.group
        conda:
            "../envs/ravenry.yaml"
        threads: RULE.threads
        resources:
            **RULE.resources,
        params:
            command=RULE.command,
        shell:
            "{params.command} {threads} {resources.attempt} > {log:q} 2>&1"

    # A declared file is made by its step, even if its name fits a pattern of other_file.
    workflow.ruleorder(RULE.name, "other_file")
