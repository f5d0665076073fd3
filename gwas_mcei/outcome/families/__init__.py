"""The kinds of trait, by the names that models and run.json give them."""

from gwas_mcei.outcome.families.base import Family
from gwas_mcei.outcome.families.binary import Binary
from gwas_mcei.outcome.families.quantitative import Quantitative
from gwas_mcei.outcome.families.survival import Survival

# A single column is of the first of these that takes it.
COLUMN_FAMILIES, SURVIVAL = (Binary(), Quantitative()), Survival()
FAMILIES: dict[str, Family] = {family.name: family for family in (*COLUMN_FAMILIES, SURVIVAL)}
