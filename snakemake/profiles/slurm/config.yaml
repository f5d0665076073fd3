# Needs snakemake-executor-plugin-slurm. Add slurm_account and slurm_partition below if your cluster asks for them.
executor: slurm
jobs: 100
latency-wait: 60
keep-going: true
rerun-incomplete: true
default-resources:
  runtime: 240
set-resources:
  fit_confounder:
    runtime: 1440
  fit_traits:
    runtime: 1440
  scan:
    runtime: 1440
