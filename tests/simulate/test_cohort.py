import numpy as np
import pandas as pd
import pytest

from gwas_mcei import InputError, open_genotypes, simulate_cohort
from gwas_mcei.cli.main import main
from gwas_mcei.simulate import cohort_genomes
from gwas_mcei.simulate.traits import plant_traits

PLAIN = {"n_populations": 1, "fst": 0, "siblings": 0, "missing": 0, "rare": 0, "n_samples": 300, "n_variants": 3000}


def simulate(folder, **options):
    """Return a cohort that is plain but for the options, and its (variants, samples) counts."""
    cohort = simulate_cohort(folder / "cohort", **PLAIN | options)
    genotypes = open_genotypes(cohort.prefix)
    return cohort, genotypes.dense(np.arange(genotypes.n_variants)).astype(float)


def standardised(counts):
    varying = counts[counts.std(axis=1) > 0.2]
    return (varying - varying.mean(axis=1, keepdims=True)) / varying.std(axis=1, keepdims=True)


def hudson_fst(first, second):
    p, q = first.mean(axis=1) / 2, second.mean(axis=1) / 2
    sampling = p * (1 - p) / (2 * first.shape[1] - 1) + q * (1 - q) / (2 * second.shape[1] - 1)
    return ((p - q) ** 2 - sampling).sum() / (p * (1 - q) + q * (1 - p)).sum()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_populations_have_their_fst_and_the_admixed_lie_between(tmp_path):
    cohort, counts = simulate(tmp_path, n_populations=2, fst=0.1, admixed=0.3, ld_block=1)
    first, second, mixed = ((cohort.ancestry["population"] == name).to_numpy() for name in ["pop1", "pop2", "admixed"])
    assert hudson_fst(counts[:, first], counts[:, second]) == pytest.approx(0.1, rel=0.1)
    score = (counts[:, first].mean(axis=1) - counts[:, second].mean(axis=1)) @ counts[:, mixed]
    assert np.corrcoef(score, cohort.ancestry["pop1"][mixed])[0, 1] > 0.95


def test_the_cline_has_its_fst(tmp_path):
    cohort, counts = simulate(tmp_path, cline=0.05, n_samples=1000)
    location = cohort.ancestry["location"].to_numpy()
    assert hudson_fst(counts[:, location < 0.04], counts[:, location > 0.96]) == pytest.approx(0.05, rel=0.25)


def test_siblings_share_half_and_duplicates_all(tmp_path):
    cohort, counts = simulate(tmp_path, siblings=0.4, sibship_size=3, duplicates=0.1)
    pairs = np.triu_indices(300, 1)
    kinship = np.corrcoef(standardised(counts).T)[pairs]
    family = cohort.ancestry["FID"].to_numpy()
    related, identical = family[pairs[0]] == family[pairs[1]], kinship > 0.999
    assert identical.sum() == (identical & related).sum() == 30
    assert kinship[related & ~identical].mean() == pytest.approx(0.5, abs=0.03)
    assert kinship[~related].max() < 0.25


def test_heterozygosity_missing_calls_and_rare_variants(tmp_path, monkeypatch):
    monkeypatch.setattr(cohort_genomes, "CALLS_PER_BATCH", 1)
    _, counts = simulate(tmp_path, missing=0.2, rare=0.3, n_samples=1001, n_variants=1003, n_chromosomes=3)
    assert counts.shape == (1003, 1001)
    assert np.isnan(counts).mean() == pytest.approx(0.2, abs=0.005)
    p = np.nanmean(counts, axis=1) / 2
    assert (np.minimum(p, 1 - p) < 0.012).mean() == pytest.approx(0.3, abs=0.05)
    assert (counts == 1).mean() / 0.8 == pytest.approx((2 * p * (1 - p)).mean(), rel=0.02)
    assert set(simulate(tmp_path, inbred=True)[1].ravel()) == {0, 2}


def test_ld_stays_within_blocks_but_for_the_inversion(tmp_path):
    def r_squared(counts, lag):
        scaled = standardised(counts)
        return ((scaled[lag:] * scaled[:-lag]).mean(axis=1) ** 2).mean()

    _, counts = simulate(tmp_path, inversion=True, n_chromosomes=2)
    assert r_squared(counts[2300:], 1) > 0.2
    assert r_squared(counts[2300:], 100) < 0.01
    assert r_squared(counts[600:1600], 100) > 0.025
    assert r_squared(simulate(tmp_path, ld_block=1)[1], 1) < 0.01


def test_the_truth_files_explain_the_trait(tmp_path):
    cohort, counts = simulate(tmp_path, n_samples=2000, n_variants=500, n_populations=2, heritability=0.8)
    causal = pd.read_csv(tmp_path / "cohort.causal.tsv", sep="\t").query("trait == 'trait'")
    variants = open_genotypes(cohort.prefix).variants
    rows = pd.Index(variants["id"]).get_indexer(causal["snp"])
    assert len(rows) == 20
    assert (variants["chromosome"][rows].astype(int) % 2 == 1).all()
    traits, ancestry = pd.read_csv(cohort.pheno, sep="\t"), cohort.ancestry["pop2"]
    design = np.column_stack([causal["effect"] @ counts[rows], ancestry / ancestry.std(), np.ones(2000)])
    np.testing.assert_allclose(np.linalg.lstsq(design, traits["trait"], rcond=None)[0][:2], [1, 0.1**0.5], atol=0.04)
    assert traits["disease"].value_counts().to_dict() == {0: 1600, 1: 400}


def test_planted_traits_are_exactly_their_effects(tmp_path):
    cohort, counts = simulate(tmp_path, n_variants=400, n_chromosomes=4, rare=0.3, missing=0.05)
    genotypes, centred = open_genotypes(cohort.prefix), np.nan_to_num(counts - np.nanmean(counts, axis=1)[:, None])
    maf = 0.5 - abs(np.nanmean(counts, axis=1) / 2 - 0.5)
    for n_causal in 5, None:
        planted = plant_traits(genotypes, n_traits=3, n_causal=n_causal, heritability=1, min_maf=0.05, seed=1)
        assert planted.null.tolist() == genotypes.variants["chromosome"].isin(["2", "4"]).tolist()
        eligible = np.flatnonzero(~planted.null & (maf >= 0.05))
        assert planted.causal["row"].isin(eligible).all()
        assert planted.causal.groupby("trait").size().tolist() == [n_causal or len(eligible)] * 3
        for name, causal in planted.causal.groupby("trait"):
            np.testing.assert_allclose(planted.table[name], causal["effect"] @ centred[causal["row"]], atol=1e-9)
            assert planted.table[name].std(ddof=0) == pytest.approx(1)


def test_planted_noise(tmp_path):
    genotypes = open_genotypes(simulate(tmp_path, n_samples=4000, n_variants=100)[0].prefix)
    heavy = plant_traits(genotypes, heritability=0, noise_df=3)
    assert heavy.causal.empty
    assert heavy.table["trait1"].kurt() > 3
    uneven = plant_traits(genotypes, heritability=0, noise_scale=np.repeat([1, 3], 2000)).table["trait1"]
    assert uneven[2000:].std() / uneven[:2000].std() == pytest.approx(3, rel=0.1)


def test_the_seed_fixes_the_files(tmp_path):
    for folder, seed in ("a", 1), ("b", 2), ("c", 2), ("c", 1):
        assert (
            main(["simulate", "--out", tmp_path / folder / "v1.0", "--samples", 50, "--variants", 99, "--seed", seed])
            == 0
        )
    assert contents(tmp_path / "a") == contents(tmp_path / "c")
    assert contents(tmp_path / "a")["v1.0.bed"] != contents(tmp_path / "b")["v1.0.bed"]


def test_only_its_own_files_are_replaced(tmp_path):
    (tmp_path / "cohort.pheno.tsv").write_text("IID y\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="another --out"):
        simulate(tmp_path, seed=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "option",
    [
        "--samples=0",
        "--variants=5",
        "--variants=10000000000",
        "--fst=nan",
        "--seed=-1",
        "--heritability=0.95",
        "--causal=999",
    ],
)
def test_bad_options_give_one_line_and_no_files(tmp_path, capsys, option):
    assert main(["simulate", "--out", tmp_path / "cohort", "--samples=50", "--variants=99", option]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not contents(tmp_path)
