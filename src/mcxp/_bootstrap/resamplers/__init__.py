"""The ways to get a statistic's replicates. `base` has their protocol, and `choose` picks one."""
