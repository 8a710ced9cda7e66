"""Accumulators: from a model's outputs to sums that merge by addition, and on to estimates."""
