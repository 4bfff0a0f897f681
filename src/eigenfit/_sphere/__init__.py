"""The sphere: its points, its harmonics, and the eigenvalues of the NTK on it."""
