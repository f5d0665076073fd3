import os
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gwas_mcei.cli.main import main
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.formats import open_genotypes
from gwas_mcei.genotypes.store import convert
from gwas_mcei.results.association_plots import qq, thin
from gwas_mcei.results.comparison import compare
from gwas_mcei.results.files import write_table
from gwas_mcei.results.genome import genome_axis
from gwas_mcei.results.page import report
from gwas_mcei.simulate.cohort import simulate_cohort
from tests.results.scans import make_genotypes, make_samples, make_statistics, make_variants, take, write_scan

VARIANTS = make_variants([1, 2], 100)
HITS = make_statistics(200, hits={10: 9, 11: 8, 12: 7, 150: 5})


def leads(folder):
    return list(pd.read_table(folder / "leads/y.tsv")["snp"])


def test_leads_come_from_ld_then_from_the_saved_file_and_never_from_a_stale_one(tmp_path):
    rows = np.arange(5, 200)
    folder = write_scan(tmp_path / "scan", VARIANTS.iloc[rows], {"y": take(HITS, rows)})
    report(folder, genotypes=make_genotypes(VARIANTS, copies=[(11, 10)]))
    assert leads(folder) == ["rs10", "rs12", "rs150"]
    assert {path.stem for path in (folder / "figures").iterdir()} == {
        "manhattan-y",
        "qq-y",
        "confounder",
        "alpha",
        "bound",
        "variance",
    }
    assert "by distance" not in report(folder).read_text() and leads(folder) == ["rs10", "rs12", "rs150"]
    write_scan(folder, VARIANTS, {"y": make_statistics(200, hits={20: 9, 21: 8})})
    assert "by distance" in report(folder).read_text() and leads(folder) == ["rs20"]


@pytest.mark.parametrize(
    "changes",
    [
        {"dimension": 0, "confounder": None, "suffix": ".parquet"},
        {"dimension": 1, "confounder": {"alpha": None, "dimension": 1, "alpha_path": {}, "bound_per_epoch": []}},
    ],
)
def test_baselines_and_a_trait_with_no_test_get_a_page(tmp_path, changes):
    folder = write_scan(tmp_path, VARIANTS[:1], {"y": take(HITS, [19]), "x": take(HITS, [0])}, **changes)
    assert "No variant could be tested" in report(folder).read_text()
    assert leads(folder) == [] and not (folder / "figures/alpha.png").exists()


@pytest.mark.parametrize("as_store", [False, True])
def test_a_redraw_reopens_the_scans_genotypes(tmp_path, as_store):
    source = simulate_cohort(tmp_path / "c", n_samples=200, n_variants=200, n_chromosomes=2, ld_block=1).prefix
    genotypes = open_genotypes(convert(source, tmp_path / "store") if as_store else source)
    inputs = {"genotypes": [str(file) for file in genotypes.files]}
    folder = write_scan(tmp_path / "scan", genotypes.variants, {"y": HITS}, dimension=0, confounder=None, inputs=inputs)
    write_table(genotypes.samples[["fid", "iid"]].rename(columns=str.upper), folder / "confounders.tsv")
    assert "by distance" not in report(folder, clump_r2=0.5, clump_kb=1e6).read_text() and len(leads(folder)) == 4


def test_unfinished_and_newer_scans_are_refused(tmp_path, capsys):
    assert main(["report", tmp_path]) == 2 and "not a finished scan" in capsys.readouterr().err
    with pytest.raises(InputError, match="upgrade"):
        report(write_scan(tmp_path, VARIANTS, {"y": HITS}, format_version=2))


def test_thinning_leaves_a_point_within_a_cell_of_every_point():
    x, y = np.random.default_rng(0).exponential(size=(2, 5000))
    shown = thin(x, y, 31, 21)
    near = (np.abs(x[:, None] - x[shown]) <= np.ptp(x) / 30) & (np.abs(y[:, None] - y[shown]) <= np.ptp(y) / 20)
    assert near.any(1).all() and len(shown) < 400


def test_uniform_p_values_lie_on_the_qq_diagonal():
    x, y = qq({"a": -np.log10(np.arange(1, 100_000) / 100_000)}).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(x, y)
    assert x.max() == 5 and len(x) < 4000


def test_the_axis_sorts_chromosomes_and_sets_unplaced_variants_apart():
    axis = genome_axis(pl.Series(["MT", "chr10", "X", "2", "2", "2"]), np.array([5, 5, 5, -9, 900, 100]))
    assert axis.names == ["2", "chr10", "X", "MT", "?"]
    assert list(np.argsort(axis.x)) == [5, 4, 1, 2, 0, 3]
    assert list(np.argsort(genome_axis(pl.Series(["2", "1", "2"]), np.zeros(3)).x)) == [1, 0, 2]


@pytest.mark.skipif(not (shutil.which("chromium") and shutil.which("chromedriver")), reason="needs Chromium")
def test_pages_show_their_pictures_and_keep_names_as_text_in_a_browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    names = ["<script>document.title='run'</script>", "../x $\\bad$"]
    folder = write_scan(tmp_path / "scan", VARIANTS, dict.fromkeys(names, HITS), warnings=["<b>bold</b>"])
    labels = make_samples()[["fid", "iid"]].assign(group=["$\\bad$", "_b"] * 100)
    page = report(folder, genotypes=make_genotypes(VARIANTS), labels=labels, label_name="group")
    compare([folder, folder], tmp_path / "both", trait=names[0], names=names)
    assert {path.name for path in tmp_path.iterdir()} == {"scan", "both"}

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    for flag in flags.split() + (["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        for path, pictures in (tmp_path / "both/comparison.html", 4), (page, 8):
            browser.get(path.as_uri())
            assert all(name in browser.find_element("tag name", "main").text for name in names)
            assert browser.execute_script("return document.scripts.length") == 0
            assert browser.execute_script("return [...document.images].filter(i => i.naturalWidth).length") == pictures
            assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        assert browser.find_element("css selector", ".warnings li").text == "<b>bold</b>"
        browser.find_element("link text", names[1]).click()
        assert browser.find_element("css selector", ":target h2").text == names[1]
