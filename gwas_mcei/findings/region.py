"""The variants of one stratum that are fine-mapped together. They are read as needed, and never held whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gwas_mcei.association.base import BlockSource, SolvedTrait
from gwas_mcei.association.codings import ADDITIVE, Codings
from gwas_mcei.association.moments import Operand
from gwas_mcei.genotypes.packing import to_dense
from gwas_mcei.genotypes.source import DENSE_BLOCK_BYTES
from gwas_mcei.spans import spans

# A tile is held in float32, and P times it a few times in float64.
TILE_COPIES = 24


@dataclass(frozen=True, eq=False)
class Region:
    """Ascending `rows` of the genotypes, each with its x'Px. A variant is named by its place among them."""

    source: BlockSource
    kind: int
    trait: SolvedTrait
    rows: np.ndarray
    information: np.ndarray
    budget: int

    def counts(self, places: np.ndarray) -> np.ndarray:
        """Return (variants, samples) counts less their means, and 0 where missing."""
        ascending, order = np.unique(places, return_inverse=True)
        block, _ = self.source.read(self.rows[ascending], self.kind)
        values = to_dense(block[order], self.source.n_samples).take(self.trait.samples, axis=1)
        values[missing := np.isnan(values)] = 0
        values -= (values.sum(axis=1, dtype=np.float64) / np.sum(~missing, axis=1)).astype(np.float32)[:, None]
        values[missing] = 0
        return values

    def tiles(self, places: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for span in spans(len(places), self.budget // (TILE_COPIES * self.source.n_samples) + 1):
            yield span, self.counts(places[span])

    def projected(self, values: np.ndarray) -> np.ndarray:
        """Return P @ values' for (variants, samples) values."""
        return self.trait.null.precision.times(values.T).astype(np.float32, copy=False)

    def gram(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return G'PG between two lists of variants, and x'Py for the second."""
        gram, scores = np.empty((len(first), len(second))), np.empty(len(second))
        for columns, values in self.tiles(second):
            projected, scores[columns] = self.projected(values), values @ self.trait.null.residual.astype(np.float32)
            is_same = np.array_equal(first, second[columns])
            for rows, others in [(slice(None), values)] if is_same else self.tiles(first):
                gram[rows, columns] = others @ projected
        return gram, scores

    def combined(self, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return (sums, samples) weighted sums of some variants, given (sums, variants) weights."""
        total = np.zeros((len(weights), len(self.trait.samples)), np.float32)
        for span, values in self.tiles(places):
            total += weights[:, span].astype(np.float32) @ values
        return total

    def scores(self, columns: np.ndarray) -> np.ndarray:
        """Return (columns, variants) products of every variant, scaled to x'Px = 1, with some columns."""
        source, parts = self.source, []
        layout = np.ones((len(columns), 1)), columns, self.trait.samples, source.n_samples
        operand = Operand.for_dosages(*layout) if source.has_dosages else Operand.for_calls(*layout, 2)
        for span in spans(len(self.rows), DENSE_BLOCK_BYTES // (4 * source.n_samples) + 1):
            calls, _ = source.read(self.rows[span], self.kind)
            block = Codings(calls, source)[ADDITIVE].sums
            parts.append((block.moments(operand).own / np.sqrt(self.information[span, None])).astype(np.float32))
        return np.concatenate(parts).T
