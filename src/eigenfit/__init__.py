"""Regression with wide networks, kernels and random features."""

__version__ = "0.1.0"
