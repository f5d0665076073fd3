import numpy as np
import pytest

from gwas_mcei.engine.lapack import eigenvectors, invert_cholesky, times_upper


@pytest.mark.parametrize("n", [1, 2, 7, 130])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_routines_match_numpy(n, order):
    rng = np.random.default_rng(n)
    values = rng.normal(size=(2 * n + 3, n))
    matrix = values.T @ values / len(values)
    upper = invert_cholesky(matrix.astype(np.float32, order=order))
    np.testing.assert_allclose(upper, np.linalg.inv(np.linalg.cholesky(matrix)).T, atol=1e-4)
    np.testing.assert_allclose(times_upper(values.copy(order), upper), values @ upper, atol=1e-4)
    nodes, axes = eigenvectors(matrix.astype(np.float32, order=order))
    np.testing.assert_allclose(nodes, np.linalg.eigvalsh(matrix), atol=1e-4)
    np.testing.assert_allclose(axes.T * nodes @ axes, matrix, atol=1e-4)


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        invert_cholesky(np.array([[1, 2], [2, 1]], np.float32))
