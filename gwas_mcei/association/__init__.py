"""Score tests, tails, the baselines, and the scan that ties the stages together."""
