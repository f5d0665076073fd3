"""Numbers that may stand for a missing value."""

import numpy as np

NEGATIVE_CODES = (-9, -99, -999, -9999, -99999, -99.9, -999.9, -9999.9)
POSITIVE_CODES = (9, 99, 999, 9999, 99999)


def missing_codes(values: np.ndarray) -> tuple[list[float], list[float]]:
    """Return the codes in a column that cannot be real values of it, and those that could be."""
    present = values[~np.isnan(values)]
    is_code = np.isin(present, NEGATIVE_CODES)
    others, sure, doubtful = present[~is_code], list[float](), list[float]()
    while len(others) and (top := others.max()) in POSITIVE_CODES and _stands_apart(top, rest := others[others < top]):
        (sure if np.unique(rest).tolist() in ([0, 1], [1, 2]) else doubtful).append(top)
        others = rest
    for code in np.unique(present[is_code]):
        (doubtful if _is_among(code, others) else sure).append(code)
    return sure, doubtful


def _stands_apart(code: float, rest: np.ndarray) -> bool:
    """Return whether a code is further from the other values than they are from each other."""
    if not len(rest) or (code == 9 and (np.ptp(rest) == 0 or (rest % 1).any())):
        return False  # Among measurements, or as one of two scores, 9 is an ordinary number.
    return bool(code - rest.max() > np.ptp(rest))


def _is_among(code: float, others: np.ndarray) -> bool:
    """Return whether a column has other negative values, and a negative code lies in or near their range."""
    if not (others < 0).any():
        return False
    low, middle, high = np.quantile(others, [0, 0.5, 1])
    return bool(low - max(1, (middle - low) / 4) <= code <= high + max(1, (high - middle) / 4))
