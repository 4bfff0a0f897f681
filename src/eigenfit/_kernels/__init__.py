"""Kernels: their formulas, and their matrices a tile at a time."""
