"""Traits, covariates and sample matching."""
