"""Bootstrap confidence intervals: designs, replicates, the jackknife and intervals."""
