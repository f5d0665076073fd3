import numpy as np
import pytest

from gwas_mcei.association.moments import N_SQUARED, CallBlock, DosageBlock, Operand
from gwas_mcei.genotypes.packing import to_packed


def plain_moments(counts, fixed, own):
    called, mean = ~np.isnan(counts), np.nanmean(counts, axis=1)
    centred = np.nan_to_num(counts - mean[:, None])
    return called @ fixed, mean, centred @ fixed, centred @ own, centred**2 @ fixed[:, :N_SQUARED]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("form", ["calls", "rough calls", "dosages"])
def test_sums_match_plain_ones_for_rare_common_and_patchy_variants(form, seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(200, 2500), 90
    frequency, missing = rng.choice([0, 0.004, 0.3, 0.996, 1], (m, 1)), rng.choice([0, 0.01, 0.4], (m, 1))
    counts = rng.binomial(2, frequency, (m, n)).astype(np.float32)
    if form == "dosages":
        counts[::3] = 0.9 * counts[::3] + 0.03
        counts[1::3] += (counts[1::3] == 1) * rng.uniform(-0.9, 0.9, n)
    counts[rng.random((m, n)) < missing] = np.nan
    samples = rng.permutation(n)[: n - 30]
    fixed = np.column_stack([np.ones(n - 30), rng.random((n - 30, 4))])
    own = rng.normal(size=(n - 30, 7 * seed))
    if form == "dosages":
        found = DosageBlock(counts).moments(Operand.for_dosages(fixed, own, samples, n))
    else:
        operand = Operand.for_calls(fixed, own, samples, n, 3 if form == "calls" else 1)
        found = CallBlock(to_packed(counts), n, "cpu").moments(operand)
    for name, one, other in zip(
        found._fields, found, plain_moments(counts[:, samples].astype(float), fixed, own), strict=True
    ):
        rough = form == "rough calls" and name == "own"
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=0.06 * np.sqrt(n) if rough else 1e-3, err_msg=name)
    assert np.abs(found.squares[frequency[:, 0] % 1 == 0, 0]).max() < 1e-6
