"""Kernels: profiles of distance, transforms of the rows, and the ways to combine them."""
