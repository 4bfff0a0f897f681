"""Local kriging: exact solves on overlapping neighbourhoods, joined by a partition of unity."""
