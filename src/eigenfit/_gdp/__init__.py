"""Gradient Descent with Projection: the network, its projections, its training, its degree."""
