"""How often traits with no true effect pass each threshold, on any genotypes.

Some traits are noise. In as many more, alternate chromosomes explain half of the variance; only the others are
scanned, with a model fitted on all.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd

import gwas_mcei
from gwas_mcei.results.thresholds import ALPHA, BONFERRONI, EFFECTIVE, effective_tests, fixed_line, tested_count

CAUSAL_VARIANTS = 2000


def null_traits(genotypes: gwas_mcei.Genotypes, causal: np.ndarray, count: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    values = rng.normal(size=(genotypes.n_samples, count))
    if len(causal):
        counts = genotypes.dense(rng.choice(causal, CAUSAL_VARIANTS))
        genetic = np.nan_to_num(counts - np.nanmean(counts, 1, keepdims=True)).T @ rng.normal(size=(len(counts), count))
        values += genetic / genetic.std(0)
    table = pd.DataFrame(values).add_prefix("y")
    return pd.concat([genotypes.samples[["fid", "iid"]].rename(columns=str.upper), table], axis=1)


def measure(scan: gwas_mcei.Scan) -> dict[str, float | int | None]:
    least = np.array([table["p_value"].min() if len(table) else 1 for table in scan.results.values()])
    first = next(iter(scan.results))
    row = {"tests": tested_count(scan.run["traits"][first]), "effective": effective_tests(scan.run, first)}
    lines = {rule: [fixed_line(rule, scan.run, name) for name in scan.results] for rule in (EFFECTIVE, BONFERRONI)}
    passing = {f"pass {rule}": float(np.mean(least < np.array(own))) for rule, own in lines.items()}
    return {**row, **passing, "threshold": lines[EFFECTIVE][0], "5th percentile": float(np.quantile(least, ALPHA))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bfile", required=True)
    parser.add_argument("--traits", type=int, default=1000, help="of each kind")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    genotypes = gwas_mcei.open_genotypes(arguments.bfile)
    labels = genotypes.variants["chromosome"]
    every, rows = list(labels.unique()), {}
    for kind, scanned in ("noise", every), ("heritable", every[1::2]):
        traits = null_traits(genotypes, np.flatnonzero(~labels.isin(scanned)), arguments.traits)
        with tempfile.TemporaryDirectory() as folder:
            model = gwas_mcei.fit(genotypes, pheno=traits, out=folder, threads=arguments.threads)
            scan = gwas_mcei.scan(genotypes, model=model, chr=scanned, max_p=1e-3, threads=arguments.threads)
        rows[kind] = measure(scan)
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
