"""Posteriors, spectra and filters, and the exact, Nyström and local solvers that give them."""
