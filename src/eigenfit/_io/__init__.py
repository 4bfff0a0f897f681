"""Model files, which hold no code; the command line's table models; grids and coefficients."""
