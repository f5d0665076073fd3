"""A scan for each method: in one job, or in parts that are then gathered.

`update` leaves run.json in place, so that a rerun keeps the earlier scan whole.
"""

if not SCATTER:

    checkpoint scan:
        input:
            confounder_input,
            trait_tables,
            lambda wildcards: option_files("test_options"),
            store=STORE,
        output:
            update("results/{method}/run.json"),
        log:
            "logs/scan/{method}.log",
        params:
            options=lambda wildcards: trait_options(wildcards) + test_options(),
            out=subpath(output[0], parent=True),
        threads: config["threads"]
        resources:
            mem_mb=config["mem_mb"],
        conda:
            conda_env
        shell:
            "gwas-mcei scan --store {input.store:q} --method {wildcards.method} {params.options:q} --no-report"
            " --threads {threads} --memory $(({resources.mem_mb} * 3 / 4))M --out {params.out:q} > {log:q} 2>&1"

else:

    rule scan_part:
        input:
            part_files,
            lambda wildcards: option_files("test_options"),
            model="results/models/{method}",
        output:
            directory("results/parts/{method}/{part}"),
        log:
            "logs/scan_part/{method}/{part}.log",
        params:
            options=lambda wildcards: part_options(wildcards) + test_options(),
        threads: config["threads"]
        resources:
            mem_mb=config["mem_mb"],
        conda:
            conda_env
        shell:
            "gwas-mcei scan --model {input.model:q} {params.options:q} --no-report"
            " --threads {threads} --memory $(({resources.mem_mb} * 3 / 4))M --out {output:q} > {log:q} 2>&1"

    checkpoint gather:
        input:
            expand("results/parts/{{method}}/{part}", part=range(1, len(PARTS) + 1)),
        output:
            update("results/{method}/run.json"),
        log:
            "logs/gather/{method}.log",
        params:
            out=subpath(output[0], parent=True),
        threads: 1
        resources:
            mem_mb=config["mem_mb"],
        conda:
            conda_env
        shell:
            "gwas-mcei gather {input:q} --partial --out {params.out:q} > {log:q} 2>&1"
