"""The one way that a loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that runs without Python's lock, and divides by zero as numpy does."""
    return numba.njit(nogil=True, cache=True, error_model="numpy")(function)
