"""Grids, coefficients and model files, which are zips of JSON and arrays, and hold no code."""
