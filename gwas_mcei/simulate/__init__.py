"""Cohorts with known truth, and the paper's simulation."""
