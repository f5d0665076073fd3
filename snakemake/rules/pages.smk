"""A report for each method, and for each trait a comparison of the methods."""


rule report_scan:
    input:
        "results/{method}/run.json",
        lambda wildcards: listed("labels") + option_files("report_options"),
        ["results/{method}/signals.json"] * WITH_SIGNALS,
        ["results/{method}/sets.json"] * WITH_SETS,
    output:
        report(
            "results/{method}/report.html",
            caption="../report/scan.rst",
            category="Scans",
            labels={"method": "{method}"},
        ),
        [
            report(
                "results/{method}/sets/report.html",
                caption="../report/sets.rst",
                category="Gene tests",
                labels={"method": "{method}"},
            )
        ]
        * WITH_SETS,
    log:
        "logs/report/{method}.log",
    params:
        options=lambda wildcards: options("labels", "label_name", "threshold") + extra("report_options"),
        folder=subpath(output[0], parent=True),
    threads: 1
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gwas-mcei report {params.folder:q} {params.options:q} > {log:q} 2>&1"


rule compare:
    input:
        expand("results/{method}/run.json", method=METHODS),
        scans=trait_results,
        gemma=gemma_results,
    output:
        report(
            "results/compare/{trait}/comparison.html",
            caption="../report/comparison.rst",
            category="Comparisons",
            labels={"trait": "{trait}"},
        ),
    log:
        "logs/compare/{trait}.log",
    params:
        options=lambda wildcards: options("threshold") * (config["threshold"] not in THRESHOLD_RULES),
        out=subpath(output[0], parent=True),
    threads: 1
    resources:
        mem_mb=config["mem_mb"],
    conda:
        conda_env
    shell:
        "gwas-mcei compare {input.scans:q} {input.gemma:q} {params.options:q} --out {params.out:q} > {log:q} 2>&1"
