"""What a test must provide, and what it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gwas_mcei.genotypes.sex_chromosomes import clean_calls
from gwas_mcei.genotypes.source import Reader
from gwas_mcei.outcome.families.base import Family
from gwas_mcei.outcome.scores import GroupNull


@dataclass(frozen=True, eq=False)
class BlockSource:
    """Where a task reads its blocks, and the sexes of their samples. It travels to wherever the blocks are."""

    reader: Reader
    sex: np.ndarray
    has_dosages: bool
    device: str

    @property
    def n_samples(self) -> int:
        return len(self.sex)

    def read(self, rows: np.ndarray, kind: int) -> tuple[np.ndarray, np.ndarray]:
        """Return ascending rows of one kind of chromosome without impossible calls, and which are diploid after all."""
        return clean_calls(self.reader.read(rows), kind, self.sex)


@dataclass(frozen=True, eq=False)
class SolvedTrait:
    """A trait's null model, solved for a stratum: the variants that share a left-out group and a kind of chromosome.

    samples: the number of each of its samples in the blocks. copies: theirs of that kind of chromosome.
    unit: what turns an effect on the model's response, for a count in a block, into the one to report.
    exposure: its samples' columns for an interaction. slopes: the models of their own slopes on some of those.
    """

    family: Family
    null: GroupNull
    samples: np.ndarray
    copies: np.ndarray
    unit: float
    exposure: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    slopes: "dict[int, SolvedTrait]" = field(default_factory=dict)


class StratumTest(Protocol):
    """A test of one stratum against several traits. It is pickled for workers."""

    @property
    def int8_columns(self) -> int:
        """Return the width of its integer products, for the run's count of its work."""

    def run(self, block: Any) -> list[np.ndarray]:
        """Return each trait's rows for a block, in the order of their `unit`."""


class Test(Protocol):
    """Tests units, which are variants or sets of them. They are numbered in the order of the result file."""

    @property
    def anchors(self) -> np.ndarray:
        """Return for each unit the row of a variant that decides its stratum, or -1 if it cannot be tested."""

    @property
    def settings(self) -> Sequence[Any]:
        """Return the arrays and values that its rows depend on, so that a rerun resumes only the same work."""

    def row_type(self, family: Family) -> np.dtype:
        """Return its columns for a kind of trait, with an integer `unit` among them."""

    def prepare(self, trait: SolvedTrait) -> Any:
        """Return one trait's operands. A trait fault skips the trait."""

    def combine(self, kind: int, prepared: list[Any]) -> StratumTest:
        """Join the operands of the traits that share a pass, for a kind of chromosome."""

    def blocks(self, units: np.ndarray, test: Any, least: int) -> list[tuple[Any, int]]:
        """Cut ascending units into `least` blocks or more for `test.run`, each with the variants that it reads."""
