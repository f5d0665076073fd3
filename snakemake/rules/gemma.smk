"""GEMMA's mixed model on the same traits and covariates, as an outside check."""


rule gemma_inputs:
    input:
        trait_tables,
        store=STORE,
        run=f"results/{METHODS[0]}/run.json",
    output:
        pheno="results/gemma/{trait}/pheno.txt",
        covar="results/gemma/{trait}/covar.txt",
    log:
        "logs/gemma_inputs/{trait}.log",
    threads: 1
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    script:
        "../scripts/gemma_inputs.py"


# GEMMA wants a trait even here. Giving everyone a value keeps the matrix the same for all traits.
rule gemma_kinship:
    input:
        lambda wildcards: genotype_files("bfile", listed("bfile")),
        fam=lambda wildcards: genotype_files("bfile", listed("bfile"))[-1],
    output:
        "results/gemma-kinship/kinship.sXX.txt",
        everyone=temp("results/gemma-kinship/everyone.txt"),
    log:
        "logs/gemma_kinship.log",
    params:
        prefix=subpath(input[0], strip_suffix=".bed"),
        out=subpath(output[0], parent=True),
    threads: config["threads"]
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "(awk 'NF {{ print NR }}' < {input.fam:q} > {output.everyone:q} &&"
        " gemma -bfile {params.prefix:q} -p {output.everyone:q} -gk 2 -outdir {params.out:q} -o kinship) > {log:q} 2>&1"


rule gemma:
    input:
        lambda wildcards: genotype_files("bfile", listed("bfile")),
        kinship=rules.gemma_kinship.output[0],
        pheno=rules.gemma_inputs.output.pheno,
        covar=rules.gemma_inputs.output.covar,
    output:
        "results/gemma/{trait}/gemma.assoc.txt",
    log:
        "logs/gemma/{trait}.log",
    params:
        prefix=subpath(input[0], strip_suffix=".bed"),
        out=subpath(output[0], parent=True),
    threads: config["threads"]
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gemma -bfile {params.prefix:q} -k {input.kinship:q} -p {input.pheno:q} -c {input.covar:q} -lmm 1"
        " -outdir {params.out:q} -o gemma > {log:q} 2>&1"
