"""A few float32 routines of scipy's LAPACK and BLAS, called without Python's lock, which scipy's wrappers hold.

Matrices are in C order, so LAPACK sees their transposes. Those that are not yet so, or not float32, are copied.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
import scipy.linalg  # noqa: F401  (The runtime can limit the threads only of a library that is loaded.)
from numba.extending import get_cython_function_address

_TYPES = {bytes: "S1", int: "i4", float: "f4"}


def invert_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the upper triangular S for which S' V S = I, in place of a positive definite V."""
    n, matrix = len(matrix), np.ascontiguousarray(matrix, np.float32)
    _lapack("spotrf", b"L", n, matrix, n)
    _lapack("strtri", b"L", b"N", n, matrix, n)
    _call("cython_lapack", "slaset", b"U", n - 1, n - 1, 0.0, 0.0, matrix[1:], n)
    return matrix


def times_upper(values: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return values @ upper in place of the values, for a matrix from `invert_cholesky`."""
    (n_rows, n), values = values.shape, np.ascontiguousarray(values, np.float32)
    _call("cython_blas", "strmm", b"L", b"L", b"N", b"N", n, n_rows, 1.0, upper, n, values, n)
    return values


def eigenvectors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a symmetric matrix's ascending eigenvalues, and in its place their eigenvectors as rows."""
    n, matrix = len(matrix), np.ascontiguousarray(matrix, np.float32)
    if (room := 2 * n * (n + 64)) >= 1 << 31:  # More than this LAPACK's integers can count.
        nodes, columns = np.linalg.eigh(matrix)
        return nodes, columns.T.copy()
    nodes, reals, whole = np.empty(n, np.float32), np.empty(room, np.float32), np.empty(5 * n + 3, np.int32)
    _lapack("ssyevd", b"V", b"L", n, matrix, n, nodes, reals, len(reals), whole, len(whole))
    return nodes, matrix


def _lapack(name: str, *arguments: bytes | int | float | np.ndarray) -> None:
    status = np.zeros(1, np.int32)
    _call("cython_lapack", name, *arguments, status)
    if status[0]:
        raise np.linalg.LinAlgError(f"{name} failed with status {status[0]}")


def _call(library: str, name: str, *arguments: bytes | int | float | np.ndarray) -> None:
    arrays = [each if isinstance(each, np.ndarray) else np.array([each], _TYPES[type(each)]) for each in arguments]
    assert all(each.flags.c_contiguous and each.itemsize <= 4 for each in arrays)
    _routine(library, name, len(arrays))(*(each.ctypes.data for each in arrays))


@cache
def _routine(library: str, name: str, n_arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
