"""Spherical harmonics fitted to scattered sites, and the tests for their degree."""
