"""Learning a kernel from the data, by marginal likelihood."""
