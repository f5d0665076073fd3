import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from gwas_mcei.engine import products, vectors
from gwas_mcei.engine.chunk import Chunk
from gwas_mcei.engine.decoding import count_calls
from gwas_mcei.engine.digits import Digits
from gwas_mcei.engine.groups import choose_groups
from gwas_mcei.engine.memory import MemoryPlan, granted_memory, parse_memory
from gwas_mcei.engine.panel import build_panel
from gwas_mcei.engine.runtime import granted_cores, open_runtime
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.packing import take_samples, to_dense, to_packed
from tests.cohorts import in_memory, independent, standardised


@pytest.mark.parametrize("seed", range(12))
def test_packed_routines_match_dense_ones_at_any_shape(seed):
    rng = np.random.default_rng(seed)
    m, n, k = rng.integers(1, 400), rng.integers(30, 300), rng.integers(1, 20)
    counts = independent(rng, m, n, missing=0.1)
    packed = to_packed(counts)
    if n % 4:
        packed[:, -1] |= 0b01000000  # Padding need not be zero.
    np.testing.assert_array_equal(to_dense(packed, n), counts)
    order = rng.permutation(n)[:17]
    np.testing.assert_array_equal(to_dense(take_samples(packed, order), 17), counts[:, order])
    classes = [counts == 2, np.isnan(counts), counts == 1, counts == 0]
    np.testing.assert_array_equal(count_calls(packed, n).T, np.sum(classes, axis=2))
    chunk, x = Chunk.of(packed, n), standardised(counts)
    right, left = rng.normal(size=(n, k)) * 10.0 ** rng.integers(-8, 8, k), rng.normal(size=(m, k))
    np.testing.assert_allclose(chunk.dense(slice(5, 22)), x[:, 5:22], atol=1e-5)
    np.testing.assert_allclose(chunk.times(Digits.of(right, 3)) / right.std(0), x @ right / right.std(0), atol=1e-4)
    np.testing.assert_allclose(chunk.transposed_times(left, 2), x.T @ left, atol=2e-2)
    used = rng.random(n) < 0.8
    gram = chunk.gram(used, lambda task, bands: [*map(task, bands)])
    np.testing.assert_allclose(gram, x[:, used] @ x[:, used].T, atol=1e-3)


@pytest.mark.parametrize("levels", [(0, 1, 126, 127), (0, 9, 63, 126, 126, 126), (1, 2, 2, 2), (30, 31), (0,)])
@pytest.mark.parametrize("route", ["vectors", "floats", "tensors"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 13, 5), (9, 2051, 33), (300, 600, 200), (1030, 70, 17)])
def test_every_route_is_exact_on_extreme_values(shape, route, levels, monkeypatch):
    monkeypatch.setenv(products.FORCE_FLOAT, "1" * (route == "floats"))
    rng, (m, width, k) = np.random.default_rng(0), shape
    packed, values = rng.integers(0, 256, (m, width), np.uint8), rng.choice(levels, (m, 4)).astype(np.uint8)
    values[:, 0], values[:, 3] = max(levels), 0
    packed[0], packed[:, -1] = 0, 0  # With a column of equal digits, these give the largest sums of all.
    codes = (packed[:, :, None] >> np.arange(0, 8, 2) & 3).reshape(m, -1)
    plain, calls = np.take_along_axis(values, codes, axis=1), torch.tensor(packed) if route == "tensors" else packed
    right, left = (rng.choice([-127, 3, 127], (size, k)).astype(np.int8) for size in (4 * width - 1, m))
    right[:, 0], left[:, 0] = -127, 127
    some = slice(width // 3, width)
    rows, exact = np.flatnonzero(np.arange(m) % 3 != 1), plain[:, :-1].astype(float) @ right
    np.testing.assert_array_equal(products.times(calls, values[rows], right, rows)[:, :k], exact[rows])
    np.testing.assert_array_equal(
        products.transposed_times(calls, values, left, some)[:, :k], plain.T[4 * some.start :].astype(float) @ left
    )
    np.testing.assert_array_equal(products.integer_product(plain[:, :-1].astype(np.int8), right), exact)


@pytest.mark.skipif(not vectors.HAS_VNNI, reason="the test above has run on AVX2 already")
def test_the_avx2_route_on_a_newer_processor():
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-k", "extreme and vectors"]
    assert subprocess.run(command, env=os.environ | older, check=False).returncode == 0


@pytest.mark.skipif(vectors.HAS_VNNI or not vectors.IS_AVAILABLE, reason="needs AVX2 without VNNI")
def test_the_vnni_route_on_an_older_processor(tmp_path):
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-k", "extreme and vectors"]
    command += ["-p", "tests.engine.emulated_vnni"]
    apart = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    assert subprocess.run(command, env=os.environ | apart, check=False).returncode == 0


@pytest.mark.parametrize("force_float", ["", "1"])
def test_half_a_million_homozygotes_do_not_overflow(force_float, monkeypatch):
    monkeypatch.setenv(products.FORCE_FLOAT, force_float)
    n = 500_000
    counts = np.full((3, n), 2, np.float32)
    counts[1, ::1000] = 0
    values = np.column_stack([np.ones(n), -np.ones(n), np.linspace(0.5, 1, n)])
    operand = Digits.of(values, 3)
    product = operand.join(products.times(to_packed(counts), np.array([[126, 0, 63, 0]], np.uint8), operand.digits))
    np.testing.assert_allclose(product, 63 * counts.astype(float) @ values, rtol=1e-9)


@pytest.mark.parametrize("memory", [8 << 30, 1])
def test_kinship_products_leave_each_group_out(memory, monkeypatch):
    monkeypatch.setattr("gwas_mcei.engine.chunk.SAMPLE_BAND", 64)
    rng = np.random.default_rng(1)
    counts = independent(rng, 300, 101, missing=0.01)
    counts[7], counts[8, :30] = 0, np.nan
    genotypes, values = in_memory(counts, rng.integers(1, 4, 300)), rng.normal(size=(101, 4))
    with open_runtime() as runtime:
        runtime.memory = MemoryPlan(memory)
        panel = build_panel(genotypes, np.arange(300), runtime)
        product = panel.kinship_times(values, np.arange(4), np.zeros(4), stage="")
    assert not {7, 8} & {*panel.rows}
    for group in range(4):
        x = standardised(counts[panel.rows[panel.variant_group != group]])
        np.testing.assert_allclose(product[:, group], x.T @ x @ values[:, group] / len(x), atol=1e-3)


def test_equal_columns_are_multiplied_once_unless_they_leave_out_different_groups():
    rng = np.random.default_rng(3)
    genotypes, values = in_memory(independent(rng, 200, 1100, missing=0.01)), rng.normal(size=(1100, 2))
    columns, left_out, errors = values[:, [0, 1, 0, 0, 0]], np.array([1, 1, 1, 2, 1]), np.array([0, 1, 0, 0, 1.0])
    with open_runtime() as runtime:
        panel = build_panel(genotypes, np.arange(200), runtime)
        together = panel.kinship_times(columns, left_out, errors, stage="")
        assert runtime.operations == 4 * panel.n_variants * 1100 * (2 + 1 + 2 + 1)
        for at in range(5):
            alone = panel.kinship_times(columns[:, [at]], left_out[[at]], errors[[at]], stage="")
            np.testing.assert_array_equal(together[:, [at]], alone)


@pytest.mark.parametrize(("missing", "error"), [(0.02, 1 / 14), (0.2, 1 / 126)])
def test_a_missing_call_lies_near_the_mean(missing, error):
    counts = independent(np.random.default_rng(4), 100, 1200, missing=missing)
    filled = Chunk.of(to_packed(counts), 1200).counts() / 63
    wanted = np.where(np.isnan(counts), np.nanmean(counts, axis=1, keepdims=True), counts)
    assert error / 2 < np.abs(filled - wanted).max() < error + 1e-6


def test_the_panel_thins_evenly_and_relaxes_the_call_rate(monkeypatch):
    monkeypatch.setattr("gwas_mcei.engine.panel.MOST_VARIANTS", 100)
    genotypes = in_memory(independent(np.random.default_rng(2), 400, 200, missing=0.12))
    with open_runtime() as runtime:
        panel = build_panel(genotypes, np.arange(400), runtime)
    assert panel.group_sizes.tolist() == [25, 25, 25, 25, 0]


def test_contigs_are_bundled_and_a_lone_chromosome_is_cut():
    rows = np.arange(1000)
    contigs = in_memory(np.zeros((1000, 4)), [f"scaffold_{row // 5}" for row in rows]).variants
    assert np.ptp(np.bincount(choose_groups(contigs, rows).assign(contigs))) <= 5
    lone = in_memory(np.zeros((1000, 4)), 1).variants
    for variants in (lone, lone.assign(position=0)):
        assert choose_groups(variants, rows).assign(variants).tolist() == (rows // 100).tolist()


def test_grants_and_sizes(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "900")
    assert (granted_cores(), granted_memory(1)) == (1, 900 << 20)
    assert [parse_memory(size) >> 20 for size in ("2G", "1.5gb", "1500MiB", 600)] == [2048, 1536, 1500, 600]
    for wrong in ({"memory": "lots"}, {"memory": "1M"}, {"device": "cuda:99"}, {"device": "tpu"}):
        with pytest.raises(InputError, match=r"--memory|--device"), open_runtime(**wrong):
            pass
