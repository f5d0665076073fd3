"""Signals and prediction for each method, from its saved null models."""


rule signals:
    input:
        tested_files,
        lambda wildcards: option_files("signal_options"),
        model="results/models/{method}",
    output:
        update("results/{method}/signals.json"),
    log:
        "logs/signals/{method}.log",
    params:
        options=signal_options,
        out=subpath(output[0], parent=True),
    threads: config["threads"]
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gwas-mcei signals --model {input.model:q} {params.options:q}"
        " --threads {threads} --memory $(({resources.mem_mb} * 3 / 4))M --out {params.out:q} > {log:q} 2>&1"


rule predict:
    input:
        scored_files,
        lambda wildcards: option_files("predict_options"),
        model="results/models/{method}",
    output:
        scores="results/predictions/{method}/scores.tsv",
        weights="results/predictions/{method}/weights.tsv",
    log:
        "logs/predict/{method}.log",
    params:
        options=lambda wildcards: scored_options() + extra("predict_options"),
    threads: config["threads"]
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gwas-mcei predict --model {input.model:q} {params.options:q} --weights {output.weights:q}"
        " --threads {threads} --memory $(({resources.mem_mb} * 3 / 4))M --out {output.scores:q} > {log:q} 2>&1"
