"""Genotype formats in, packed blocks and their products out."""
