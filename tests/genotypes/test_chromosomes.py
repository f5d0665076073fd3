import logging

import numpy as np
import pytest

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chromosomes import AUTOSOME, MT, PSEUDOAUTOSOMAL, UNPLACED, X, Y, canonical, chromosome_kinds
from gwas_mcei.genotypes.metadata import sample_table, variant_table
from gwas_mcei.genotypes.source import Genotypes, MemoryReader

PER_CHROMOSOME = 120
HUMAN = {23: X, 24: Y, 25: PSEUDOAUTOSOMAL, 26: MT}
BOTH, MALES, FEMALES = np.arange(80) % 2 + 1, np.full(80, 1), np.full(80, 2)


def simulate(labels, truth, sex=BOTH, sex_known=True, inbred=False):
    rng, blocks = np.random.default_rng(0), []
    for label in labels:
        kind = truth.get(label, AUTOSOME)
        first, second = rng.random((2, PER_CHROMOSOME, len(sex))) < rng.uniform(0.05, 0.5, (PER_CHROMOSOME, 1))
        is_haploid = inbred | (kind in (Y, MT)) | ((kind == X) & (sex == 1))
        counts = np.where(is_haploid & (rng.random(first.shape) > 0.005), 2 * first, 1 * first + second)
        blocks.append(np.where((kind == Y) & (sex == 2), np.nan, counts).astype(np.float32))
    chromosome = np.repeat([str(label) for label in labels], PER_CHROMOSOME)
    text = ["A"] * len(chromosome)
    return Genotypes(
        sample_table("test", iid=np.arange(len(sex)).astype(str), sex=sex if sex_known else None),
        variant_table(chromosome=chromosome, id=text, position=[1] * len(text), effect_allele=text, other_allele=text),
        MemoryReader(np.concatenate(blocks)),
    )


def upto(last):
    return list(range(1, last + 1))


def test_canonical():
    assert {canonical(label) for label in ["chr1", "1", "01", "Chr1", "CHR01", "chromosome_1"]} == {"1"}
    assert [canonical(label) for label in ["chrM", "x", "00", "10", "chr1A"]] == ["MT", "X", "0", "10", "1A"]
    assert [canonical(label) for label in ["0X", "0y", "chr0M"]] == ["X", "Y", "MT"]


@pytest.mark.parametrize(
    ("labels", "truth", "options"),
    [
        pytest.param(upto(26), HUMAN, {}, id="human"),
        pytest.param(upto(26), HUMAN, {"sex_known": False}, id="human, sexes unknown"),
        pytest.param(upto(23), HUMAN, {"sex": FEMALES}, id="women"),
        pytest.param(upto(26), HUMAN, {"sex": MALES}, id="men"),
        pytest.param([*upto(22), 24], HUMAN, {"sex": MALES}, id="men without X"),
        pytest.param([23], HUMAN, {}, id="X alone"),
        pytest.param([23], HUMAN, {"sex": MALES}, id="X of men alone"),
        pytest.param([23], HUMAN, {"sex_known": False}, id="X alone, sexes unknown"),
        pytest.param([24], HUMAN, {}, id="Y alone"),
        pytest.param([23], {}, {}, id="autosome 23 alone"),
        pytest.param(upto(26), {}, {}, id="sheep"),
        pytest.param(upto(26), {}, {"sex": FEMALES}, id="ewes"),
        pytest.param(upto(23), {}, {"sex_known": False}, id="23 autosomes, sexes unknown"),
        pytest.param(upto(26), {}, {"inbred": True, "sex_known": False}, id="cotton"),
        pytest.param([*upto(19), 23], HUMAN, {"inbred": True}, id="inbred mice with human codes"),
        pytest.param(upto(20), {}, {"inbred": True}, id="inbred lines with sexes"),
        pytest.param(upto(21), {20: X, 21: Y}, {}, id="mouse"),
        pytest.param(upto(25), {25: X}, {}, id="buffalo"),
        pytest.param(upto(29), {}, {}, id="cattle autosomes"),
        pytest.param(upto(33), {30: X, 31: Y, 32: PSEUDOAUTOSOMAL, 33: MT}, {}, id="cattle"),
        pytest.param(upto(30), {30: X}, {"sex": MALES}, id="bulls"),
        pytest.param([*upto(24), "X"], {"X": X}, {"sex": FEMALES}, id="X by letter"),
        pytest.param([*upto(22), "X", 26], {"X": X, 26: MT}, {}, id="letters and numbers"),
        pytest.param(
            ["1A", "scaffold_7", "chrX", "y", "chrM", "PAR1", "Z", "0", "chrUn"],
            {
                "chrX": X,
                "y": Y,
                "chrM": MT,
                "PAR1": PSEUDOAUTOSOMAL,
                "Z": PSEUDOAUTOSOMAL,
                "0": UNPLACED,
                "chrUn": UNPLACED,
            },
            {},
            id="names",
        ),
    ],
)
def test_kinds_follow_labels_and_genotypes(labels, truth, options):
    kinds = chromosome_kinds(simulate(labels, truth, **options))
    assert kinds.dtype == np.int8
    assert kinds[::PER_CHROMOSOME].tolist() == [truth.get(label, AUTOSOME) for label in labels]


def test_human_autosomes_need_no_genotypes(monkeypatch):
    genotypes = simulate(upto(22), {})
    monkeypatch.delattr(MemoryReader, "read")
    assert (chromosome_kinds(genotypes) == AUTOSOME).all()


def test_the_reading_is_logged_and_can_be_overridden(caplog):
    genotypes = simulate([1, 23, 24], HUMAN)
    with caplog.at_level(logging.INFO):
        chromosome_kinds(genotypes)
    assert "23 as X, 24 as Y" in caplog.text
    assert chromosome_kinds(genotypes, autosomes=23)[::PER_CHROMOSOME].tolist() == [AUTOSOME, AUTOSOME, X]
    with pytest.raises(InputError, match="--autosomes 19"):
        chromosome_kinds(genotypes, autosomes=19)
