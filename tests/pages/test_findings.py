import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import false_discovery_control

from gwas_mcei.errors import InputError
from gwas_mcei.pages.report import report
from gwas_mcei.results.effective import independent_share
from gwas_mcei.results.files import read_results
from gwas_mcei.results.gene_map import GeneMap
from gwas_mcei.results.scan import Scan
from gwas_mcei.results.signals import SIGNAL_COLUMNS, write_signals
from gwas_mcei.results.tally import Tally
from gwas_mcei.results.thresholds import fdr_line, read_threshold
from tests.results.scans import make_genotypes, make_samples, make_statistics, make_variants, write_scan

VARIANTS = make_variants([1, 2], 100)
GENOTYPES = make_genotypes(VARIANTS, copies=[(11, 10)])
TRAITS = {"y": make_statistics(200, hits={10: 9, 11: 8, 150: 4}), "=ill": make_statistics(200, hits={13: -7})}
GFF = """##gff-version 3
Chr01\t.\tgene\t1090000\t1099000\t.\t-\t.\tID=a;Name=<b>Near;biotype=protein_coding
Chr01\t.\tgene\t1095000\t1105000\t.\t+\t.\tID=b;Name=Noncoding;biotype=lncRNA
Chr01\t.\tgene\t1140000\t1450000\t.\t+\t.\tID=c;Name=Long;biotype=protein_coding
Chr02\t.\tgene\t100\t200\t.\t+\t.\tID=d;Name=Far;biotype=protein_coding
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The report of two traits with genes, signals for one of them, and the study-wide threshold."""
    folder = write_scan(tmp_path_factory.mktemp("scan"), VARIANTS, TRAITS, confounder=None, independent_share=0.5)
    run = json.loads((folder / "run.json").read_text())
    run["traits"]["=ill"] |= {"type": "binary", "cases": 50}
    (folder / "run.json").write_text(json.dumps(run))
    members = read_results(folder / "y.tsv")[10:13].reindex(columns=SIGNAL_COLUMNS, fill_value=1)
    write_signals(
        folder / "signals/y.tsv", members.assign(pip=[0.7, 0.2, 0.1], base_pair_location=[1100000, 1200000, -9])
    )
    (folder / "signals.json").write_text(
        json.dumps({"format_version": 1, "model_id": "ab12", "traits": {"y": {"file": "signals/y.tsv"}}})
    )
    (folder / "genes.gff3.gz").write_bytes(gzip.compress(GFF.encode()))
    report(folder, genotypes=GENOTYPES, genes=folder / "genes.gff3.gz", threshold="effective", top=1)
    return folder


def test_one_table_has_every_traits_leads_with_loci_genes_and_signals(folder):
    table = pd.read_table(folder / "summary/leads.tsv", dtype=str, keep_default_na=False)
    columns = ["trait", "locus", "snp", "p_value", "signal", "pip", "nearest_gene", "gene_distance", "genes"]
    assert table[columns].to_numpy().tolist() == [
        ["y", "1", "rs10", "2.3e-19", "1", "0.7", "<b>Near", "1000", "<b>Near, Long"],
        ["y", "2", "rs150", "6.3e-5", "NA", "NA", "NA", "NA", "NA"],
        ["'=ill", "1", "rs13", "2.6e-12", "NA", "NA", "Long", "0", "Long"],
    ]
    beta, error = TRAITS["=ill"][13][["beta", "standard_error"]]
    ratios = table.loc[2, ["odds_ratio", "ci_lower", "ci_upper"]].astype(float)
    np.testing.assert_allclose(ratios, np.exp(beta + np.array([0, -1.96, 1.96]) * error), atol=6e-4)
    assert table.loc[0, "odds_ratio"] == "NA"
    (signal,) = pd.read_table(folder / "summary/signals.tsv").to_dict("records")
    assert [signal[name] for name in ("snp", "set_variants", "set_start", "set_end")] == ["rs10", 3, 1100000, 1200000]
    traits = pd.read_table(folder / "summary/traits.tsv")
    assert traits.loc[0, ["effective_tests", "threshold", "leads", "signals"]].tolist() == [95, 5.3e-4, 2, 1]


def test_the_page_draws_the_loci_and_their_regions(folder):
    page = (folder / "report.html").read_text()
    assert {path.stem for path in folder.glob("figures/region*")} == {"region-y-1_1100000", "region-y-2_5100000"}
    assert (folder / "figures/loci.png").exists() and "<b>Near" not in page and "&lt;b&gt;Near (1.0 kb)" in page


def test_a_scan_in_python_has_its_leads_and_regions(folder):
    run = json.loads((folder / "run.json").read_text())
    results = {name: read_results(folder / trait["file"]) for name, trait in run["traits"].items()}
    genes = GeneMap.read(folder / "genes.gff3.gz", ["1", "2"], 2)
    scan = Scan(results, make_samples().rename(columns=str.upper), run, genotypes=GENOTYPES, genes=genes)
    assert scan.leads[["snp", "clump_variants"]].to_numpy().tolist() == [["rs10", 2], ["rs13", 1]]
    variants, track = scan.region("y").axes
    in_ld = variants.get_legend().legend_handles[-1].get_color()
    assert [sorted(line.get_xdata()) for line in variants.lines if line.get_color() == in_ld] == [[1.1, 1.2]]
    assert [text.get_text() for text in track.texts][:2] == ["←<b>Near", "Long→"]
    assert "<td>binary</td>" in scan._repr_html_() and scan.qq("y")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="name one of the scan's traits"):
        scan.manhattan()


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        (["chr1", "chrX"], ["01", "23", "25"], ["chr1", "chrX", "chrX"]),
        (["Gm01", "Gm02", "scaffold_1"], ["1", "2"], ["Gm01", "Gm02"]),
        (["1", "2"], ["SL4.0ch02"], ["2"]),
        (["A01", "C01"], ["1"], None),
    ],
)
def test_chromosomes_match_however_they_are_spelled(tmp_path, theirs, ours, expected):
    (path := tmp_path / "genes.bed").write_text("".join(f"{name}\t9\t20\t{name}\n" for name in theirs))
    if expected is None:
        with pytest.raises(InputError, match="the scan's chromosomes are named like 1"):
            GeneMap.read(path, ours, 22)
    else:
        assert [GeneMap.read(path, ours, 22).nearest(label, 5) for label in ours] == [(name, 5) for name in expected]


def test_the_fdr_line_rejects_what_scipy_does():
    p = np.random.default_rng(0).random(1000) ** np.repeat([1, 8], [900, 100])
    np.testing.assert_array_equal(p < fdr_line(-np.log10(p), 1000), false_discovery_control(p) <= 0.05)
    with pytest.raises(InputError, match="bonferroni, effective, fdr, not 7"):
        read_threshold("7")


def test_the_effective_number_gives_the_error_rate_of_simulated_traits():
    rng, rows = np.random.default_rng(0), np.arange(256)
    genotypes = make_genotypes(make_variants([1], 256))
    for row in rows[rows % 16 > 0]:  # LD that fades along each block.
        genotypes.reader.block[row] = np.where(rng.random(50) < 0.04, *genotypes.reader.block[[row, row - 1]])
    share = independent_share(genotypes, rows, np.arange(200), np.empty((200, 0)), mac=5, maf=0)
    counts = genotypes.dense(rows)
    counts -= counts.mean(1, keepdims=True)
    z = counts / np.linalg.norm(counts, axis=1, keepdims=True) @ rng.standard_normal((200, 8000), np.float32)
    passing = np.mean(np.abs(z).max(0) > -ndtri(0.025 / (256 * share)))
    assert share < 0.6 and passing == pytest.approx(0.05, abs=0.012)


def test_an_interaction_gets_leads_of_its_own_even_with_max_p(tmp_path):
    logs = np.where(np.arange(200) == 50, 12.0, 0.3)
    extra = {"beta": 0.5, "standard_error": 0.07, "neg_log_10_p_value": logs}
    extra = {f"interaction_{name}": values for name, values in extra.items()} | {"joint_neg_log_10_p_value": logs}
    rows, tally = make_statistics(200, hits={10: 9}, **extra), Tally(1e-4)
    kept = next(tally.passing([rows]))
    assert list(kept["unit"]) == [10, 50] and sum(map(int, tally.summary()["weaker"].split())) == 188
    options = {"method": "lmm", "interaction": "smoker"}
    folder = write_scan(
        tmp_path, VARIANTS, {"y": rows}, dimension=0, confounder=None, options=options, exposures=["smoker"]
    )
    assert "y \N{MULTIPLICATION SIGN} smoker" in report(folder, genotypes=GENOTYPES).read_text("utf-8")
    table = pd.read_table(folder / "summary/leads.tsv")
    assert table[["test", "snp"]].to_numpy().tolist() == [["main", "rs10"], ["interaction", "rs50"]]
    assert table.loc[1, ["beta", "p_value"]].tolist() == [0.5, 1e-12]
    assert (folder / "figures/interaction-qq-y.png").exists()
