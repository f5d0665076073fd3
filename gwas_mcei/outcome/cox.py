"""Cox's partial likelihood, with delayed entry and Efron's rule for ties.

Times matter only by their order, so a sample is three numbers: it is at risk at the distinct event times from number
FIRST to just before number LAST, and EVENT says whether it has an event at the last of those.
"""

import numpy as np

from gwas_mcei.compiled import kernel

FIRST, LAST, EVENT = range(3)
# A hazard this far below the greatest would be lost in the rounding of the sums.
WIDEST_LOG_RATIO = 30.0


def ranked(times: np.ndarray) -> np.ndarray:
    """Turn columns of entry, exit and event into that form. A sample is at risk after its entry and up to its exit."""
    events = np.unique(times[times[:, EVENT] == 1, LAST])
    return np.column_stack([np.searchsorted(events, times[:, :EVENT], side="right"), times[:, EVENT]])


def log_likelihood(values: np.ndarray, eta: np.ndarray) -> float:
    risk = _relative_risk(eta)
    totals = _risk_sums(values, risk, np.empty((len(eta), 0)))[0]
    return float(np.log(risk[values[:, EVENT] == 1] / totals[:, 0]).sum())


def derivatives(values: np.ndarray, eta: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the martingale residuals, and the information about the columns' coefficients."""
    risk, columns = _relative_risk(eta), np.ascontiguousarray(columns)
    sums, *events = _risk_sums(values, risk, columns)
    expected, means = _expected(values, risk, sums[:, 0].copy(), *events)[0], sums[:, 1:] / sums[:, :1]
    whitened = columns * np.sqrt(expected)[:, None]
    return values[:, EVENT] - expected, whitened.T @ whitened - means.T @ means


def expected_events(values: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's expected events, and the information about its own log hazard."""
    risk = _relative_risk(eta)
    sums, *events = _risk_sums(values, risk, np.empty((len(eta), 0)))
    return _expected(values, risk, sums[:, 0], *events)


def _relative_risk(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(eta - eta.max(), -WIDEST_LOG_RATIO), dtype=np.float64)


@kernel
def _risk_sums(values: np.ndarray, risk: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return for each event the sums of risk x (1, columns) over those at risk; its time; and the share of the tied
    samples that Efron's rule has taken out by then.
    """
    n_times, width = int(values[:, LAST].max()), 1 + columns.shape[1]
    changes, tied, counts = np.zeros((n_times + 1, width)), np.zeros((n_times, width)), np.zeros(n_times, np.int64)
    for sample in range(len(risk)):
        first, last, event = int(values[sample, FIRST]), int(values[sample, LAST]), int(values[sample, EVENT])
        for column in range(width if last > first else 0):
            term = risk[sample] * (columns[sample, column - 1] if column else 1.0)
            changes[last, column] += term
            changes[first, column] -= term
            if event:
                tied[last - 1, column] += term
        if event:
            counts[last - 1] += 1
    place, at_risk = counts.sum(), np.zeros(width)
    sums, times, shares = np.empty((place, width)), np.empty(place, np.int64), np.empty(place)
    for time in range(n_times - 1, -1, -1):
        for column in range(width):
            at_risk[column] += changes[time + 1, column]
        at_risk[0] = max(at_risk[0], tied[time, 0])
        for turn in range(counts[time]):
            place -= 1
            times[place], shares[place] = time, turn / counts[time]
            for column in range(width):
                sums[place, column] = at_risk[column] - shares[place] * tied[time, column]
    return sums, times, shares


@kernel
def _expected(
    values: np.ndarray, risk: np.ndarray, totals: np.ndarray, times: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # The baseline hazard's steps and their squares: summed up to each time, and what the tied samples are spared.
    summed, spared = np.zeros((2, 2, int(values[:, LAST].max()) + 1))
    for event, time in enumerate(times):
        step, kept = 1 / totals[event], 1 - shares[event]
        summed[0, time + 1] += step
        summed[1, time + 1] += step * step
        spared[0, time + 1] += step * (1 - kept)
        spared[1, time + 1] += step * step * (1 - kept * kept)
    steps, squares = np.cumsum(summed[0]), np.cumsum(summed[1])
    expected, information = np.empty(len(risk)), np.empty(len(risk))
    for sample in range(len(risk)):
        first, last, own = int(values[sample, FIRST]), int(values[sample, LAST]), values[sample, EVENT]
        expected[sample] = max(risk[sample] * (steps[last] - steps[first] - own * spared[0, last]), 0.0)
        lost = risk[sample] ** 2 * (squares[last] - squares[first] - own * spared[1, last])
        information[sample] = expected[sample] - lost
    return expected, information
