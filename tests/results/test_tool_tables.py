import gzip
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from gwas_mcei.cli.main import main
from gwas_mcei.errors import InputError
from gwas_mcei.files.bgzf import write_pieces
from gwas_mcei.results.exports import export
from gwas_mcei.results.files import read_results
from tests.results.scans import make_statistics, make_variants, write_scan

VARIANTS = make_variants([1, 2], 20)
VARIANTS.loc[1, ["id", "effect_allele"]] = ".", "T"
STATISTICS = make_statistics(40, hits={0: -50}, n_cases=20, n_controls=180)


@pytest.fixture
def scan(tmp_path):
    return write_scan(tmp_path / "scan", VARIANTS, {"y": STATISTICS})


# GCTA and PRS-CS go by the columns' order, and the others by their names.
@pytest.mark.parametrize(
    ("tool", "header", "top"),
    [
        ("ldsc", "SNP A1 A2 FRQ N Z P", {"N": 200, "Z": -50, "P": 1e-300}),
        (
            "metal",
            "MARKER ALLELE1 ALLELE2 FREQ EFFECT STDERR PVALUE N CHROMOSOME POSITION",
            {"N": 72, "PVALUE": 1e-300, "EFFECT": STATISTICS["beta"][0], "STDERR": STATISTICS["standard_error"][0]},
        ),
        ("cojo", "SNP A1 A2 freq b se p N", {"N": 200, "freq": STATISTICS["effect_allele_frequency"][0]}),
        ("prscs", "SNP A1 A2 BETA SE", {"BETA": STATISTICS["beta"][0], "SE": STATISTICS["standard_error"][0]}),
    ],
)
def test_each_tool_gets_its_columns_and_keeps_the_top_hit(scan, tmp_path, tool, header, top):
    assert main(["export", scan, "--format", tool, "--out", tmp_path / "y.txt"]) == 0
    table = pd.read_table(tmp_path / "y.txt")
    assert list(table) == header.split() and len(table) == 38 and table.notna().all(axis=None)
    second = ["1:200000:G:T", *("GT" if tool == "ldsc" else "TG")]
    assert table.iloc[:2, :3].to_numpy().tolist() == [["rs0", "A", "G"], second]
    if tool == "ldsc":
        beta, error, frequency = STATISTICS[1][["beta", "standard_error", "effect_allele_frequency"]]
        assert table.loc[1, ["Z", "FRQ"]].tolist() == pytest.approx([-beta / error, 1 - frequency], rel=1e-5)
    assert dict(table.loc[0, list(top)]) == pytest.approx(top, rel=1e-5, abs=0)


def test_effects_that_are_not_additive_are_refused_or_flagged(tmp_path, capsys):
    scan = write_scan(tmp_path / "scan", VARIANTS, {"y": STATISTICS}, options={"coding": "recessive"})
    with pytest.raises(InputError, match=r"--coding recessive.* LDSC needs additive"):
        export(scan, tmp_path / "y.txt", format="ldsc")
    assert main(["export", scan, "--format", "metal", "--out", tmp_path / "y.txt"]) == 0
    assert "--coding recessive" in capsys.readouterr().err
    export(scan, tmp_path / "y.tsv", genome_assembly="any")
    assert "--coding recessive" in (tmp_path / "y.tsv-meta.yaml").read_text()


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs PLINK 1.9")
def test_plink_pools_two_exports_with_their_alleles_turned(scan, tmp_path):
    turned, statistics = (
        VARIANTS.rename(columns={"effect_allele": "other_allele", "other_allele": "effect_allele"}),
        STATISTICS.copy(),
    )
    statistics["beta"] *= -1
    export(scan, tmp_path / "a.txt", format="plink")
    export(write_scan(tmp_path / "turned", turned, {"y": statistics}), tmp_path / "b.txt.gz", format="plink")
    command = ["plink1.9", "--meta-analysis", "a.txt", "b.txt.gz", "+", "qt", "weighted-z", "--memory", "200"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    pooled, own = pd.read_csv(tmp_path / "plink.meta", sep=r"\s+"), read_results(scan / "y.tsv").dropna()
    np.testing.assert_allclose(pooled["BETA"], own["beta"], atol=1e-4)


@pytest.mark.skipif(not shutil.which("tabix"), reason="needs tabix")
def test_tabix_indexes_gzipped_text(tmp_path):
    lines = [f"1\t{position}\t{'x' * 40}\n".encode() for position in range(1, 5000)]
    write_pieces(tmp_path / "y.tsv.gz", [b"".join(lines[:7]), b"", b"".join(lines[7:])])
    assert gzip.decompress((tmp_path / "y.tsv.gz").read_bytes()) == b"".join(lines)
    indexing = subprocess.run(["tabix", "-s1", "-b2", "-e2", "y.tsv.gz"], cwd=tmp_path, capture_output=True)
    assert (indexing.returncode, indexing.stderr) == (0, b"")
    assert subprocess.check_output(["tabix", "y.tsv.gz", "1:4000-4001"], cwd=tmp_path) == b"".join(lines[3999:4001])
