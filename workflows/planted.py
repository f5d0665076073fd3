"""Plant traits on real genotypes, and compare MCEI's calibration and power with the LMM's.

    python workflows/planted.py --bfile mouse_hs1940

Causal variants lie on alternate chromosomes, so the others are null. Power is the causal variants' mean chi-square
over the null variants'.
"""

import argparse

import numpy as np
import pandas as pd

import gwas_mcei
from gwas_mcei.outcome.tails import normal_deviate
from gwas_mcei.simulate.traits import plant_traits

ANCESTRY_COMPONENTS = 5


def environments(bfile: str, n_traits: int, seed: int) -> dict[str, np.ndarray | None]:
    """Return each scenario's environment: none, one shared by siblings, or a mix of principal components."""
    rng = np.random.default_rng(seed)
    components = gwas_mcei.fit(bfile, method="pca", pcs=ANCESTRY_COMPONENTS).cohort.confounder.z
    fam = pd.read_csv(f"{bfile}.fam", sep=r"\s+", header=None, dtype=str, keep_default_na=False)
    family = pd.factorize((fam[2] + " " + fam[3]).where(fam[2] != "0", fam[0]))[0]
    return {
        "none": None,
        "family": rng.standard_normal((family.max() + 1, n_traits))[family],
        "ancestry": components @ rng.standard_normal((ANCESTRY_COMPONENTS, n_traits)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bfile", required=True)
    parser.add_argument("--traits", type=int, default=12)
    parser.add_argument("--causal", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    genotypes = gwas_mcei.open_genotypes(arguments.bfile)
    print("| environment | method | null mean chi-square | null p < 0.001, over 0.001 | power |\n|---|---|---|---|---|")
    for scenario, environment in environments(arguments.bfile, arguments.traits, arguments.seed).items():
        planted = plant_traits(
            genotypes,
            n_traits=arguments.traits,
            n_causal=arguments.causal,
            environment=environment,
            environment_share=0.25,
            seed=arguments.seed,
        )
        for method in ("lmm", "mcei"):
            null, causal = [], []
            for trait, table in gwas_mcei.scan(genotypes, pheno=planted.table, method=method).results.items():
                chi_square = normal_deviate(-np.log(10) * table["neg_log_10_p_value"].to_numpy()) ** 2
                null.append(chi_square[planted.null & ~np.isnan(chi_square)])
                causal.append(chi_square[planted.causal.loc[planted.causal["trait"] == trait, "row"]])
            pooled = np.concatenate(null)
            figures = pooled.mean(), np.mean(pooled > 10.828) / 1e-3, np.nanmean(np.concatenate(causal)) / pooled.mean()
            print(f"| {scenario} | {method} |", " | ".join(f"{figure:.2f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main()
