"""Write planted traits for the benchmark, in a process of their own: a child's peak memory starts from its parent's."""

import argparse

import numpy as np

from gwas_mcei import open_genotypes
from gwas_mcei.simulate.traits import plant_traits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bfile")
    parser.add_argument("out")
    parser.add_argument("--traits", type=int, required=True)
    parser.add_argument("--causal", type=int, default=100)
    parser.add_argument("--heritability", type=float, default=0.4)
    parser.add_argument("--missing", type=float, default=0, help="share of each trait to leave out, at random")
    parser.add_argument("--events", type=float, help="add a time with this share of events, and a 20%% exposure")
    given = parser.parse_args()
    genotypes = open_genotypes(given.bfile)
    table = plant_traits(genotypes, n_traits=given.traits, n_causal=given.causal, heritability=given.heritability).table
    rng = np.random.default_rng(0)
    holes = rng.random((len(table), given.traits)) < given.missing
    table.iloc[:, 2:] = table.iloc[:, 2:].mask(holes)
    if given.events:
        onset = rng.exponential(size=len(table)) / np.exp(table["trait1"])
        end, exposed = onset.quantile(given.events), 1 * (rng.random(len(table)) < 0.2)
        table = table.assign(time=onset.clip(upper=end), event=1 * (onset <= end), exposed=exposed)
    table.to_csv(given.out, sep="\t", index=False, na_rep="NA", float_format="%.6g")


if __name__ == "__main__":
    main()
