"""Codings of a genotype other than its count: dominant, recessive, and the count with the heterozygote's deviation."""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.association.codings import ADDITIVE, DOMINANT, HETEROZYGOUS, Codings
from gwas_mcei.association.joint import joint_model
from gwas_mcei.association.moments import RESIDUAL, USED, WEIGHT, Moments, Operand
from gwas_mcei.association.score import Estimates, TraitTest, centred, estimate
from gwas_mcei.association.statistics import STATUSES
from gwas_mcei.association.terms import Terms, TermTest, score_terms

GENOTYPIC = "genotypic"
GENOTYPIC_COLUMNS = (
    "dominance_beta",
    "dominance_standard_error",
    "dominance_neg_log_10_p_value",
    "dominance_status",
)


@dataclass(frozen=True, eq=False)
class Dominance:
    """One trait's test in a coding. `least` is the number of samples that each class of genotype needs."""

    test: TraitTest
    operand: Operand
    term: TermTest
    least: float

    def single(self, coding: str, table: np.ndarray, block: Codings, counts: Moments) -> Estimates:
        """Test the dominant or the recessive coding in place of the count."""
        (calls, sums, shared), null = block[coding], self.test.null
        moments, spread = sums.moments(self.operand), self.term.spread
        n, mean, variance = moments.called[:, USED], moments.mean, moments.squares[:, USED]
        is_few = (n * np.minimum(mean, 1 - mean) < self.least - 1e-3) | (variance < 1e-6)
        table["status"][(table["status"] == 0) & is_few] = STATUSES.index("low_mac")
        # The count is the sum of the two codings, and where the recessive one is above 0 the dominant one is 1.
        dominant, recessive = (mean, counts.mean - mean) if coding == DOMINANT else (counts.mean - mean, mean)
        covariance = variance + n * recessive * (1 - dominant)
        share = np.nan_to_num(1 - covariance**2 / (variance * counts.squares[:, USED])).clip(0, 1)
        scale = spread.scale / null.scale if self.test.family.linear else 1.0
        factors = 1 + share * (np.array([[spread.information], [scale]]) - 1)
        return estimate(self.test, table, calls, moments, shared, factors)

    def genotypic(self, table: np.ndarray, block: Codings, counts: Moments, main: Estimates) -> None:
        """Put in the table the model with both effects, where the variant has all three genotypes."""
        test, rows, odd = self.test, main.rows, block[HETEROZYGOUS].sums.moments(self.operand)
        # The count plus the heterozygote's indicator is twice the dominant coding.
        summed = 4 * block[DOMINANT].sums.moments(self.operand.without_own).squares[rows, WEIGHT]
        first, second = counts.squares[rows, WEIGHT], odd.squares[rows, WEIGHT]
        crossed = (summed - first - second) / 2
        parts = [
            centred(test, block[name].calls, rows, each.mean)
            for name, each in ((ADDITIVE, counts), (HETEROZYGOUS, odd))
        ]

        def decode(some: np.ndarray, recipes: np.ndarray) -> np.ndarray:
            weights = recipes.T[:, :, None].astype(np.float32)
            return parts[0].decode(some) * weights[0] + parts[1].decode(some) * weights[1]

        terms = Terms(
            np.column_stack([counts.fixed[rows, RESIDUAL], odd.fixed[rows, RESIDUAL]]),
            np.stack([first, crossed, crossed, second], axis=1).reshape(-1, 2, 2),
            np.stack([counts.own[rows], odd.own[rows]], axis=1),
            decode,
        )
        mean, ones = counts.mean[rows], odd.mean[rows]
        classes = counts.called[rows, USED] * np.array([1 - (mean + ones) / 2, ones, (mean - ones) / 2])
        enough = classes.min(axis=0) >= max(self.least, 0.5) - 1e-3
        evidence, centre = score_terms(
            test, [self.term], main, terms, enough[:, None], np.empty((len(test.samples), 0))
        )
        joint, tested = joint_model(test, main, [evidence], centre), evidence.tested[:, 0]
        found = joint.main, joint.main_error, joint.joint_p, joint.effects[:, 0], joint.errors[:, 0], joint.terms_p
        for name, values in zip(
            ("beta", "standard_error", "neg_log_10_p_value", *GENOTYPIC_COLUMNS), found, strict=False
        ):
            table[name][rows[tested]] = values[tested]
        table["dominance_status"] = table["status"]
        table["dominance_status"][rows[~tested]] = STATUSES.index("collinear")
        table["dominance_status"][rows[~enough]] = STATUSES.index("few_of_a_genotype")
