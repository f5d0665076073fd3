"""What a fitted model gives beyond tests: signals with their credible sets, and prediction."""
