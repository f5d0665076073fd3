"""Many traits: --max-p, one data set for all, and the report's overview."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gwas_mcei
from gwas_mcei.errors import InputError
from gwas_mcei.results.inflation import spread_weaker


@pytest.fixture(scope="module")
def model(small, tmp_path_factory):
    table = pd.read_table(f"{small.prefix}.pheno.tsv", dtype={"FID": str, "IID": str})[["FID", "IID", "trait"]]
    table["_noise"] = np.random.default_rng(0).normal(size=len(table))
    table["ill"] = (table["trait"] > 0).astype(int)
    return gwas_mcei.fit(small.prefix, pheno=table, method="pca", out=tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def whole(small, model):
    return gwas_mcei.scan(small.prefix, model=model)


@pytest.mark.parametrize("max_p", [0.01, 1e-200])
def test_max_p_keeps_the_stronger_rows_and_counts_the_others(small, model, whole, tmp_path, max_p):
    options = {"model": model, "max_p": max_p, "report": False}
    strong = gwas_mcei.scan(small.prefix, out=tmp_path / "one", **options)
    halves = [gwas_mcei.scan(small.prefix, chr=part, out=tmp_path / part, **options).folder for part in ("4-6", "1-3")]
    joined = json.loads((gwas_mcei.gather(halves, tmp_path / "two") / "run.json").read_text())
    for name, every in whole.results.items():
        kept, record = every["p_value"] <= max_p, strong.run["traits"][name]
        assert list(strong.results[name]["snp"]) == list(every["snp"][kept])
        gathered = gwas_mcei.read_results(tmp_path / "two" / record["file"])
        pd.testing.assert_frame_equal(gathered, strong.results[name], rtol=1e-5)
        for key in ("lambda_gc", "status_counts"):
            assert record[key] == whole.run["traits"][name][key]
            assert joined["traits"][name][key] == pytest.approx(
                record[key], rel=0.04 * (key == "lambda_gc")
            )  # One bin.
        weaker = np.sort(every["neg_log_10_p_value"][~kept].dropna())
        np.testing.assert_allclose(spread_weaker(record["weaker"], max_p), weaker, rtol=0.04, atol=0.01)
    assert "only the rows with p" in gwas_mcei.report(tmp_path / "two", top=1).read_text("utf-8")
    with pytest.raises(InputError, match="overlap"):
        gwas_mcei.gather([halves[1], strong.folder], tmp_path / "twice")
    with pytest.raises(InputError, match="without --max-p"):
        gwas_mcei.compare([tmp_path / "one/trait.tsv", tmp_path / "two/trait.tsv"])
    with pytest.raises(InputError, match="without --max-p"):
        gwas_mcei.export(tmp_path / "one", tmp_path / "ssf.tsv", trait="trait", genome_assembly="GRCh38")


def test_a_dataset_reads_as_one_table_and_the_report_draws_its_strongest_traits(small, model, whole, tmp_path):
    gwas_mcei.scan(small.prefix, model=model, out_format="dataset", report=False, out=tmp_path)
    table = pl.read_parquet(tmp_path / "dataset")
    for name, every in whole.results.items():
        own = table.filter(trait=name)
        np.testing.assert_array_equal(own["beta"], every["beta"])
        assert own["n_cases"].is_null().all() == (name != "ill")
    gwas_mcei.report(tmp_path, top=1)
    least = {name: every["neg_log_10_p_value"].max() for name, every in whole.results.items()}
    assert [path.stem for path in tmp_path.glob("figures/qq-*")] == [f"qq-{max(least, key=least.get)}"]
    summary = pd.read_table(tmp_path / "summary/traits.tsv", index_col="trait")
    assert summary["neg_log_10_p_value"].to_dict() == pytest.approx(least, abs=1e-3)
