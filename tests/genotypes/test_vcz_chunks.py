"""A chunk with no file was either never written or lost."""

import json

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.formats import open_genotypes
from tests.genotypes.writers import all_counts, write_vcz_calls

CALLS = np.random.default_rng(0).integers(0, 2, (70, 40, 2))
NAMES = [f"s{i}" for i in range(40)]


def write(folder, calls=CALLS, zarr_format=2, **others):
    """Chunks of calls hold 32 variants and 20 samples."""
    return write_vcz_calls(calls, NAMES, ["1"] * 70, folder / "c", zarr_format, **others)


def counts_of_alleles(calls):
    return {"variant_AC": calls.sum(axis=(1, 2))[:, None], "variant_AN": np.full(len(calls), calls[0].size)}


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_all_reference_chunk_need_not_be_written(zarr_format, tmp_path, caplog):
    calls = CALLS.copy()
    calls[32:64, 20:] = 0
    of_a_larger_cohort = counts_of_alleles(np.hstack([calls, CALLS]))
    for number, others in enumerate([{}, counts_of_alleles(calls), of_a_larger_cohort]):
        path = write(tmp_path / str(number), calls, zarr_format, call_genotype_mask=calls < 0, **others)
        assert_array_equal(all_counts(open_genotypes(path)), calls.sum(axis=2))
    assert caplog.text.count("1 chunks of call_genotype have no file") == 3


@pytest.mark.parametrize(
    ("others", "chunk", "message"),
    [
        ({"call_genotype_mask": CALLS > 0}, "call_genotype/1.1.0", "call_genotype_mask"),
        (counts_of_alleles(CALLS), "call_genotype/1.1.0", "variant_AC"),
        ({"call_DS": CALLS.sum(axis=2, dtype=np.float32)}, "call_DS/1.1", "alternate alleles"),
        ({}, "variant_position/0", "no fill value"),
    ],
)
def test_other_arrays_show_a_lost_chunk(others, chunk, message, tmp_path):
    path = write(tmp_path, **others)
    (path / chunk).unlink()
    with pytest.raises(InputError, match=f"{chunk} is missing.*{message}"):
        open_genotypes(path)


def test_other_chunks_show_a_lost_chunk(tmp_path):
    path = write(tmp_path)
    group = zarr.open_group(path, mode="r+")
    group.create_array("call_genotype", data=CALLS, chunks=(70, 20, 2), overwrite=True)
    group.create_array("variant_contig", data=(np.arange(70) >= 20).astype("i1"), chunks=(10,), overwrite=True)
    assert open_genotypes(path).variants["chromosome"].tolist() == ["unused"] * 20 + ["1"] * 50
    for chunk, message in ("call_genotype/0.1.0", "common in the other"), ("variant_contig/4", "split a chromosome"):
        (path / chunk).unlink()
        with pytest.raises(InputError, match=message):
            open_genotypes(path)


def test_a_null_fill_value_is_zero_as_in_bio2zarr(tmp_path):
    calls = CALLS.copy()
    calls[:32] = 0
    path = write(tmp_path, calls)
    metadata = path / "call_genotype/.zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"fill_value": None}))
    assert not (path / "call_genotype/0.0.0").exists()
    assert_array_equal(all_counts(open_genotypes(path)), calls.sum(axis=2))


def test_a_chunk_that_vanishes_is_lost(tmp_path):
    path = write(tmp_path)
    unread = open_genotypes(path)
    (path / "call_genotype/1.1.0").unlink()
    with pytest.raises(InputError, match=r"1\.1\.0 is missing, and it was there"):
        all_counts(unread)
