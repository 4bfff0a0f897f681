"""Model selection: families of kernels, learning by marginal likelihood, and what "auto" does."""
