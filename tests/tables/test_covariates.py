import logging

import numpy as np
import pandas as pd
import pytest
from numpy import nan

from gwas_mcei.errors import InputError
from gwas_mcei.tables.covariates import Covariates, covariate_basis, load_covariates
from tests.tables.helpers import IIDS, cohort, write, write_columns


def basis_of(*columns, used=None):
    covariates = Covariates(tuple("uvwxyz"[: len(columns)]), np.column_stack(columns).astype(float))
    return covariate_basis(covariates, np.ones(len(columns[0]), bool) if used is None else used)


def test_numbers_categories_and_missing_samples(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    path = write_columns(tmp_path, age="30|41|-9|50|61|35", site="b|a|a|None|b|NA", batch="1|2.0|2|1|01|2")
    covariates = load_covariates(path, cohort([*IIDS, "g"]), categorical=["batch"])
    assert covariates.names == ("age", "site (category 2)", "site (category 3)", "batch (category 2)")
    expected = [[30, 0, 1, 0], [41, 1, 0, 1], [nan] * 4, [50, 0, 0, 0], [61, 0, 1, 0], [nan] * 4, [nan] * 4]
    np.testing.assert_array_equal(covariates.values, expected)
    for line in "age: numeric", "site: categorical, 3", "batch: categorical, 2", "3 samples lack a covariate":
        assert line in caplog.text


def test_empty_and_constant_columns_cost_no_samples(tmp_path, caplog):
    covariates = load_covariates(
        write_columns(tmp_path, e="|||||", k="1|1||1|1|1", t="x|x|x||x|x", u="1|2|3|4|5|6"), cohort()
    )
    assert (covariates.names, covariates.values.ravel().tolist()) == (("u",), [1, 2, 3, 4, 5, 6])
    assert all(f"Dropped covariate {name}" in caplog.text for name in "ekt")


def test_a_stray_word_is_not_a_category(tmp_path):
    path = write_columns(tmp_path, age="30|41|unknown|50|61|35", sex="1|2|1|2|1|2")
    with pytest.raises(InputError, match=r"line 4, column 'age': 'unknown' is a word among numbers.*--categorical"):
        load_covariates(path, cohort())
    assert load_covariates(path, cohort(), names=["sex"]).names == ("sex",)
    assert len(load_covariates(path, cohort(), names=["sex"], categorical=["age"]).names) == 6


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"u": "30|41|x|x|x|x"}, "word among numbers"),
        ({"u": "3kg|4kg|5kg|6kg|7kg|8kg"}, "6 categories, such as '3kg'"),
        ({"u": "Oslo|Oslo.|Rome|Rome|Oslo|Rome"}, "'Oslo' and 'Oslo.' differ only"),
        ({"u": "5%|5%|7%|7%|5%|7%"}, "'5%' is a formatted number"),
        ({"u": "M|F|m|F|M|F"}, "'M' and 'm' differ only in letter case"),
        ({"u": "1|2|Inf|4|5|6"}, "not finite"),
        ({"u": "-9|-12|3|4|5|6"}, "--minus-nine"),
        ({"u": "1|2||||", "v": "||3|4|5|6"}, "no sample has every covariate; leave out 'u'"),
    ],
)
def test_doubtful_covariates_are_refused(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        load_covariates(write_columns(tmp_path, **columns), cohort())


def test_other_sources(tmp_path):
    assert load_covariates(write(tmp_path, "Fa a 1 x\nFb b 2 y\n"), cohort()).names == ("covar1", "covar2 (category 2)")
    frame = pd.DataFrame({"batch": pd.Categorical([1, 2, 3, 1, 2, 3]), "smokes": [True, False] * 3}, index=IIDS)
    assert load_covariates(frame, cohort()).names == ("batch (category 2)", "batch (category 3)", "smokes (category 2)")
    basis, dropped = covariate_basis(load_covariates(None, cohort()), np.arange(6) < 4)
    np.testing.assert_allclose(basis, np.full((4, 1), 0.5))
    assert not dropped
    with pytest.raises(InputError, match="--covar"):
        load_covariates(None, cohort(), names=["age"])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1e150, 0), (-1, 20240101), (1e-3, 1e6)])
def test_basis_spans_the_covariates_in_any_units(scale, offset):
    u, v, y = np.random.default_rng(0).normal(size=(3, 50))
    basis, dropped = basis_of(u * scale + offset, np.full(50, 0.1), v, u - 2 * v + 3)
    assert dropped == ["v", "x"]
    np.testing.assert_allclose(basis.T @ basis, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(basis[:, 0], 50**-0.5)
    design = np.column_stack([np.ones(50), u, v])
    np.testing.assert_allclose(basis @ (basis.T @ y), design @ np.linalg.lstsq(design, y, rcond=None)[0], atol=1e-6)


def test_basis_is_judged_on_the_used_samples():
    year = np.arange(1990.0, 2020)
    basis, dropped = basis_of(year, year**2, year < 1995, used=year >= 1995)
    assert (basis.shape, dropped) == ((25, 3), ["w"])
    basis, dropped = basis_of(year, year**2, np.sin(year), used=year < 1992)
    assert (basis.shape, dropped) == ((2, 2), ["v", "w"])
