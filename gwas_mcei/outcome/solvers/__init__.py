"""The ways to solve a mixed model: exactly from a dense kinship, or by products with the genotypes."""
