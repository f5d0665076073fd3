"""Residuals and outcome models, per trait."""
