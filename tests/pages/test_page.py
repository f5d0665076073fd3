import json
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
from gwas_mcei.pages.comparison import compare
from gwas_mcei.pages.report import report
from gwas_mcei.plots.associations import manhattan, qq, thin
from gwas_mcei.plots.figures import figure_style
from gwas_mcei.plots.genome import genome_axis
from gwas_mcei.plots.models import confounder_plot
from gwas_mcei.results.files import write_table
from gwas_mcei.simulate.cohort import simulate_cohort
from tests.results.scans import make_genotypes, make_samples, make_statistics, make_variants, write_scan

VARIANTS = make_variants([1, 2], 100)
HITS = make_statistics(200, hits={10: 9, 11: 8, 12: 7, 150: 5})


def leads(folder):
    return list(pd.read_table(folder / "leads/y.tsv")["snp"])


def test_leads_come_from_ld_then_from_the_saved_file_and_never_from_a_stale_one(tmp_path):
    rows = np.arange(5, 200)
    folder = write_scan(tmp_path / "scan", VARIANTS.iloc[rows], {"y": HITS[rows]})
    report(folder, genotypes=make_genotypes(VARIANTS, copies=[(11, 10)]), regions=1)
    assert leads(folder) == ["rs10", "rs12", "rs150"]
    assert {path.stem for path in (folder / "figures").iterdir()} == {
        "manhattan-y",
        "qq-y",
        "region-y-1_1100000",
        "confounder",
        "alpha",
        "bound",
        "variance",
    }
    assert "by distance" not in report(folder).read_text() and leads(folder) == ["rs10", "rs12", "rs150"]
    assert not list(folder.glob("figures/region*"))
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
    folder = write_scan(tmp_path, VARIANTS[:1], {"y": HITS[[19]], "x": HITS[[0]]}, **changes)
    assert "No variant could be tested" in report(folder).read_text()
    assert leads(folder) == [] and not (folder / "figures/alpha.png").exists()


@pytest.mark.parametrize("as_store", [False, True])
def test_a_redraw_reopens_the_scans_genotypes(tmp_path, as_store):
    source = simulate_cohort(tmp_path / "c", n_samples=200, n_variants=200, n_chromosomes=2, ld_block=1).prefix
    genotypes = open_genotypes(convert(source, tmp_path / "store") if as_store else source)
    inputs = {"genotypes": [str(file) for file in genotypes.files]}
    folder = write_scan(tmp_path / "scan", genotypes.variants, {"y": HITS}, dimension=0, confounder=None, inputs=inputs)
    write_table(
        genotypes.samples[["fid", "iid"]].rename(columns=str.upper), folder / "individual-level/confounders.tsv"
    )
    assert "by distance" not in report(folder, clump_r2=0.5, clump_kb=1e6).read_text() and len(leads(folder)) == 4


def test_unfinished_and_newer_scans_are_refused(tmp_path, capsys):
    assert main(["report", tmp_path]) == 2 and "not a finished scan" in capsys.readouterr().err
    with pytest.raises(InputError, match="upgrade"):
        report(write_scan(tmp_path, VARIANTS, {"y": HITS}, format_version=2))


def test_a_file_cut_at_the_end_of_a_line_is_refused(tmp_path, capsys):
    folder = write_scan(tmp_path / "scan", VARIANTS, {"y": HITS})
    (folder / "y.tsv").write_text("".join((folder / "y.tsv").read_text().splitlines(keepends=True)[:-1]))
    export = ["export", folder / "y.tsv", "--genome-assembly", "any", "--out", tmp_path / "y.tsv"]
    for command in ["report", folder], export, ["compare", folder, folder, "--out", tmp_path / "both"]:
        assert main(command) == 2 and "has 199 rows" in capsys.readouterr().err


def test_a_shared_folder_gets_a_page_that_gives_heritability_in_full(tmp_path):
    folder = write_scan(tmp_path, VARIANTS, {"y": make_statistics(200, hits={10: 9})})
    shutil.rmtree(folder / "individual-level")
    run = json.loads((folder / "run.json").read_text())
    run["traits"]["y"] |= {"heritability_se": 0.07, "confounder_share": 0.23, "heritability_scale": "liability"}
    (folder / "run.json").write_text(json.dumps(run))
    page = " ".join(report(folder).read_text().split())
    assert "0.40 (liability) <td>0.07<td>0.23" in page and "1 lead with" in page and "1 leads" not in page


@pytest.mark.parametrize("dimension", [1, 4])
def test_the_picture_of_z_shows_no_sample_and_no_rare_label(dimension):
    z = np.random.default_rng(0).normal(size=(200, dimension))
    z[0], z[100:] = 50, z[100:] + 20
    named = pd.Series(["north"] * 190 + [f"Person {number}" for number in range(10)])
    for labels in named, pd.Series(np.arange(200.0)).mask(z[:, 0] == 50):
        with figure_style("png"):
            figure = confounder_plot(z, labels)
        panel = figure.axes[0]
        x = np.concatenate(
            [line.get_xdata() for line in panel.lines] + [c.get_offsets()[:, 0] for c in panel.collections]
        )
        assert 20 <= len(x) <= 40 and not np.isin(x, z).any() and x.max() < 30
        assert not ((x > 4) & (x < 16)).any()
        texts = [text.get_text() for legend in figure.legends for text in legend.texts]
        assert texts == (["(other) (10)", "north (190)"] if labels is named else [])


def test_the_labels_of_leads_do_not_collide():
    axis = genome_axis(pl.Series(["1"] * 100), np.arange(1, 101))
    with figure_style("png"):
        figure = manhattan(
            axis, np.full(100, 9.0), title="", threshold=5e-8, leads=dict.fromkeys(range(0, 100, 5), "W" * 20)
        )
        boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) > 1 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_thinning_leaves_a_point_within_a_cell_of_every_point():
    x, y = np.random.default_rng(0).exponential(size=(2, 5000))
    shown = thin(x, y, 31, 21)
    near = (np.abs(x[:, None] - x[shown]) <= np.ptp(x) / 30) & (np.abs(y[:, None] - y[shown]) <= np.ptp(y) / 20)
    assert near.any(1).all() and len(shown) < 400


def test_uniform_p_values_lie_on_the_qq_diagonal():
    x, y = qq({"a": -np.log10(np.arange(1, 100_000) / 100_000)}).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(x, y)
    assert x.max() == 5 and len(x) < 4000


def test_the_axis_sorts_chromosomes_and_keeps_unplaced_variants_in_their_own():
    axis = genome_axis(pl.Series(["MT", "chr10", "X", "2", "2", "2"]), np.array([5, 5, 5, -9, 900, 100]))
    assert axis.names == ["2", "chr10", "X", "MT"]
    assert list(np.argsort(axis.x)) == [5, 4, 3, 1, 2, 0] and axis.x[3] < axis.edges[1]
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
        for path, pictures in (tmp_path / "both/comparison.html", 4), (page, 9):
            browser.get(path.as_uri())
            assert all(name in browser.find_element("tag name", "main").text for name in names)
            assert browser.execute_script("return document.scripts.length") == 0
            assert browser.execute_script("return [...document.images].filter(i => i.naturalWidth).length") == pictures
            assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        assert browser.find_element("css selector", ".warnings li").text == "<b>bold</b>"
        browser.find_element("link text", names[1]).click()
        assert browser.find_element("css selector", ":target h2").text == names[1]
