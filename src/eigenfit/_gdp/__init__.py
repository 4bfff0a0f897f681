"""Gradient Descent with Projection: the network, its projections and its training."""
