import numpy as np
import pandas as pd
import statsmodels.api as sm

from gwas_mcei.simulate.paper import simulate_paper
from workflows import paper_clinical, paper_simulation


def test_baselines_equal_dense_fits():
    data = simulate_paper(0.5, n_rows=150, n_treatments=8)
    estimates = paper_simulation.estimate_all(data, 2, steps=0, seed=0)
    treatments, outcome = data.treatments - data.treatments.mean(0), data.outcome
    vectors, singular_values, _ = np.linalg.svd(treatments, full_matrices=False)
    scores = vectors[:, :2] * singular_values[:2]
    pca = [sm.OLS(outcome, np.column_stack([t, scores, np.ones(150)])).fit().params[0] for t in treatments.T]
    np.testing.assert_allclose(estimates["PCA"], pca)

    random = {"z": "0 + z1 + z2"}
    table = pd.DataFrame({"y": outcome, "z1": scores[:, 0], "z2": scores[:, 1], "group": 0})
    null = sm.MixedLM.from_formula("y ~ 1", table, groups="group", vc_formula=random, re_formula="0").fit(method="nm")
    covariance = null.vcomp[0] * scores @ scores.T + null.scale * np.eye(150)
    lmm = [sm.GLS(outcome, sm.add_constant(t), covariance).fit().params[1] for t in treatments.T]
    np.testing.assert_allclose(estimates["LMM"], lmm, atol=2e-3)


def test_the_simulation_writes_its_table_and_figure(tmp_path, capsys):
    paper_simulation.main(
        ["--out", str(tmp_path), "--gammas", "0.7", "--redraws", "2", "--rows", "500", "--steps", "2"]
    )
    errors = pd.read_csv(tmp_path / "paper_simulation.tsv", sep="\t")
    assert len(errors) == 3 * 2 * 6 and (errors["scaled_error"] > 0).all()
    assert "| 2, 40 | 0.7 |" in capsys.readouterr().out
    assert (tmp_path / "paper_simulation.png").stat().st_size > 10_000


def test_the_clinical_analysis_finds_a_planted_effect(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(300, 2)), columns=["urea", "sodium"])
    table.assign(days=rng.exponential(1 + 3 * table["urea"])).to_csv(tmp_path / "stays.csv", index=False)
    paper_clinical.main([str(tmp_path / "stays.csv"), "--out", str(tmp_path), "--stay", "days", "--labs", *table])
    effects = pd.read_csv(tmp_path / "effects.tsv", sep="\t", index_col="treatment")
    assert effects.loc["urea", "ci_lower"] > 0 > effects.loc["sodium", "ci_lower"]
    assert "| urea | +" in capsys.readouterr().out
