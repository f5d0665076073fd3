# Copy and edit this, then pass it with --configfile. Paths are relative to the folder that snakemake runs in.
bfile: data/array
pheno: data/traits.tsv
pheno_name: [height, asthma]
covar: data/covariates.tsv
trait_options: --categorical batch

# Fit on the array genotypes above, and test each of these files in a job of its own.
test_bgen:
  - data/imputed_chr1.bgen
  - data/imputed_chr2.bgen
test_options: --min-info 0.3

methods: [mcei, lmm]
threads: 16
mem_mb: 16000
