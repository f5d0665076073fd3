import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from gwas_mcei.errors import InputError
from gwas_mcei.results import files
from gwas_mcei.results.files import SUFFIXES, file_stems, read_results, read_table, write_table
from gwas_mcei.results.inflation import lambda_gc
from gwas_mcei.results.writer import ResultWriter
from tests.results.scans import make_statistics, make_variants

VARIANTS = make_variants(["01", "X"], 50)


@pytest.mark.parametrize("suffix", SUFFIXES.values())
@pytest.mark.parametrize("units", [1, 1e-60, 1e60])
def test_results_survive_a_round_trip(tmp_path, monkeypatch, suffix, units):
    monkeypatch.setattr(files, "CHUNK_ROWS", 7)
    monkeypatch.setattr("gwas_mcei.results.writer.PRINTED_ROWS", 7)
    variants = VARIANTS.assign(id=["NA", '"quoted', ".", "007", *VARIANTS["id"][4:]])
    statistics = make_statistics(100, info=np.linspace(0, 1, 100), n_cases=np.arange(100))
    statistics["beta"] *= units
    writer, path = ResultWriter(variants), tmp_path / f"a[1]{suffix}"
    writer.write(path, statistics)
    table = read_results(path)
    pd.testing.assert_frame_equal(table, writer.frame(statistics), rtol=1e-6, atol=0)
    assert list(table["snp"]) == list(variants["id"])
    assert list(table["status"][18:20]) == ["ok", "low_mac"]
    np.testing.assert_allclose(table["beta"], statistics["beta"], rtol=1e-6)
    np.testing.assert_allclose(
        table["p_value"], chi2.sf((statistics["beta"] / units / statistics["standard_error"]) ** 2, 1), rtol=1e-6
    )


def test_the_text_has_the_documented_columns_and_p_values_of_any_size(tmp_path):
    logs = np.append([0, 36.9, 37.1, 308.5, 400, 399.99999999, 123456.789], np.geomspace(1e-6, 1e4, 92))
    statistics = make_statistics(100)
    statistics["neg_log_10_p_value"] = np.append(logs, np.nan)
    ResultWriter(VARIANTS).write(tmp_path / "a.tsv", statistics)
    header, *rows = (line.split("\t") for line in (tmp_path / "a.tsv").read_text().splitlines())
    assert " ".join(header) == (
        "chromosome base_pair_location effect_allele other_allele beta standard_error effect_allele_frequency "
        "p_value neg_log_10_p_value snp n status"
    )
    np.testing.assert_allclose([-float(Decimal(row[7]).log10()) for row in rows[:-1]], logs, rtol=0, atol=3e-7)
    assert rows[-1][7:9] == ["NA", "NA"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_is_an_os_error_and_keeps_the_old_file(tmp_path, pytestconfig):
    script = """
import pathlib, resource, sys
from tests.results.scans import *
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for path in list(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        ResultWriter(make_variants([1], 2000)).write(path, make_statistics(2000))
    except OSError:
        print("refused")
"""
    for suffix in SUFFIXES.values():
        (tmp_path / f"a{suffix}").write_text("old")
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", script, tmp_path], cwd=pytestconfig.rootpath, text=True
    )
    assert output.split() == ["refused"] * 3
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"] * 3


@pytest.mark.parametrize("suffix", SUFFIXES.values())
def test_a_cut_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    ResultWriter(VARIANTS).write(path, make_statistics(100))
    whole = path.read_bytes()
    for length in (0, 30, len(whole) - 30, len(whole) - 3):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            read_results(path)


def test_numbers_are_printed_as_python_rounds_them(tmp_path):
    rng = np.random.default_rng(0)
    edges = [0, 1, -1, 0.1, 1e-5, 9.9999996e-6, 999999.96, 123456.7, 1e6, 1e22, 1e-299, 1e307, np.inf, -np.inf]
    values = np.concatenate([edges, rng.normal(size=3000) * 10.0 ** rng.integers(-12, 12, 3000)])
    values[100:400] = rng.normal(size=300) * 10.0 ** rng.integers(-290, 300, 300)
    statistics = make_statistics(len(values))
    statistics["beta"], statistics["n"] = values, rng.integers(0, 10 ** rng.integers(1, 10, len(values)))
    variants = make_variants(["größe"], len(values)).assign(id=lambda table: table["id"] + "é" * 70)
    ResultWriter(variants).write(tmp_path / "a.tsv", statistics)
    rows = [line.split("\t") for line in (tmp_path / "a.tsv").read_text("utf-8").splitlines()[1:]]
    assert [float(row[4]) for row in rows] == [float(f"{value:.7g}") for value in values]
    assert " ".join(row[4] for row in rows[:10]) == "0.0 1.0 -1.0 0.1 0.00001 0.00001 1.0e6 123456.7 1.0e6 1.0e22"
    assert [row[10] for row in rows] == list(map(str, statistics["n"]))
    assert [row[9] for row in rows] == list(variants["id"])


def test_ordinary_names_are_their_own_stems():
    names = ["height", "LDL_c", "bmi.adj", "CD8+", "weight (kg)", "größe", "21001-0.0", "control"]
    assert file_stems(names) == {name: name for name in names}


def test_stems_are_safe_and_distinct_for_any_names(tmp_path):
    rng = np.random.default_rng(0)
    names = [
        "",
        "../x",
        "/etc/x",
        ".",
        "x.",
        "CON",
        "nul.txt",
        "Confounders",
        "é" * 300,
        "é" * 301,
        "bmi",
        "BMI",
        "<b>",
    ]
    names += [file_stems(["<b>"])["<b>"], *{"".join(rng.choice(list("aA./\\: \n*-"), 3)) for _ in range(500)}]
    stems = file_stems(names)
    assert len({stem.lower() for stem in stems.values()} | {"confounders", "con", "nul.txt"}) == len(names) + 3
    for stem in stems.values():
        assert stem[0] not in ".- " and stem[-1] not in ". " and not set(stem) & set('/\\:*<>"|?\n')
        (tmp_path / f"{stem}.parquet").touch()
    assert file_stems(["../x"])["../x"] == stems["../x"]


def test_small_tables_hold_no_formula_and_read_back(tmp_path):
    ids = ["=1+1", "@x", "-9", "+a", "NA", "007", "a\tb", "'x"]
    write_table(pd.DataFrame({"IID": ids, "z": [-1.5, np.nan] * 4}), tmp_path / "a.tsv")
    assert (tmp_path / "a.tsv").read_text().splitlines()[1:5] == ["'=1+1\t-1.5", "'@x\tNA", "-9\t-1.5", "'+a\tNA"]
    table = read_table(tmp_path / "a.tsv", text=["IID"])
    assert list(table["IID"]) == ids
    np.testing.assert_array_equal(table["z"], [-1.5, np.nan] * 4)


@pytest.mark.parametrize("count", [1, 1000, 1001])
def test_lambda_gc_equals_its_definition(count):
    squares = 1.3 * np.random.default_rng(0).chisquare(1, count)
    logs = np.append(-np.log10(chi2.sf(squares, 1)), np.nan)
    assert lambda_gc(logs) == pytest.approx(np.median(squares) / chi2.median(1))
    assert np.isnan(lambda_gc(logs[-1:]))


def test_a_hit_may_lack_one_of_its_tests(tmp_path):
    rows = make_statistics(2, interaction_beta=[0.5, np.nan])
    read = ResultWriter(make_variants([1], 2)).as_read(rows, tmp_path / "y.tsv")
    assert read["interaction_beta"].to_list() == [0.5, None]


def test_a_long_table_keeps_its_digits_and_missing_values(tmp_path):
    values = np.append(np.random.default_rng(0).normal(size=20_000), np.nan)
    write_table({"FID": np.full(len(values), "", object), "z": values, "tiny": values * 1e-200}, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text().endswith("\n\tNA\tNA\n")
    read = pd.read_table(tmp_path / "t.tsv")
    np.testing.assert_allclose(read[["z", "tiny"]], np.outer(values, [1, 1e-200]), rtol=1e-6)
