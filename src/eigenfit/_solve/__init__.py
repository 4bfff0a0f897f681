"""Spectra, filters and validation; the solvers that use them; and the search for a kernel."""
