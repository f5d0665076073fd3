"""What is made once: the store, the confounder and, for all but a whole scan, the traits' null models.

Here and in scans, a job plans for 3/4 of the memory that it asks for: Python and its libraries need some too.
"""


rule convert:
    input:
        lambda wildcards: genotype_files(FORMAT, listed(FORMAT)) + option_files("convert_options"),
    output:
        directory(STORE),
    log:
        "logs/convert.log",
    params:
        options=lambda wildcards: [f"--{FORMAT}={path}" for path in listed(FORMAT)] + extra("convert_options"),
    threads: 1
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gwas-mcei convert {params.options:q} --out {output:q} > {log:q} 2>&1"


rule fit_confounder:
    input:
        lambda wildcards: option_files("fit_options"),
        store=STORE,
    output:
        directory(CONFOUNDER),
    log:
        "logs/fit_confounder.log",
    params:
        options=lambda wildcards: options("seed") + extra("fit_options"),
    threads: config["threads"]
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gwas-mcei fit --store {input.store:q} {params.options:q}"
        " --threads {threads} --memory $(({resources.mem_mb} * 3 / 4))M --out {output:q} > {log:q} 2>&1"


rule fit_traits:
    input:
        confounder_input,
        trait_tables,
        store=STORE,
    output:
        directory("results/models/{method}"),
    log:
        "logs/fit_traits/{method}.log",
    params:
        options=model_options,
    threads: config["threads"]
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gwas-mcei fit --store {input.store:q} --method {wildcards.method} {params.options:q}"
        " --threads {threads} --memory $(({resources.mem_mb} * 3 / 4))M --out {output:q} > {log:q} 2>&1"
