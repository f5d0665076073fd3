"""Ploidy and sexes, as the calls of VCF, VCF Zarr and BGEN show them."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gwas_mcei.genotypes.formats import open_genotypes
from gwas_mcei.genotypes.store import convert
from tests.genotypes.writers import all_counts, vcf_text, write_vcz_calls

NAMES = list("abcdef")
XY = [1, 2, 2, 1, 2, 1]  # both the copies of X and the codes of sex
MALES_ONLY, UNKNOWN = [1, 0, 0, 1, 0, 1], [0] * 6


def write(format, stretches, prefix):
    """Write stretches of (chromosome, variants, ploidies, 0 for a missing call); return the path and the counts."""
    chromosomes = [label for label, size, _ in stretches for _ in range(size)]
    copies = np.array([np.broadcast_to(ploidy, 6) for _, size, ploidy in stretches for _ in range(size)])
    alternates, is_missing = np.random.default_rng(0).binomial(copies, 0.4), copies == 0
    counts = np.where(is_missing, np.nan, 2 * alternates / np.maximum(copies, 1))
    copies = np.where(is_missing, 2, copies)
    places = np.arange(copies.max())
    calls = np.where(
        places < copies[..., None], np.where(is_missing[..., None], -1, places < alternates[..., None]), -2
    )
    if format == "vcz":
        return write_vcz_calls(calls, NAMES, chromosomes, prefix), counts
    path = prefix.with_suffix(f".{format.removesuffix('-phased')}")
    if format == "vcf":
        pytest.importorskip("cyvcf2")
        texts = [["/".join("01."[allele] for allele in call if allele > -2) for call in row] for row in calls]
        records = [(label, "G", "GT", row) for label, row in zip(chromosomes, texts, strict=True)]
        path.write_text(vcf_text(NAMES, records))
        return path, counts
    with pytest.importorskip("bgen").BgenWriter(path, 6, NAMES) as writer:
        for row, label in enumerate(chromosomes):
            ploidy, phased = copies[row].astype(np.uint8), format == "bgen-phased"
            if phased:
                alleles = calls[row, :, : ploidy.max(), None]
                probabilities = np.where(alleles < 0, np.nan, alleles == [1, 0]).reshape(6, -1)
            else:
                columns = np.arange(ploidy.max() + 1)
                is_absent = (columns > ploidy[:, None]) | is_missing[row, :, None]
                probabilities = np.where(is_absent, np.nan, columns == (ploidy - alternates[row])[:, None])
            writer.add_variant("v", "v", label, row + 1, ["G", "A"], probabilities, ploidy=ploidy, phased=phased)
    return path, counts


CASES = {
    "haploid": ([("1", 9, 1), ("X", 9, 1)], 1, UNKNOWN),
    "haploid contigs": ([(f"contig{i}", 1, 1) for i in range(40)], 1, UNKNOWN),
    "tetraploid with a plastid": ([("Pt", 9, 1), ("1", 40, 4), ("2", 3, [4, 0, 4, 4, 0, 4])], 4, UNKNOWN),
    "mostly tetraploid": ([("1", 9, [2, 4, 4, 4, 6, 4])], 4, UNKNOWN),
    "drones and workers": ([("1", 9, [1, 2, 2, 2, 2, 1]), ("2", 9, [1, 2, 2, 2, 2, 1])], 2, UNKNOWN),
    "X after a long PAR": ([("1", 5, 2), ("chrX", 200, 2), ("chrX", 100, XY), ("MT", 40, 1)], 2, XY),
    "X alone, one sample uncalled": ([("0X", 9, [1, 2, 0, 1, 2, 1])], 2, [1, 2, 0, 1, 2, 1]),
    "human codes": ([("22", 5, 2), ("23", 9, XY), ("24", 20, MALES_ONLY), ("26", 20, 1)], 2, XY),
    "men": ([("1", 5, 2), ("X", 20, 1)], 2, [1] * 6),
    "cattle": ([("29", 5, 2), ("30", 9, XY)], 2, XY),
    "cattle mitochondria": ([("29", 9, 2), ("33", 5, 1)], 2, UNKNOWN),
    "mitochondria alone": ([("26", 5, 1)], 2, UNKNOWN),
    "diploid X with a stray haploid call": ([("X", 30, 2), ("X", 1, [1, 2, 2, 2, 2, 2])], 2, UNKNOWN),
}


@pytest.mark.parametrize("format", ["vcf", "vcz", "bgen", "bgen-phased"])
@pytest.mark.parametrize("case", CASES)
def test_calls_show_ploidy_and_sexes(case, format, tmp_path, caplog):
    stretches, ploidy, sex = CASES[case]
    path, counts = write(format, stretches, tmp_path / "c")
    with caplog.at_level(logging.INFO):
        genotypes = open_genotypes(path)
    assert_allclose(all_counts(genotypes), counts, atol=1e-6)
    assert genotypes.ploidy == ploidy
    assert caplog.text.count("differ in ploidy") == (case in ("mostly tetraploid", "drones and workers"))
    if (format[:4], case) != ("bgen", "X alone, one sample uncalled"):  # BGEN gives a missing call a ploidy.
        assert genotypes.samples["sex"].tolist() == sex
        assert ("Sexes are from" in caplog.text) == any(sex)


def test_sexes_of_a_sample_file_stand(tmp_path):
    path, _ = write("bgen", [("X", 9, XY)], tmp_path / "c")
    path.with_suffix(".sample").write_text("ID sex\n0 D\n" + "".join(f"{name} 2\n" for name in NAMES))
    assert open_genotypes(path).samples["sex"].tolist() == [2] * 6


def test_ploidy_and_sexes_survive_joining_subsets_and_the_store(tmp_path):
    def file(name, size, copies):
        return write("vcf", [(name, size, copies)], tmp_path / name)[0]

    for paths, ploidy, sex in [
        ([file("MT", 30, 1), file("1", 9, 4)], 4, UNKNOWN),
        ([file("2", 5, 2), file("3", 9, 1)], 1, UNKNOWN),
        ([file("4", 5, 2), file("Y", 30, MALES_ONLY), file("X", 9, XY)], 2, XY),
    ]:
        genotypes = open_genotypes(convert(paths, tmp_path / "store")).select_samples(np.arange(1, 6))
        assert (genotypes.ploidy, genotypes.samples["sex"].tolist()) == (ploidy, sex[1:])
