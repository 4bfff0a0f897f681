"""Maps: predictions on a grid, the rasters that feed them, and harmonic coefficients as text."""
