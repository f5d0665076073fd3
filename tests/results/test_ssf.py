import hashlib
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml

from gwas_mcei.cli.main import main
from gwas_mcei.errors import InputError
from gwas_mcei.results.exports import export
from tests.results.scans import make_statistics, make_variants, write_scan


@pytest.fixture
def scan(tmp_path):
    variants = make_variants([*(f"chr{number}" for number in range(1, 23)), "X", "PAR1", "Y", "chrM", "0"], 20)
    variants.loc[0, "position"] = -9
    variants.loc[1:3, "effect_allele"] = ["I", "<DEL>", "acg"]
    variants.loc[4, "id"] = "."
    statistics = make_statistics(540, hits={5: 50}, info=np.linspace(0.5, 1.02, 540) + 0.1)
    return write_scan(tmp_path / "scan", variants, {"y: <b>": statistics})


def test_only_valid_rows_are_written_and_the_rest_are_counted(scan, tmp_path):
    out = tmp_path / "y.tsv.gz"
    assert list(export(scan, out, genome_assembly="GRCh38").values()) == [491, 27, 19, 1, 2]
    table = pd.read_table(out, dtype=str, keep_default_na=False)
    assert list(table)[7:] == ["p_value", "rsid", "info", "n"]
    assert list(table["chromosome"].unique()) == [str(number) for number in range(1, 26)]
    assert (table["chromosome"] == "23").sum() == 38 and table["info"].astype(float).max() == 1
    assert (table["effect_allele"][0], table["rsid"][1], table["p_value"][2][-5:]) == ("ACG", "#NA", "e-545")
    metadata = yaml.safe_load((tmp_path / "y.tsv.gz-meta.yaml").read_text())
    assert metadata["data_file_md5sum"] == hashlib.md5(out.read_bytes()).hexdigest()
    assert (metadata["trait_description"], metadata["samples"][0]["sample_size"]) == (["y: <b>"], 200)


@pytest.mark.skipif(not shutil.which("gwas-ssf"), reason="needs gwas-sumstats-tools")
def test_the_catalogs_validator_accepts_the_export(scan, tmp_path):
    export(scan, tmp_path / "y.tsv.gz", genome_assembly="GRCh38")
    command = ["gwas-ssf", "validate", "--min-rows", "100", "y.tsv.gz"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "Data table is valid" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("labels", "autosomes", "expected"),
    [
        ([22, 23, 24, 25, 26], 22, [22, 23, 24, 23, 25]),
        ([19, 20], 19, [19, 23]),
        ([23, 24, 25], 25, [23, 24, 25]),
        ([22, 25], None, "give --autosomes"),
        ([23, "X"], None, "no code for autosome 23"),
        ([1, 29], None, "no code for autosome 29"),
        (["scaffold_7"], None, "no row meets"),
    ],
)
def test_numbered_chromosomes_are_never_guessed(tmp_path, labels, autosomes, expected):
    scan = write_scan(tmp_path / "scan", make_variants(labels, 1), {"y": make_statistics(len(labels))})
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            export(scan, tmp_path / "y.tsv", genome_assembly="any", autosomes=autosomes)
        assert list(tmp_path.iterdir()) == [scan]
    else:
        export(scan, tmp_path / "y.tsv", genome_assembly="any", autosomes=autosomes)
        assert list(pd.read_table(tmp_path / "y.tsv")["chromosome"]) == expected


def test_the_command_replaces_an_earlier_export_but_not_its_input(scan, tmp_path):
    (source,) = scan.glob("y*.tsv")
    before = source.read_bytes()
    command = ["export", source, "--genome-assembly", "GRCh38", "--out"]
    assert [main([*command, out]) for out in (tmp_path / "y.tsv", tmp_path / "y.tsv", source)] == [0, 0, 2]
    assert source.read_bytes() == before and not (tmp_path / "earlier").exists()
    sidecar = tmp_path / "y.tsv-meta.yaml"
    edited = sidecar.read_text() + "genotyping_technology: array\n"
    sidecar.write_text(edited)
    assert main([*command, tmp_path / "y.tsv"]) == 0
    assert (tmp_path / "earlier/1" / sidecar.name).read_text() == edited


def test_times_to_an_event_are_given_as_hazard_ratios(tmp_path):
    statistics = make_statistics(3, n_events=40)
    export(
        write_scan(tmp_path / "scan", make_variants([1], 3), {"y": statistics}),
        tmp_path / "y.tsv",
        genome_assembly="any",
    )
    table = pd.read_table(tmp_path / "y.tsv")
    assert list(table)[4:6] == ["hazard_ratio", "standard_error"]
    logs = statistics["beta"][:, None] + np.outer(statistics["standard_error"], [-1.959964, 0, 1.959964])
    np.testing.assert_allclose(table[["ci_lower", "hazard_ratio", "ci_upper"]], np.exp(logs), rtol=1e-6)
