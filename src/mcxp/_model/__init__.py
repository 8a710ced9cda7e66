"""A user's model: its inputs, its graph, the checks on it and its identity."""
