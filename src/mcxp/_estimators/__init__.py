"""The Monte Carlo estimators, and the rule by which they stop."""
