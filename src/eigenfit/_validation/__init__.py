"""What every method shares: replicates, dependence, outliers, intervals and explanations."""
