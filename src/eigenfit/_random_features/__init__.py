"""Random features: the fit, its effective ridge, its mean and variance, and how many to draw."""
