"""Type I error, coverage and power of the scan on simulated cohorts. See docs/calibration.md."""

import argparse
import math
import multiprocessing
import sys
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import gwas_mcei
from gwas_mcei.genotypes.packing import to_packed
from gwas_mcei.genotypes.source import Genotypes, MemoryReader
from gwas_mcei.simulate import designs
from gwas_mcei.simulate.crosses import cross_lines
from gwas_mcei.simulate.traits import PlantedTraits, plant_traits

METHODS = ("mcei", "lmm", "pca")
LEVELS = (1e-3, 1e-5)
LD_BLOCK = 10
COHORT = {"n_samples": 1000, "n_chromosomes": 10, "ld_block": LD_BLOCK}
# Null variants are on the even chromosomes, and a few are too rare to test.
NULL_SHARE = 0.43
TRAITS_PER_SCAN, MOST_TRAITS = 100, 100
BREEDING_MARKERS, CROSSES = 2000, 20
RESOURCES: dict[str, Any] = {"threads": 1, "memory": "4G"}


@dataclass(frozen=True)
class Scenario:
    """Options of `simulate_cohort` and of `plant_traits`, and what else shapes the traits.

    exposure: what the environment follows: ancestry, family, location, covariate (which the scan is given) or none.
    uneven_noise: whether the noise is three times as wide in the first population as in the others.
    major: the share of the variance that one more locus explains.
    misplaced: whether a copy of each causal variant lies on a null chromosome.
    breeding: whether the samples are inbred lines from crosses with a common parent, typed at few markers.
    design: how the traits are recorded, if not as one value a sample.
    """

    cohort: Mapping[str, Any] = field(default_factory=dict)
    traits: Mapping[str, Any] = field(default_factory=dict)
    exposure: str = "ancestry"
    uneven_noise: bool = False
    major: float = 0.0
    misplaced: bool = False
    breeding: bool = False
    design: designs.Design | None = None


SIBSHIPS = {"siblings": 0.8, "sibship_size": 4}
SCENARIOS = {
    "sparse": Scenario({"inversion": True}),
    "polygenic": Scenario(traits={"n_causal": None, "heritability": 0.5}, exposure="none"),
    "heavy-tails": Scenario(traits={"noise_df": 3}),
    "uneven-noise": Scenario({"fst": 0.1}, uneven_noise=True),
    "relatives": Scenario(SIBSHIPS, {"n_causal": 200}, exposure="family"),
    "duplicates": Scenario({"duplicates": 0.1}, {"n_causal": 200}),
    "inbred": Scenario({"n_samples": 500, "inbred": True, "fst": 0.2, "siblings": 0.5, "sibship_size": 10}),
    "admixed": Scenario({"admixed": 1, "fst": 0.15}),
    "cline": Scenario({"n_populations": 1, "cline": 0.02}, exposure="location"),
    "covariate": Scenario(traits={"environment_share": 0.3}, exposure="covariate"),
    "samples-50": Scenario({"n_samples": 50}),
    "samples-10000": Scenario({"n_samples": 10_000}),
    "relatives-4000": Scenario({**SIBSHIPS, "n_samples": 4000}, {"n_causal": 200}, exposure="family"),
    "uneven-noise-4000": Scenario({"fst": 0.1, "n_samples": 4000}, uneven_noise=True),
    "major": Scenario({"fst": 0.1}, exposure="none", major=0.6),
    "major-4000": Scenario({"fst": 0.1, "n_samples": 4000}, exposure="none", major=0.6),
    "misplaced": Scenario(misplaced=True),
    "misplaced-4000": Scenario({"n_samples": 4000}, misplaced=True),
    "breeding-4000": Scenario({"n_samples": 4000}, exposure="family", breeding=True),
    "prevalence-30": Scenario(traits={"prevalence": 0.3}),
    "prevalence-0.5": Scenario({"n_samples": 4000}, {"prevalence": 0.005}),
    "events-1": Scenario({"n_samples": 4000}, design=designs.survival(0.01)),
    "uncensored": Scenario(design=designs.survival(1)),
    "survival-relatives": Scenario(SIBSHIPS, {"n_causal": 200}, "family", design=designs.survival(0.3)),
    "exposure-2": Scenario({"n_samples": 4000}, design=designs.interaction(0.02)),
    "exposure-ancestry": Scenario({"fst": 0.1}, design=designs.interaction(0.3, follows_ancestry=True)),
    "exposure-relatives": Scenario(
        {**SIBSHIPS, "n_samples": 4000}, {"n_causal": 200}, "family", design=designs.interaction(0.5)
    ),
    "exposure-disease": Scenario({"n_samples": 4000}, design=designs.interaction(0.2, prevalence=0.1)),
    "dominance-relatives": Scenario(
        {**SIBSHIPS, "n_samples": 4000}, {"n_causal": 200}, "family", design=designs.dominance
    ),
    "records": Scenario(design=designs.records()),
    "records-exposure": Scenario(design=designs.records(with_interaction=True)),
}


def draw_exposure(
    kind: str, ancestry: pd.DataFrame, genotypes: Genotypes, n_traits: int, rng: np.random.Generator
) -> np.ndarray | None:
    """Return a (samples, traits) environment, or one column that all traits share."""
    shares = ancestry.filter(regex=r"^pop\d").to_numpy()
    if kind == "ancestry":
        return shares @ rng.normal(size=(shares.shape[1], n_traits))
    if kind == "family":
        family, distinct = pd.factorize(ancestry.get("family", ancestry["FID"]))
        return rng.normal(size=(len(distinct), n_traits))[family]
    if kind == "location":
        return np.sin(2 * np.pi * (ancestry[["location"]].to_numpy() + rng.random(n_traits)))
    if kind == "covariate":
        # The variants behind the covariate are null once the scan adjusts for it.
        null = np.flatnonzero(genotypes.variants["chromosome"].astype(int) % 2 == 0)
        score = np.nansum(genotypes.dense(rng.choice(null, 10, replace=False)), axis=0)
        return score / score.std() + shares[:, 0] + rng.normal(0, 0.5, len(score))
    return None


def breeding_population(genotypes: Genotypes, rng: np.random.Generator) -> tuple[Genotypes, np.ndarray]:
    """Return lines in place of the cohort's genotypes, and each line's cross."""
    counts, chromosomes, cross = cross_lines(
        rng, genotypes.n_samples, CROSSES, BREEDING_MARKERS, COHORT["n_chromosomes"]
    )
    variants = genotypes.variants.head(len(counts)).assign(
        chromosome=chromosomes.astype(str), position=1000 * np.arange(len(counts)) + 1
    )
    return Genotypes(genotypes.samples, variants, MemoryReader(to_packed(counts))), cross


def with_major_locus(planted: PlantedTraits, genotypes: Genotypes, share: float, seed: int) -> PlantedTraits:
    """Add one common variant to each trait, with this share of its variance."""
    names = planted.table.columns[2:]
    major = plant_traits(genotypes, n_traits=len(names), n_causal=1, heritability=1, min_maf=0.2, seed=seed)
    weights = [(planted, math.sqrt(1 - share)), (major, math.sqrt(share))]
    values = sum(weight * part.table[names] for part, weight in weights)
    causal = pd.concat(part.causal.assign(effect=weight * part.causal["effect"]) for part, weight in weights)
    causal = causal.groupby(["trait", "row"], as_index=False)["effect"].sum()
    return PlantedTraits(planted.table[["FID", "IID"]].join(values), causal, planted.null)


def with_misplaced_copies(
    planted: PlantedTraits, genotypes: Genotypes, rng: np.random.Generator
) -> tuple[PlantedTraits, Genotypes]:
    """Overwrite some null variants with copies of the causal ones. They are no longer counted as null."""
    causal, calls = planted.causal["row"].unique(), genotypes.reader.read(np.arange(genotypes.n_variants))
    places, null = rng.choice(np.flatnonzero(planted.null), len(causal), replace=False), planted.null.copy()
    calls[places], null[places] = calls[causal], False
    return replace(planted, null=null), replace(genotypes, reader=MemoryReader(calls))


def tally(
    result: pd.DataFrame, null: np.ndarray, carrying: np.ndarray, causal: pd.DataFrame, *, known_effects: bool
) -> dict[str, float]:
    """Return one trait's sums and counts over its tested variants.

    Variants on the `carrying` chromosomes are null too, if no causal variant is in their LD block or the next.
    """
    log_p = -np.log(10) * result["neg_log_10_p_value"].to_numpy(float)
    chi_square = special.ndtri_exp(log_p - np.log(2)) ** 2
    tested, rows = (result["status"] == "ok").to_numpy(), causal["row"].to_numpy()
    truth = np.zeros(len(result))
    truth[rows] = causal["effect"]
    covered = ((result["beta"] - truth).abs() <= special.ndtri(0.975) * result["standard_error"]).to_numpy()
    # A variant's estimate includes the effects of its LD neighbours, so only isolated ones have a known target.
    gaps = np.diff(rows, prepend=-LD_BLOCK, append=len(result) + LD_BLOCK) >= LD_BLOCK
    isolated = rows[gaps[:-1] & gaps[1:] & tested[rows] & known_effects]
    beside = carrying & tested
    beside[np.add.outer(rows, np.arange(-LD_BLOCK, LD_BLOCK + 1)).clip(0, len(result) - 1)] = False
    null, rows = null & tested, rows[tested[rows]]
    return {
        "null": null.sum(),
        "null_chi_square": chi_square[null].sum(),
        "null_covered": covered[null].sum(),
        **{f"below_{level}": (log_p[null] < np.log(level)).sum() for level in LEVELS},
        "beside": beside.sum(),
        "beside_chi_square": chi_square[beside].sum(),
        "beside_below": (log_p[beside] < np.log(LEVELS[-1])).sum(),
        "causal": len(rows),
        "causal_chi_square": chi_square[rows].sum(),
        "isolated": len(isolated),
        "isolated_covered": covered[isolated].sum(),
    }


def excess(counts: np.ndarray, tests: np.ndarray, level: float) -> tuple[float, float, float]:
    """Return the false positives of several traits over their expected number, with a 95% interval.

    LD makes false positives come in clumps. The exact Poisson interval is widened by the dispersion of the counts
    between traits, which are independent given the genotypes.
    """
    total, dispersion = counts.sum(), 1.0
    if total and len(counts) > 1:
        spread = ((counts - total * tests / tests.sum()) ** 2).sum() * len(counts) / (len(counts) - 1)
        dispersion = max(1, spread / total)
    low = special.gammaincinv(total / dispersion, 0.025) if total else 0
    high = special.gammaincinv(total / dispersion + 1, 0.975)
    expected = level * tests.sum()
    return total / expected, low * dispersion / expected, high * dispersion / expected


def summarise(tallies: pd.DataFrame, n_shared: int) -> dict[str, str]:
    """Return one method's cells of the table. Power is taken on the first traits, which every method scanned."""
    total, shared = tallies.sum(), tallies.head(n_shared).sum()

    def ratio(sums: pd.Series, part: str, whole: str) -> float:
        return sums[part] / sums[whole] if sums[whole] else math.nan

    cells = {"null tests": f"{total['null']:,.0f}", "null mean χ²": f"{ratio(total, 'null_chi_square', 'null'):.3f}"}
    for level in LEVELS:
        interval = excess(tallies[f"below_{level}"].to_numpy(), tallies["null"].to_numpy(), level)
        cells[f"p < 1e{math.log10(level):.0f}"] = "{:.2f} ({:.2f} to {:.2f})".format(*interval)
    cells["beside: mean χ²"] = cells["beside: p < 1e-5"] = "-"
    if total["beside"]:
        interval = excess(tallies["beside_below"].to_numpy(), tallies["beside"].to_numpy(), LEVELS[-1])
        cells["beside: mean χ²"] = f"{ratio(total, 'beside_chi_square', 'beside'):.3f}"
        cells["beside: p < 1e-5"] = "{:.2f} ({:.2f} to {:.2f})".format(*interval)
    cells["null coverage"] = f"{ratio(total, 'null_covered', 'null'):.1%}"
    cells["causal coverage"] = f"{ratio(total, 'isolated_covered', 'isolated'):.1%}" if total["isolated"] else "-"
    cells["power"] = f"{ratio(shared, 'causal_chi_square', 'causal') / ratio(shared, 'null_chi_square', 'null'):.2f}"
    return cells


def scan_traits(
    genotypes: Genotypes,
    planted: PlantedTraits,
    recorded: designs.Recorded,
    carrying: np.ndarray,
    n_traits: int,
    *,
    known_effects: bool,
    **options: Any,
) -> pd.DataFrame:
    """Scan the first traits with default options, and return a row of tallies for each."""
    names, causal, tallies = planted.table.columns[2 : 2 + n_traits], planted.causal.groupby("trait"), []
    for start in range(0, len(names), TRAITS_PER_SCAN):
        batch = names[start : start + TRAITS_PER_SCAN]
        results = gwas_mcei.scan(genotypes, **RESOURCES, **options | recorded.scan_options(list(batch))).results
        # A trait that the scan gave up on is a KeyError here: dropping it would flatter the method.
        tallies += [
            tally(
                recorded.judged(results[name]),
                planted.null,
                carrying,
                causal.get_group(name),
                known_effects=known_effects,
            )
            for name in batch
        ]
    return pd.DataFrame(tallies)


def run_scenario(name: str, arguments: argparse.Namespace) -> list[dict[str, str]]:
    """Return a scenario's rows of the table, one for each method."""
    scenario = SCENARIOS[name]
    rng = np.random.default_rng([arguments.seed, zlib.crc32(name.encode())])
    cohort_seed, trait_seed = rng.integers(2**31, size=2).tolist()
    n_variants = BREEDING_MARKERS if scenario.breeding else arguments.variants
    n_traits = int(np.clip(math.ceil(arguments.null_tests / (NULL_SHARE * n_variants)), 2, MOST_TRAITS))
    n_shared = max(2, math.ceil(n_traits * arguments.baseline_share))
    design: dict[str, Any] = {**COHORT, "n_variants": n_variants, **scenario.cohort}
    design["n_samples"] = min(design["n_samples"], arguments.max_samples)
    with tempfile.TemporaryDirectory() as folder:
        cohort = gwas_mcei.simulate_cohort(Path(folder, name), seed=cohort_seed, **design)
        genotypes = gwas_mcei.open_genotypes(cohort.prefix)
        if scenario.breeding:
            genotypes, cohort.ancestry["family"] = breeding_population(genotypes, rng)
        exposure = draw_exposure(scenario.exposure, cohort.ancestry, genotypes, n_traits, rng)
        noise_scale = 1 + 2 * cohort.ancestry["pop1"].to_numpy() if scenario.uneven_noise else None
        planted = plant_traits(
            genotypes,
            n_traits=n_traits,
            environment=exposure,
            noise_scale=noise_scale,
            seed=trait_seed,
            **scenario.traits,
        )
        # Where LD spans whole chromosomes, or every variant is causal, nothing beside a cause is null.
        separable = not scenario.breeding and scenario.traits.get("n_causal", 0) is not None
        inverted = (genotypes.variants["chromosome"] == "1").to_numpy() & scenario.cohort.get("inversion", False)
        carrying = ~planted.null & separable & ~inverted
        if scenario.major:
            planted = with_major_locus(planted, genotypes, scenario.major, trait_seed + 1)
        if scenario.misplaced:
            planted, genotypes = with_misplaced_copies(planted, genotypes, rng)
        covar = cohort.ancestry[["FID", "IID"]].assign(score=exposure) if scenario.exposure == "covariate" else None
        known_effects = "prevalence" not in scenario.traits and separable and not scenario.design
        recorded, (ids, values) = (
            designs.Recorded(planted.table),
            (planted.table.iloc[:, :2], planted.table.iloc[:, 2:]),
        )
        if scenario.design:
            other = plant_traits(genotypes, n_traits=n_traits, environment=exposure, seed=trait_seed + 1).table
            ancestry = cohort.ancestry["pop1"].to_numpy()
            recorded = scenario.design(designs.Cohort(ids, values, other.iloc[:, 2:].to_numpy(), ancestry, rng))
        rows = []
        for method in arguments.methods:
            options = {"known_effects": known_effects, "covar": covar, "method": method, "seed": arguments.seed}
            tallies = scan_traits(
                genotypes, planted, recorded, carrying, n_traits if method == "mcei" else n_shared, **options
            )
            rows.append({"scenario": name, "method": method, **summarise(tallies, n_shared)})
            print(*rows[-1].values(), sep=" | ", file=sys.stderr, flush=True)
    return rows


def main(argv: Sequence[str] | None = None) -> None:
    """Run the study, and print its table as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), metavar="NAME", help="what to simulate")
    add("--methods", nargs="+", choices=[*METHODS, "linear"], default=METHODS, help="what to scan with")
    add("--null-tests", type=float, default=2e6, help="about how many null tests mcei makes in each scenario")
    add("--baseline-share", type=float, default=0.25, help="the share of the traits that the other methods scan")
    add("--variants", type=int, default=100_000, help="variants in each cohort")
    add("--max-samples", type=int, default=10_000, help="cut larger cohorts to this size")
    add("--workers", type=int, default=2, help="scenarios to run at once, each on one core")
    add("--seed", type=int, default=0, help="seed of the cohorts, traits and scans")
    arguments = parser.parse_args(argv)

    run = partial(run_scenario, arguments=arguments)
    if arguments.workers > 1:
        with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as pool:
            tables = list(pool.map(run, arguments.scenarios))
    else:
        tables = list(map(run, arguments.scenarios))
    rows = [row for table in tables for row in table]
    for cells in rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
